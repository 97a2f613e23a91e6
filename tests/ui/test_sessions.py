"""The Sessions tab: what a row says, and how the list is moved through."""

import asyncio
import re

import pytest
from rich.cells import cell_len

from keeper_core.gateway.setup import ResetRule, Setup
from keeper_tui.dashboard.widgets.gauge import sparkline
from keeper_tui.dashboard.widgets.toasts import toast
from tests.ui.driver import BILLING, CONTRACT, INCIDENT, MAIN, SEARCH, Driver

HOSTILE = "[red]x[/] [@click=app.quit]y \x1b[2J"
API_KEY = "sk-" + "Ab3dE6gH9" * 4


async def test_the_most_urgent_come_first_and_say_why(ui):
    assert ui.table.keys[:4] == [BILLING, INCIDENT, CONTRACT, SEARCH]
    assert ui.table.selected == BILLING
    await ui.see_in_row("Incident review", "subagent runs (4m)")
    for words in ("●", "main", "241k", "102%", " 2d ", " 14m ", "*demo/large", "due, no keeper"):
        await ui.see_in_row("Billing migration", words)
    for words in ("○", "*demo/pro", "due, not managed"):
        assert words in ui.row("Contract review")
    await ui.see("12 sessions · 5 managed · 3 due", "● live", "OpenClaw 2026.9.6")


async def test_counts_in_doubt_are_marked(ui, gateway):
    await ui.see_in_row("Literature review", "~119k")
    await ui.see_in_row("Scratch", "≈")
    gateway.say("agent:research:lifetime", "hello", tokens=900_000)
    gateway.call("sessions.create", key="agent:main:empty")
    await ui.see_in_row("lifetime", "?900k")
    await ui.see_in_row("○ empty", " ? ")
    assert "█" not in ui.row("lifetime")
    await ui.select("agent:research:lifetime")
    await ui.see("suspect: the transcript is too small", "its size is in doubt")


async def test_the_timers_tick_without_asking_the_gateway(ui, clock, gateway):
    await ui.settled()
    before = gateway.requests
    clock.now += 7
    await ui.see_in_row("Search rewrite", " 27s ")
    assert set(gateway.requests - before) <= {"tasks.list"}


async def test_a_turn_shows_as_running_and_a_crossing_is_announced_once(ui, gateway):
    assert ui.toasts == []
    finish = gateway.begin_turn(SEARCH, "go on", tokens=236_000)
    await ui.see_in_row("Search rewrite", "busy")
    finish()
    await ui.see_in_row("Search rewrite", "due in 0:30")
    gateway.say(SEARCH, "more", tokens=237_000)
    await ui.see_in_row("Search rewrite", "237k")
    (toast,) = ui.toasts
    assert toast.startswith("Search rewrite: 236,000 tokens reach the rollover threshold of 235,000")


async def test_the_selection_follows_the_session_when_rows_move(ui, gateway):
    await ui.select(SEARCH)
    gateway.say(MAIN, "a big paste", tokens=260_000)
    await ui.until(lambda: ui.table.keys[3] == MAIN)
    await ui.see_in_row("Search rewrite", "▌")
    await ui.preview()
    await ui.see("Roll over: Search rewrite")


async def test_a_deleted_session_hands_the_cursor_to_its_neighbour(ui, gateway):
    await ui.select(CONTRACT)
    await ui.press("enter")
    gateway.call("sessions.delete", key=CONTRACT)
    await ui.see("This session is gone")
    await ui.press("o", "escape")
    await ui.see_in_row("Search rewrite", "▌")
    assert CONTRACT not in ui.table.keys


async def test_filtering_takes_command_keys_as_text(ui):
    await ui.type("/contract q")
    await ui.see("No session matches")
    await ui.press("backspace", "enter")
    await ui.see("1 of 12")
    assert (ui.table.selected, ui.table.has_focus) == (CONTRACT, True)
    await ui.press("escape")
    await ui.until(lambda: len(ui.table.keys) == 12)
    assert ui.table.selected == CONTRACT
    await ui.type("/is:due is:managed")
    await ui.until(lambda: ui.table.keys == [BILLING, INCIDENT])


async def test_sorting_and_folding_keep_the_selection(ui):
    await ui.press("s")
    await ui.see("by size")
    assert ui.table.keys[:2] == [CONTRACT, BILLING]
    await ui.press("b")
    await ui.see("10 of 12, background folded")
    assert not any(":cron:" in key or ":subagent:" in key for key in ui.table.keys)
    assert ui.table.selected == BILLING


async def test_the_mouse_selects_sorts_opens_and_changes_tabs(ui):
    await ui.pilot.click(ui.table, offset=(10, 3))
    assert ui.table.selected == CONTRACT
    await ui.pilot.click(ui.table, offset=(5, 0))
    await ui.see("by name")
    await ui.pilot.double_click(ui.table, offset=(10, 1))
    await ui.see("Back", "─ Billing migration ─", BILLING)
    await ui.press("escape")
    await ui.pilot.click(offset=(15, 1))
    await ui.see("Nothing yet.")


@pytest.mark.parametrize("demo", [1_000], indirect=True)
async def test_only_the_sessions_on_screen_are_read(new_app):
    async with Driver.running(new_app(), size=(80, 24)) as ui:
        await ui.listed()
        await ui.press("G")
        await ui.listed()
        assert BILLING not in ui.table.on_screen
        assert ui.table.selected in ui.table.on_screen
        assert len(ui.table.keys) == 1_012
        # Three screens at most: the last row moves up once it has been read, and the view follows it.
        read = sum(one.activity is not None for one in ui.monitor.sessions.values())
        assert read <= 3 * ui.app.size.height


