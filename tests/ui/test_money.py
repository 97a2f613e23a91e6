"""Spend on the Sessions and History tabs, and economy's threshold on screen."""

from textual.app import App

from keeper_core.demo import cast
from keeper_tui.dashboard.cost.chart import RunChart
from keeper_tui.dashboard.widgets.chart import EIGHTHS
from tests.ui.driver import BILLING, CONTRACT, MAIN, Driver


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
    await ui.press("g", "s")
    await ui.until(lambda: ui.table.has_focus and ui.table.selected == CONTRACT)


async def test_a_day_leads_to_its_sessions_and_those_to_their_dearest_turns(ui):
    await ui.settled()
    await ui.press("4", "left")
    await ui.see("Monday 2026-09-21: $44.51")
    await ui.press("left")
    await ui.see("Sunday 2026-09-20: $")
    assert "Contract review" not in ui.text
    await ui.press("right", "enter", "enter")
    await ui.see(
        "Dearest turns of Contract review, Monday", "the cache had expired after 10 days; the higher price"
    )
    await ui.see_in_row("Now the hosting contract.", "$31.46")
    await ui.press("escape", "escape", "escape")
    await ui.see("pick a day", "Cached")


async def test_the_context_opens_one_level_at_a_time(ui):
    await ui.select(BILLING)
    await ui.press("p")
    await ui.see("Context of Billing migration  241,000 tokens", "Workspace files ▸", "Neither frees")
    await ui.press("j", "enter")
    await ui.see("Billing migration ▸ Workspace files")
    await ui.see_in_row("▌", "AGENTS.md")
    await ui.press("escape")
    await ui.see_in_row("▌", "Workspace files")
    await ui.press("escape")
    await ui.see("by urgency")


async def test_a_quota_is_a_gauge_and_an_alert(new_app, gateway, clock):
    gateway.apply(lambda world: world.plans.append(cast.plan(clock.now)))
    async with Driver.running(new_app()) as ui:
        await ui.see("demo Max Week: 83% used, resets in 2d 05h · most by ", "demo Max 5h: 64% used")
        await ui.hear("The quota of demo Max Week is 83% used")


async def test_a_budget_that_is_used_up_is_told_once(ui, demo, gateway):
    path = demo.config.path
    path.write_text(path.read_text().replace("daily = 150", "daily = 40"))
    await ui.hear("The daily budget is used up")
    await ui.see("██████████ The daily budget is used up: $44.51 of $40.00")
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
