"""Rolling over by hand: the preview, the yes, and all that can come between them."""

import asyncio

from keeper_core import Keeper, Rollover
from keeper_tui.dashboard.dialogs.operation import Stage
from tests.lab.notes import quotes_in
from tests.lab.webhook import webhook_for
from tests.ui.driver import BILLING, INCIDENT, Driver, notes_in


def row_of(gateway):
    return gateway.call("sessions.describe", key=BILLING)["session"]


async def test_the_preview_shows_what_will_happen_and_y_does_it(ui, gateway):
    await ui.preview()
    plan = ui.app.screen.plan
    await ui.see(
        "241,000 → about", "✓ idle; 140 messages", plan.archive.sha256[:12], "By rewind.", "thinking high"
    )
    await ui.see("10 requests, 10 answers", "openclaw, 2 results", "a call", "user 1:1 Turn on dual writes")
    assert notes_in(gateway, BILLING) == []
    await ui.confirm()
    await ui.see("Rolled over.", "9 hand over  ✓")
    assert notes_in(gateway, BILLING) == [plan.note.text]
    await ui.press("escape")
    await ui.see_in_row("Billing migration", "k tokens to go")
    assert ui.table.selected == BILLING


async def test_x_previews_a_compaction_and_the_history_shows_what_it_did(ui, gateway):
    await ui.press("x")
    await ui.see("241,000 → about", "the newest turns, word for word", "user 1:1 Turn on dual writes")
    await ui.confirm()
    await ui.see("Compacted.", "7 verify   ✓")
    gateway.say(BILLING, "Go on.", tokens=33_000)
    await ui.press("escape")
    await ui.see("△ 1 compaction")
    await ui.press("2")
    await ui.see("241k → 33k")


async def test_a_rollover_by_hand_is_posted_to_the_webhook(demo, new_app):
    with webhook_for(demo.config) as posts:
        async with Driver.running(new_app()) as ui:
            await ui.listed()
            await ui.preview()
            await ui.confirm()
            await ui.see("Rolled over.")
    assert [(post["event"], post["key"]) for post in posts] == [("rollover", BILLING)]


async def test_enter_cancels_and_leaves_nothing_in_the_history(ui, gateway):
    await ui.preview()
    assert ui.app.focused.id == "cancel"
    await ui.press("enter")
    await ui.until(lambda: ui.table.has_focus)
    assert ui.app.services.keeper.journal.history() == []
    assert notes_in(gateway, BILLING) == []


async def test_a_yes_before_the_preview_is_shown_counts_for_nothing(relay, new_app):
    released = asyncio.Event()
    trap = relay.trap("memory.search", before=released.wait)
    async with Driver.running(new_app()) as ui:
        await ui.listed()
        await ui.press("o")
        await ui.until(trap.sprung.is_set)
        await ui.see("4 compose    ▶")
        await ui.press("y")
        released.set()
        await ui.reach(Stage.ASKING)
        await ui.settled()
    assert relay.cutovers == []


async def test_a_busy_session_is_deferred_with_the_failed_check(ui):
    await ui.select(INCIDENT)
    await ui.press("o")
    await ui.see(
        "Not now.",
        '✗ 1 subagent running ("Build a timeline',
        "for 4m 00s",
        "✓ no turn is running",
        "preview again",
    )
    assert "Roll over (y)" not in ui.text


async def test_a_change_while_the_preview_is_open_needs_a_new_yes(ui, gateway):
    await ui.preview()
    gateway.say(BILLING, "Use the second option.")
    await ui.see("The session changed after this preview was made")
    await ui.press("y")
    await ui.settled()
    assert notes_in(gateway, BILLING) == []
    await ui.press("r")
    await ui.see("This is a fresh preview")
    await ui.confirm()
    (note,) = notes_in(gateway, BILLING)
    assert "Use the second option." in note


async def test_a_change_that_races_the_yes_needs_a_new_one(relay, new_app, gateway):
    async def speak():
        gateway.call("chat.inject", sessionKey=BILLING, message="Wait!")

    async with Driver.running(new_app()) as ui:
        await ui.listed()
        await ui.preview()
        relay.trap("sessions.get", where=lambda _: ui.app.screen.stage is Stage.ACTING, before=speak)
        await ui.press("y")
        await ui.see("The session changed after this preview was made")
    assert relay.cutovers == []


async def test_an_open_preview_blocks_no_other_keeper(ui, demo, gateway, clock):
    await ui.preview()
    async with Keeper(demo.config, clock=clock) as other:
        assert (await Rollover(other, BILLING).run()).action == "rollover"
    await ui.reach(Stage.OUTDATED)
    await ui.press("y")
    assert len(notes_in(gateway, BILLING)) == 1