async def test_the_session_named_at_the_start_is_selected(new_app):
    async with Driver.running(new_app(select=MAIN)) as ui:
        await ui.listed()
        assert ui.table.selected == MAIN
    async with Driver.running(new_app(select="agent:main:nope")) as ui:
        await ui.hear("The Gateway has no session agent:main:nope")


async def test_chinese_and_emoji_labels_line_up(ui, gateway):
    gateway.call("sessions.patch", key=MAIN, label="很长的名字" * 9)
    await ui.see("很长的名字")
    rows = [ui.row(label) for label in ("产品发布计划", "🚀", "很长的名字", "Search rewrite")]
    assert len({cell_len(row.partition("%")[0]) for row in rows}) == 1


async def test_markup_and_escapes_stay_text_and_credentials_are_masked(ui, gateway):
    shown = r"[red]x[/] [@click=app.quit]y \x1b[2J"
    gateway.call("sessions.patch", key=BILLING, label=HOSTILE)
    gateway.say(BILLING, f"[/nope] use {API_KEY}", "[b]ok\x07", tokens=256_000)
    await ui.see(shown, "[/nope] use [masked:api-key]", r"[b]ok\x07")
    await ui.hear(shown)
    assert not any(toast.markup for toast in ui.app._notifications)
    await ui.preview()
    await ui.see(f"Roll over: {shown}", "1 credential")
    await ui.press("escape", "z")
    await ui.see(f"Snooze: {shown[:20]}")
    await ui.press("escape", "c")
    await ui.hear("Checkpoint saved")
    await ui.press("2")
    await ui.see_in_row("checkpoint", shown[:20])
    await ui.press("enter")
    await ui.see(f"{shown}, generation 1", "142 messages")
    await ui.press("G", "k")
    await ui.until(lambda: ui.text.count("[masked:api-key]") == 2)
    assert API_KEY not in ui.text
    assert "\x1b" not in ui.text


async def test_the_details_say_where_a_session_is_heading(ui):
    await ui.select(SEARCH)
    await ui.press("enter")
    await ui.see("╌ threshold", "╌ checkpoint", "╌ price tier", "so about 3 model calls", "repaid")
    await ui.see("thinking medium", "Last messages")
    await ui.press("escape")
    await ui.select(INCIDENT)
    await ui.see("Build a timeline of Tuesday's outage")


async def test_openclaws_own_reset_is_a_warning_with_its_fix(new_app, monkeypatch):
    monkeypatch.setattr(Setup, "reset_rule", lambda *_: ResetRule(at_hour=4))
    async with Driver.running(new_app()) as ui:
        await ui.see_in_row("Billing migration", "! due")
        await ui.see("OpenClaw resets this session daily at 04:00", "doctor --fix")
        assert "!" not in ui.row("Contract review")


async def test_a_table_that_was_laid_out_while_hidden_takes_the_width_when_it_shows(ui):
    await ui.press("2")
    await ui.until(lambda: not ui.table.size.width)
    ui.table.lay_out()
    await ui.press("1")
    await ui.see_in_row("Tokens", "Model")


async def test_a_storm_of_toasts_leaves_the_gravest_three_and_no_empty_holders(new_app):
    async with new_app().run_test(notifications=True) as pilot:
        ui = Driver(pilot)
        toast(ui.app, "Stopped", "first", "error")
        for number in range(40):
            toast(ui.app, "Rolled over", str(number))
            await asyncio.sleep(0)
        await ui.until(lambda: ui.toasts == ["Stopped: first", "Rolled over: 38", "Rolled over: 39"])
        await ui.until(lambda: len(ui.app.screen.query("ToastHolder")) == 3)


async def test_the_cost_line_fits_80_columns(new_app):
    async with Driver.running(new_app(), (80, 24)) as ui:
        await ui.until(lambda: re.search(r" cold; .* repaid in \d+ calls?", ui.row(" a call, ")))


@pytest.mark.parametrize(("size", "cells"), [((80, 24), 10), ((140, 45), 20)])
async def test_the_gauge_takes_the_room_and_shows_the_share(new_app, size, cells):
    async with Driver.running(new_app(), size) as ui:
        await ui.see_in_row("Billing migration", "█" * cells + " 102%")
        assert re.search(r"█[▏▎▍▌▋▊▉]", ui.row("Search rewrite"))


async def test_a_column_that_says_the_same_in_every_row_gives_way(new_app, gateway):
    for other in gateway.apply(
        lambda world: [key for key in world.sessions if not key.startswith("agent:main:")]
    ):
        gateway.call("sessions.delete", key=other)
    async with Driver.running(new_app()) as ui:
        await ui.see_in_row("Tokens", "Model")
        assert "Agent" not in ui.row("Tokens")


def test_the_trend_shows_a_rollovers_drop_however_narrow():
    assert "".join(text for text, _ in sparkline((150, 200, 20, 60, 90, 100), 200, 3)) == "▆▁▃"


async def test_the_footer_offers_undo_only_where_it_can_work(ui):
    await ui.see("f Search")
    assert "u Undo" not in ui.text
    await ui.roll_over()
    await ui.see("u Undo")


async def test_a_small_screen_is_whole_again_when_its_last_toast_has_gone(new_app):
    async with new_app().run_test(size=(80, 24), notifications=True) as pilot:
        ui = Driver(pilot)
        await ui.listed()
        await ui.settled()
        ui.app.clear_notifications()
        ui.app.notify("Soon gone")
        await ui.see("Soon gone", "if rolled over")
        await pilot.click("Toast")  # which ends it as its timer does
        await ui.until(lambda: "o Roll over" in ui.lines[-1] and "Billing migration" in ui.lines[3])
