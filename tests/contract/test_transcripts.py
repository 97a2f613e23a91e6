"""What each way of reading a transcript loses, and that together they lose nothing."""

import pytest

from keeper_core.gateway.history import Transcript, read_page, read_tail
from keeper_core.gateway.messages import start_turn
from keeper_core.gateway.sessions import Session
from keeper_core.transcript.turns import turns
from tests.lab.install import NEW, OLD
from tests.lab.user import unique


def texts(messages):
    return [message.text for message in messages]


@pytest.mark.on("demo", NEW, OLD)
async def test_the_raw_tail_has_the_heartbeats_and_silent_replies_that_history_hides(user):
    question = unique("question")
    await user.say(question, "answer", thinking="let me see")
    user.model.when("heartbeat poll", text="HEARTBEAT_OK")
    await user.finish(
        await start_turn(user.gateway, Session(user.key), "[OpenClaw heartbeat poll]", unique("once"))
    )

    raw = await read_tail(user.gateway, user.key)
    assert texts(raw) == [question, "answer", "[OpenClaw heartbeat poll]", "HEARTBEAT_OK"]
    assert [message.seq for message in raw] == [1, 2, 3, 4]
    assert "let me see" in str(raw[1].raw)
    page = await read_page(user.gateway, user.key)
    assert [message.id for message in page.messages] == [message.id for message in raw[:2]]
    assert page.total == 4


@pytest.mark.on("demo", NEW, OLD)
async def test_history_pages_back_from_the_newest_message(user):
    await user.say(first := unique("first"), "1")
    for number in "234":
        await user.inject(number)
    newest = await read_page(user.gateway, user.key, limit=3)
    assert (texts(newest.messages), newest.total, newest.next_offset) == (["2", "3", "4"], 5, 3)
    oldest = await read_page(user.gateway, user.key, limit=3, offset=newest.next_offset)
    assert (texts(oldest.messages), oldest.next_offset) == ([first, "1"], None)
    assert (await user.call("chat.history", sessionKey=user.key, offset=3))["offset"] == 3


@pytest.mark.on("demo", NEW, OLD)
async def test_a_big_message_is_a_placeholder_in_history_and_can_be_fetched_whole(user):
    await user.say("hello")
    await user.inject(big := "word " * 40_000 + "end")
    placeholder = (await read_page(user.gateway, user.key)).messages[-1]
    assert placeholder.is_truncated
    whole = await user.call(
        "chat.message.get", sessionKey=user.key, messageId=placeholder.id, maxChars=2_000_000
    )
    assert placeholder.with_body(whole["message"]).text == big


async def test_a_transcript_that_no_single_call_returns_is_read_whole(user):
    await user.say(first := unique("first"), "ready")
    bulk = [f"{number} {'word ' * (40_000 if number == 0 else 24_000)}end" for number in range(80)]
    for text in bulk:
        await user.inject(text)
    assert 0 < len(await read_tail(user.gateway, user.key)) < 82
    assert (await read_page(user.gateway, user.key)).next_offset is not None

    transcript = Transcript(user.gateway, await user.gateway.session(user.key))
    messages = await transcript.read_all()
    assert [message.seq for message in messages] == list(range(1, 83))
    assert texts(messages) == [first, "ready", *bulk]
    assert (transcript.total, transcript.missing) == (82, [])


async def test_history_cuts_text_at_8000_characters_unless_asked_for_more(user):
    await user.say("hello")
    await user.inject(long := "word " * 2_000 + "end")
    assert (await read_page(user.gateway, user.key)).messages[-1].text == long
    cut = (await user.call("chat.history", sessionKey=user.key))["messages"][-1]
    assert cut["content"][0]["text"].endswith("...(truncated)...")
    assert cut["__openclaw"]["truncated"]


async def test_a_call_through_tool_search_has_a_row_of_its_own(user):
    await user.say(unique("look"), tool=("tool_call", {"id": "session_status", "args": {}}))
    stored, shown = (
        await user.messages(),
        await Transcript(user.gateway, await user.gateway.session(user.key)).read_all(),
    )
    assert [row.raw.get("customType") for row in stored].count("openclaw.nested-tool.v1") == 1
    for rows in (stored, shown):
        [turn] = turns(rows)
        assert [(call.name, call.result.worked) for call in turn.tool_calls] == [("session_status", True)]