async def test_an_edited_note_is_the_one_sent_and_a_broken_one_is_refused(ui, gateway):
    await ui.preview()
    await ui.press("e", "x", "ctrl+s")
    await ui.see("Not saved. The note must start with")
    await ui.press("backspace", "end", "enter", *"Yes!", "ctrl+s")
    await ui.see("The note, as you edited it")
    await ui.confirm()
    assert notes_in(gateway, BILLING)[0].splitlines()[1] == "Yes!"


async def test_pinned_text_goes_into_the_note_and_is_kept(ui, gateway, demo):
    await ui.preview()
    await ui.press("p", *"Friday", "ctrl+s")
    await ui.see("This is a fresh preview")
    await ui.confirm()
    assert "[pin] Friday\n" in notes_in(gateway, BILLING)[0]
    assert demo.config.reloaded().rules_for(BILLING).all_pins == ["Friday"]


async def test_pinning_a_listed_message_keeps_an_edit(ui, gateway, demo):
    await ui.preview()
    said, _ = ui.app.screen.plan.note.messages[0]
    await ui.press("e", "end", "enter", *"Yes!", "ctrl+s", "f")
    await ui.see("Every message", "0 left out")
    await ui.press("f")
    await ui.see("Nothing is cut.")
    await ui.press("f")
    await ui.press("g", "p")
    await ui.see("pinned")
    await ui.press("escape")
    await ui.see("The note, as you edited it")
    await ui.confirm()
    (note,) = notes_in(gateway, BILLING)
    assert (note.splitlines()[1], quotes_in(note)[0]) == ("Yes!", ("pin", said.text))
    assert demo.config.reloaded().rules_for(BILLING).all_pins == [said.text]


async def test_the_model_override_can_be_dropped(ui, gateway):
    await ui.preview()
    await ui.press("m")
    await ui.see("demo/large is dropped", "kept: the agent's default model")
    await ui.confirm()
    assert (row_of(gateway)["model"], row_of(gateway)["thinkingLevel"]) == ("standard", "high")


async def test_the_preview_names_what_the_gateway_hides_and_the_weaker_guarantee(new_app, demo, gateway):
    with demo.config.path.open("a") as config:
        config.write('\n[rollover]\ncutover = "reset"\n')
    gateway.apply(lambda world: world.existing(BILLING).messages.pop(3))
    async with Driver.running(new_app()) as ui:
        await ui.listed()
        await ui.preview()
        await ui.see("By reset. A message sent in the last", "Withheld", "hidden")


async def test_a_hidden_rollover_goes_on_and_ends_in_a_toast(relay, new_app):
    released = asyncio.Event()
    relay.trap("sessions.rewind", after=released.wait)
    async with Driver.running(new_app()) as ui:
        await ui.listed()
        await ui.preview()
        await ui.press("y", "escape")
        await ui.see_in_row("Billing migration", "6/9 cut over")
        await ui.press("o")
        await ui.hear("already working on it")
        released.set()
        await ui.hear("Rolled over: Billing migration")


async def test_quitting_after_the_cutover_hands_over_first(relay, new_app, gateway):
    released = asyncio.Event()
    trap = relay.trap("sessions.rewind", after=released.wait)
    async with Driver.running(new_app()) as ui:
        await ui.listed()
        await ui.preview()
        await ui.press("y")
        await ui.until(trap.sprung.is_set)
        await ui.press("q")
        await ui.hear("Quitting")
        released.set()
        await ui.until(lambda: ui.app.return_code == 0)
    assert len(notes_in(gateway, BILLING)) == 1
    assert ui.app.services.keeper.journal.unfinished_keys() == set()


async def test_undo_brings_the_old_generation_back_and_holds_the_session(ui, gateway):
    await ui.press("u")
    await ui.see("Cannot undo. The keeper has never rolled this session over")
    await ui.press("escape")
    await ui.roll_over()
    await ui.press("u")
    await ui.see("Comes back", "generation 1", "140 messages")
    await ui.confirm()
    await ui.see("Undone.", "5 switch back", "6 verify")
    await ui.press("escape")
    await ui.see_in_row("Billing migration", "held since undo")
    assert notes_in(gateway, BILLING) == []
    await ui.press("a")
    await ui.see("it is due")
    await ui.press("y")
    await ui.see_in_row("Billing migration", "due")
    assert "outside reset" not in [record.kind for record in ui.app.services.keeper.journal.history()]


async def test_a_message_can_be_found_among_those_of_the_note_and_forgotten(ui, gateway):
    await ui.preview()
    await ui.press("f")
    await ui.type("/swiss customers")
    await ui.see_in_row("▌", "Some Swiss customers")
    await ui.press("enter", "ctrl+f")
    await ui.see("The exact archive still has it")
    await ui.press("y")
    await ui.hear("Forgotten")
    await ui.press("escape", "escape")
    await ui.see("This is a fresh preview")
    await ui.confirm()
    assert ["Some Swiss" in note for note in notes_in(gateway, BILLING)] == [False]
