"""Spend on the Sessions and History tabs, and economy's threshold on screen."""

from textual.app import App

from keeper_tui.dashboard.cost.chart import RunChart
from keeper_tui.dashboard.widgets.chart import EIGHTHS
from tests.ui.driver import BILLING, CONTRACT, MAIN


async def test_rows_show_their_spend_follow_it_and_sort_by_it(ui, gateway):
    await ui.see("Spent $44.51 today, $57.61 in 7 days")
    assert "$31   $31" in ui.row("Contract review")
    await ui.press(*"ssssss")
    await ui.see("by spend today")
    assert ui.table.keys[0] == CONTRACT
    for turn in range(3):
        gateway.say(MAIN, "Go on.", tokens=1_000_000 + turn)
    await ui.until(lambda: ui.table.keys[:2] == [CONTRACT, MAIN])


async def test_a_rollover_shows_its_sizes_and_its_money(ui, gateway, clock):
    await ui.roll_over()
    await ui.see("rollovers cost $0.0")
    clock.now += 60
    gateway.say(BILLING, "Go on.", tokens=25_000)
    await ui.see("saved about $1.")
    await ui.press("2")
    await ui.see_in_row("241k → ", "saved $1.")


async def test_economy_takes_effect_at_once_and_says_so(ui, demo):
    path = demo.config.path
    path.write_text(path.read_text().replace("[thresholds]", "[thresholds]\neconomy = true"))
    await ui.until(lambda: 0 < ui.monitor.sessions[BILLING].compacts_from < 150_000)
    await ui.see("economy compacts")


async def test_the_chart_of_a_rising_cost_never_dips():
    async with App().run_test() as pilot:
        await pilot.app.mount(chart := RunChart("Cost so far", id="spent"))
        for ratio in (0.7, 0.95, 1.02, 1.1):
            rising = [turn**1.3 for turn in range(1, 41)]
            chart.show([cost * ratio for cost in rising], rising)
            columns = zip(*(row[6:] for row in chart._draw(30, 8)[1:-1]), strict=True)
            areas = ([cell for cell in column if cell[1] in ("with", "inside")] for column in columns)
            heights = [(len(area), EIGHTHS.index(area[0][0])) for area in areas]
            assert heights == sorted(heights)


async def test_the_spend_tab_leads_to_the_dearest_session_through_a_filter(ui):
    await ui.type("/billing")
    await ui.press("enter", "4")
    await ui.see("this month, heading for", "of $150.00", "of input cached", "Job: nightly checks")
    await ui.see_in_row("▌", "Contract review")
    await ui.press("g", "enter")
    await ui.until(lambda: ui.table.has_focus and ui.table.selected == CONTRACT)


async def test_a_budget_that_is_used_up_is_told_once(ui, demo, gateway):
    path = demo.config.path
    path.write_text(path.read_text().replace("daily = 150", "daily = 40"))
    await ui.hear("The daily budget is used up")
    gateway.say(MAIN, "Go on.", tokens=90_000)
    await ui.settled()
    assert sum("budget" in toast for toast in ui.toasts) == 1


async def test_one_key_takes_a_missed_saving(ui):
    await ui.see("could have been saved. Press e")
    await ui.select(CONTRACT)
    await ui.settled()
    await ui.press("e")
    await ui.see("Saving: Contract review", "Gives up")
    await ui.press("y")
    await ui.until(lambda: ui.monitor.sessions[CONTRACT].compacts_from)
    assert ui.monitor.sessions[CONTRACT].rules.managed
