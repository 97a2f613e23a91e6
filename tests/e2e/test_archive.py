"""The archive is complete or the rollover stops, and a rewind leaves nothing old in the context."""

import base64
import json
import math
import struct
import zlib

import pytest

from keeper_core.state.archive import GATEWAY_COPY
from tests.lab.install import NEW, OLD
from tests.lab.scene import Scene
from tests.lab.user import unique

HEARTBEAT = "[OpenClaw heartbeat poll]"


async def outgrow_the_raw_tail(user):
    """9 MB, so that all before it can only be paged. Injected text never reaches the model."""
    for number in range(90):
        await user.inject(f"filler {number:03} " + "lorem ipsum " * 8400)
    await user.inject("the end")


def only_the_newest(count):
    """What `sessions.get` does beyond 8 MiB, for tests that need no real bulk."""

    def cut(payload):
        payload["messages"] = payload["messages"][-count:]

    return {"rewrite": cut, "times": math.inf}


def png():
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 16, 16, 8, 0, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(bytes(17 * 16))) + chunk(b"IEND", b"")


@pytest.mark.on("demo", NEW, OLD)
@pytest.mark.essential(NEW)
async def test_a_transcript_beyond_any_single_call_is_archived_whole(lab, home, user):
    scene = Scene(home, user)
    await user.say(HEARTBEAT, "HEARTBEAT_OK")  # the first user message is one that paging hides
    await user.say(scene.opening, thinking="an old thought")
    await user.inject(big := "整段 " + "word " * 40_000 + "end")
    await user.say(HEARTBEAT, "HEARTBEAT_OK")
    await user.say(scene.last_request)
    await outgrow_the_raw_tail(user)
    total = (await user.messages())[-1].seq

    outcome = await scene.roll()

    messages = list(outcome.archive.messages())
    assert [message.seq for message in messages] == [3, 4, 5, *range(8, total + 1)]
    assert outcome.archive.manifest.outline.hidden == [(1, 2), (6, 7)]
    assert "4 messages hidden" in " ".join(outcome.warnings)
    assert messages[2].text == big
    assert "an old thought" in str(messages[1].raw)
    assert "整段".encode() in outcome.archive.transcript.read_bytes()
    if lab.version == OLD:
        assert (outcome.archive.folder / GATEWAY_COPY).read_text().count(HEARTBEAT) == 2
    assert HEARTBEAT not in await scene.assert_rolled_over_once()


async def test_627_messages_need_no_model_to_be_archived(scene, user, model):
    word = unique("message")
    for number in range(623):
        await user.inject(f"{word} {number} " + "x" * 3850)
    archive = (await scene.roll()).archive
    assert [message.seq for message in archive.messages()] == list(range(1, 628))
    assert archive.manifest.size > 2_400_000
    assert sum(word in str(request) for request in model.requests) == 1  # the handover


@pytest.mark.on(NEW)
async def test_tool_calls_and_image_bytes_are_kept(lab, scene, user):
    (lab.home / ".openclaw/workspace/dot.png").write_bytes(png())
    await user.say(unique("look"), tool=("read", {"path": "dot.png"}))
    transcript = (await scene.roll()).archive.transcript.read_text()
    assert '"toolCall"' in transcript
    assert base64.b64encode(png()).decode() in transcript


@pytest.mark.on(NEW)
async def test_an_image_that_only_paging_reaches_is_listed_as_without_its_bytes(lab, scene, user, relay):
    (lab.home / ".openclaw/workspace/dot.png").write_bytes(png())
    await user.say(unique("look"), tool=("read", {"path": "dot.png"}))
    relay.trap("sessions.get", **only_the_newest(1))
    assert (await scene.roll()).archive.manifest.outline.without_media == [7]


@pytest.mark.on("demo", NEW, OLD)
async def test_a_600_kb_message_is_archived_whole(scene, user):
    await user.inject(huge := "big " * 150_000 + "end")
    assert list((await scene.roll()).archive.messages())[-1].text == huge


