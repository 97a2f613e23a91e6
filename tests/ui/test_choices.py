"""Choices that outlive the dashboard, and the three modes that it runs in."""

from unittest.mock import AsyncMock

from keeper_core import Keeper
from keeper_core.watch.one_pass import run_once
from tests.lab.relay import TURNS
from tests.ui.driver import BILLING, CONTRACT, Driver, notes_in


async def foreseen(demo, clock, key):
    """What `--run-once` would do to this session now."""
    async with Keeper(demo.config.reloaded(), clock=clock) as keeper:
        (result,) = await run_once(keeper, only=key, dry_run=True)
    return result.outcome.action


async def test_managing_a_session_holds_for_run_once_too(ui, demo, clock):
    await ui.select(CONTRACT)
    await ui.press("a")
    await ui.see("at 296,300 tokens it is due")
    await ui.press("y")
    await ui.see_in_row("Contract review", "●")
    assert await foreseen(demo, clock, CONTRACT) == "rollover"
    await ui.press("a")
    await ui.see_in_row("Contract review", "○")
    assert await foreseen(demo, clock, CONTRACT) == "none"


async def test_a_snooze_holds_for_run_once_and_ends_by_itself(ui, demo, clock):
    await ui.press("z", "j", "enter")
    await ui.see_in_row("Billing migration", "snoozed for 4h 00m")
    assert await foreseen(demo, clock, BILLING) == "none"
    clock.now += 4 * 3_600
    await ui.see_in_row("Billing migration", "due")


async def test_a_snooze_can_be_ended_early(ui):
    await ui.press("z", "enter")
    await ui.see_in_row("Billing migration", "snoozed")
    await ui.press("z")
    await ui.see("Wake it now")
    await ui.press("enter")
    await ui.see("it is due")
    await ui.press("y")
    await ui.see_in_row("Billing migration", "due")


async def test_a_choice_that_cannot_be_saved_says_so(ui, demo):
    demo.config.path.with_name(".overrides.lock").mkdir()
    await ui.press("a")
    await ui.hear("Not saved: Billing migration: Cannot write overrides.toml")
    assert "●" in ui.row("Billing migration")


async def test_the_cost_tab_opens_on_the_session_asks_before_a_threshold_and_takes_it_back(ui, demo):
    def threshold():
        return demo.config.reloaded().rules_for(BILLING).rollover_tokens

    await ui.press("3")
    await ui.see("Replay · Billing migration", "Cost, USD", "demo/large: the Gateway's config")
    await ui.press("left", "t")
    await ui.see("230,000 tokens", "it is due at once")
    await ui.press("enter")
    await ui.lose_sight_of("Apply (y)")
    assert threshold() is None
    await ui.press("t", "y")
    await ui.hear("Threshold set: Billing migration")
    await ui.press("1")
    await ui.see("230,000 tokens (set for it)")
    assert threshold() == 230_000
    await ui.press("3", "u")
    await ui.hear("It is due at 235,000")
    assert threshold() is None


async def test_the_palette_runs_a_command_and_the_theme_is_remembered(new_app):
    async with Driver.running(new_app()) as ui:
        await ui.listed()
        await ui.command("Checkpoint")
        await ui.hear("Checkpoint saved: Billing migration")
        await ui.command("Theme")
        await ui.see("Search for themes")
        await ui.pick("gruvbox")
        await ui.until(lambda: ui.app.services.keeper.config.overrides.theme == "gruvbox")
    assert new_app().theme == "gruvbox"


async def test_without_auto_the_dashboard_changes_nothing(relay, new_app, demo):
    async with Driver.running(new_app()) as ui:
        await ui.listed()
        await ui.settled()
        assert "nobody is watching" in ui.lines[0]
        assert ui.app.services.keeper.journal.history() == []
    assert relay.sent("sessions.rewind", "sessions.reset", "sessions.patch", *TURNS) == []


async def test_auto_applies_the_policy_and_says_so(new_app, gateway):
    async with Driver.running(new_app(auto=True)) as ui:
        await ui.hear("Rolled over: Billing migration")
        await ui.hear("Checkpoint saved: Search rewrite")
        await ui.see_in_row("Billing migration", "k tokens to go")
        assert "AUTO" in ui.lines[0]
        assert not ui.app.services.under_way
    assert len(notes_in(gateway, BILLING)) == 1
    assert notes_in(gateway, CONTRACT) == []


async def test_read_only_asks_for_the_read_scope_and_offers_no_action(relay, new_app, demo):
    async with Driver.running(new_app(read_only=True)) as ui:
        await ui.listed()
        await ui.see("READ-ONLY", "Details")
        await ui.press("o", "u", "c", "a", "z")
        assert (len(ui.app.screen_stack), ui.toasts) == (1, [])
        assert "Roll over" not in ui.text
        offered = {command.title for command in ui.app.get_system_commands(ui.app.screen)}
        assert offered.isdisjoint({"Roll over", "Undo", "Checkpoint", "Manage", "Snooze"})
        await ui.press("3", "s", "t", "question_mark")
        await ui.see("Getting around")
        assert "Acting on a session" not in ui.text
    assert [params["scopes"] for params in relay.sent("connect")] == [["operator.read"]]
    assert not demo.config.overrides_path.exists()


async def test_after_a_reset_by_openclaw_one_key_hands_over_a_note(ui, gateway, monkeypatch):
    monkeypatch.setattr("keeper_core.rollover.external_resets._was_by_rule", AsyncMock(return_value=True))
    await ui.press("h")
    await ui.see("There is nothing to resume")
    await ui.press("escape")
    await ui.settled()
    gateway.call("sessions.reset", key=BILLING)
    await ui.see("press h")
    assert notes_in(gateway, BILLING) == []

    await ui.press("h", "y")

    await ui.see("The agent has its note")
    assert len(notes_in(gateway, BILLING)) == 1
    await ui.press("escape")
    await ui.lose_sight_of("press h")
    await ui.press("2")
    await ui.see("outside reset", "resume")
