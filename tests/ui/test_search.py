"""Search as you type."""

from tests.ui.driver import BILLING, SEARCH, Driver


async def test_typing_finds_an_archived_message_and_enter_shows_its_conversation(ui):
    await ui.roll_over()
    await ui.press("f")
    await ui.see("Search Billing migration", "Type what you are looking for.")
    await ui.type("reconciliat")
    await ui.see("1:103 user", "Run the reconciliation on what is there.")
    text = ui.app.screen._text.content
    assert [text.plain[span.start : span.end] for span in text.spans] == ["reconciliation"]
    await ui.press("enter")
    await ui.see("Billing migration, generation 1", "1:102 agent", "1:104 tool call")
    await ui.press("escape", *"[/")
    await ui.see("Nothing was found.")


async def test_tab_searches_every_session_and_what_was_cleared_is_one_key_away(new_app, gateway):
    gateway.call("chat.inject", sessionKey=SEARCH, message="The [b]otter[/b] sleeps.")
    async with Driver.running(new_app(), (80, 24)) as ui:
        await ui.listed()
        await ui.roll_over()
        gateway.call("chat.send", sessionKey=BILLING, message="/new", idempotencyKey="new")
        await ui.press("f", *"otter", "space", *"euros")
        await ui.see("Nothing was found.", "1 cleared generation left out")
        await ui.press("tab")
        await ui.see("Search all sessions", "The [b]otter[/b] sleeps.", "1 passage")
        await ui.press("ctrl+o")
        await ui.see("2 passages", "in euros")
