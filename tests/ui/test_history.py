"""The History tab, the readers behind it, and rollovers that stopped midway."""

import pytest

from keeper_core import list_archives
from keeper_tui.dashboard.dialogs.operation import Stage
from tests.lab.relay import TURNS
from tests.ui.driver import BILLING, MAIN, SEARCH, Driver, notes_in

REFUSAL = {"ok": False, "error": {"code": "INVALID_REQUEST", "message": "the model is down"}}


@pytest.fixture
async def stopped(relay, new_app):
    """The dashboard after a rollover whose handover was refused."""
    relay.trap(*TURNS, answer=REFUSAL)
    async with Driver.running(new_app()) as ui:
        await ui.listed()
        await ui.preview()
        await ui.confirm()
        await ui.see("Stopped.", "✗ failed", "the model is down")
        await ui.press("escape")
        await ui.see_in_row("Billing migration", "unfinished")
        yield ui


async def checkpoint_in_history(ui):
    await ui.press("c")
    await ui.hear("Checkpoint saved")
    await ui.press("2")
    await ui.see("Checkpoint  the user asked for it")
    return list_archives(ui.app.services.keeper.store, BILLING)[-1]


async def test_a_rollover_is_listed_with_its_note_and_what_that_left_out(ui):
    await ui.press("c")
    await ui.hear("Checkpoint saved")
    await ui.preview()
    foreseen = ui.app.screen.plan.note
    await ui.confirm()
    await ui.press("escape", "2")
    await ui.see("generation 1, 140 messages", "Keeps  ", "Drops  ", "Earlier words")
    await ui.press("l")
    await ui.see(foreseen.coverage)
    assert ui.app.screen.table.messages == foreseen.messages
    await ui.press("escape")
    assert [entry.kind for _, entry in ui.table_of_history.entries.values()] == ["rollover", "checkpoint"]
    await ui.press("n")
    await ui.see("Note from Billing migration, generation 1", "[keeper-tui handover note]")
    await ui.press("escape", *"/checkp")
    await ui.until(lambda: len(ui.table_of_history.keys) == 1)


async def test_the_transcript_can_be_read_and_searched(ui):
    await checkpoint_in_history(ui)
    await ui.press("enter")
    await ui.see("140 messages", "1:1 user")
    await ui.type("/THURSDAY'S sw")
    await ui.see("1 of 140 messages", "1:131 user", "What is left before Thursday's switch?")
    await ui.type("(")
    await ui.see("No message holds that text")
    await ui.press("enter", "escape")
    await ui.lose_sight_of("0 of 140")
    await ui.press("escape")
    await ui.see("Verify")


async def test_verify_tells_an_intact_archive_from_a_damaged_one(ui):
    archive = await checkpoint_in_history(ui)
    await ui.press("v")
    await ui.hear("Intact: Billing migration, generation 1")
    archive.transcript.write_bytes(archive.transcript.read_bytes()[:-100])
    await ui.press("v")
    await ui.hear("Damaged: Billing migration, generation 1: transcript.jsonl does not match")
    await ui.press("enter")
    await ui.see("cannot be read to its end", "139 messages")


async def test_a_replaced_checkpoint_says_where_its_archive_went(ui, clock):
    await checkpoint_in_history(ui)
    clock.now += 60
    await ui.press("1", "c", "2")
    await ui.until(lambda: len(ui.table_of_history.keys) == 2)
    await ui.press("G", "enter")
    await ui.hear("a newer archive has replaced it")


async def test_an_outside_reset_of_a_managed_session_is_recorded(ui, gateway):
    await ui.settled()
    await ui.press("2")
    for key in (MAIN, SEARCH):
        gateway.call("sessions.reset", key=key)
        gateway.say(key, "hello again")
    await ui.see_in_row("outside reset", "Search rewrite")
    await ui.settled()
    assert len(ui.table_of_history.keys) == 1


async def test_an_unfinished_rollover_is_finished_from_the_history(stopped, gateway, relay):
    await stopped.press("2")
    await stopped.see("Unfinished", "Finish")
    await stopped.press("f")
    await stopped.see("the model is down", "Finish (y)")
    await stopped.confirm()
    await stopped.see("Rolled over.")
    await stopped.press("escape")
    await stopped.lose_sight_of("1 unfinished")
    assert (len(notes_in(gateway, BILLING)), len(relay.cutovers)) == (1, 1)


async def test_an_unfinished_rollover_is_abandoned_from_its_row(stopped, gateway):
    await stopped.press("o", "X")
    await stopped.see("Abandoned.")
    await stopped.press("escape", "2")
    await stopped.see("Closed by hand")
    assert stopped.app.services.keeper.journal.unfinished_keys() == set()
    assert notes_in(gateway, BILLING) == []


async def test_finishing_what_another_keeper_has_closed_starts_no_rollover(stopped, relay):
    await stopped.press("o")
    stopped.app.services.keeper.journal.clear(BILLING)
    await stopped.confirm()
    await stopped.see("Nothing to do.")
    assert len(relay.cutovers) == 1


async def test_a_search_between_the_cutover_and_the_note_finds_the_archived_words(stopped):
    await stopped.select(BILLING)
    await stopped.press("f")
    await stopped.type("thursday")
    await stopped.see("What is left before Thursday")
    assert "left out" not in stopped.text


async def test_after_a_rollover_the_last_messages_are_those_before_it(ui):
    await ui.roll_over()
    await ui.select(BILLING)
    await ui.see("before the rollover:", "What is left before Thursday's switch?", "peak 241,000")


async def test_a_compaction_keeps_its_note_when_a_later_archive_replaces_its_own(ui, clock):
    await ui.press("x")
    await ui.reach(Stage.ASKING)
    await ui.confirm()
    await ui.press("escape")
    clock.now += 60
    await ui.select(BILLING)
    await ui.roll_over()
    await ui.press("2")
    await ui.see("Rollover  ")
    await ui.press("j")
    await ui.see("Compaction  ", "Keeps  ", "generation 1, ")
    await ui.press("n")
    await ui.see("[keeper-tui compaction note]")


async def test_the_spend_tab_shows_a_rollover_that_has_not_paid_yet(ui):
    await ui.roll_over()
    await ui.press("4")
    await ui.see("; rollovers cost $")


async def test_a_read_only_dashboard_pins_nothing_from_the_history(demo, new_app):
    async with Driver.running(new_app()) as ui:
        await ui.listed()
        await ui.roll_over()
    async with Driver.running(new_app(read_only=True)) as ui:
        await ui.listed()
        await ui.press("2")
        await ui.see("Keeps  ")
        await ui.press("l")
        await ui.see("In the note")
        await ui.press("p")
        await ui.see("This dashboard is read-only.")
    assert not demo.config.reloaded().rules_for(BILLING).pins