@pytest.mark.on(OLD)
async def test_a_message_that_stays_truncated_stops_the_rollover_unless_accepted(scene, user):
    elsewhere = {"gateway": {"same_machine": False}}
    await user.inject("big " * 150_000)
    scene.configure(elsewhere)

    entry = await scene.run_once("--session", user.key, "--force", status=1)

    assert "cut short by the Gateway: #5" in entry["reason"]
    assert scene.archives() == []
    scene.configure(elsewhere, accept_incomplete_archive=True)
    assert (await scene.roll()).archive.manifest.outline.truncated == [5]


@pytest.mark.parametrize(
    "page",
    [
        {"answer": {"ok": False, "error": {"message": "history failed"}}},
        {"rewrite": lambda page: page.update(messages=[], hasMore=True, nextOffset=2)},
    ],
    ids=["refused", "stuck"],
)
@pytest.mark.on("demo", NEW)
async def test_a_missing_page_stops_the_rollover_unless_accepted(scene, relay, page):
    relay.trap("sessions.get", **only_the_newest(2))
    relay.trap("chat.history", where=lambda params: params.get("offset"), times=math.inf, **page)

    outcome = await scene.roll()

    assert (outcome.action, "#1-2" in outcome.reason, relay.cutovers) == ("stopped", True, [])
    assert not list(scene.store.folder(scene.key).glob("*/transcript.jsonl"))
    scene.configure(accept_incomplete_archive=True)
    assert (await scene.roll()).archive.manifest.outline.missing == [(1, 2)]
    assert scene.opening not in await scene.user.next_context()


async def test_a_page_that_claims_to_be_the_last_is_not_believed(scene, relay):
    relay.trap("sessions.get", **only_the_newest(1))
    early_end = {"rewrite": lambda page: page.update(messages=page["messages"][-1:], hasMore=False)}
    relay.trap("chat.history", where=lambda params: params.get("offset"), **early_end)
    assert [message.seq for message in (await scene.roll()).archive.messages()] == [1, 2, 3, 4]


@pytest.mark.on("demo", NEW)
async def test_half_an_emoji_is_archived_exactly(scene, user):
    await user.inject("cut \ud83d")
    stored = (await user.messages())[-1].raw
    assert json.loads((await scene.roll()).archive.transcript.read_bytes().splitlines()[-1]) == stored


@pytest.mark.on(NEW, OLD)
async def test_what_a_compaction_summarised_is_archived_and_its_summary_is_gone(scene, user, model):
    for _ in range(3):
        await user.say(unique("bulk") + " x y z" * 8000)
    summary = unique("the-summary")
    replies = [model.when(" x y z", text=summary) for _ in range(2)]
    await user.call("sessions.compact", key=user.key)
    model.forget(replies)
    assert summary in await user.next_context()
    await scene.roll()
    assert summary not in await scene.assert_rolled_over_once()


@pytest.mark.on(NEW)
async def test_a_first_message_from_another_session_does_not_stay_in_the_context(home, user, relay):
    home.url = relay.url
    scene, relayed = Scene(home, user), unique("from-elsewhere")
    provenance = {
        "kind": "inter_session",
        "sourceSessionKey": "agent:main:main",
        "sourceTool": "sessions_send",
    }
    run = await user.call(
        "agent", sessionKey=user.key, message=relayed, inputProvenance=provenance, idempotencyKey=relayed
    )
    await user.finish(run["runId"])
    await scene.fill()
    relay.trap("sessions.get", **only_the_newest(2))
    assert (await scene.roll()).cutover == "rewind"
    assert relayed not in await scene.assert_rolled_over_once()


@pytest.mark.on("demo", NEW)
async def test_a_greeting_before_the_first_user_message_does_not_fail_the_rewind(home, user):
    scene = Scene(home, user)
    await user.call("sessions.create", key=user.key)
    await user.inject("Hello!")
    await scene.fill()
    assert (await scene.roll()).cutover == "rewind"
    await scene.assert_rolled_over_once()


@pytest.mark.on("demo", NEW)
@pytest.mark.essential(NEW)
async def test_a_rewind_that_answers_ok_and_removes_nothing_gets_no_note(scene, relay):
    relay.trap("sessions.rewind", answer={"ok": True, "payload": {}})
    outcome = await scene.roll()
    assert (outcome.action, "still there" in outcome.reason) == ("stopped", True)
    await scene.assert_untouched()
