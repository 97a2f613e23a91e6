"""What rows mean, in the shapes that each runtime and release stores."""

from pathlib import Path

import pytest

from keeper_core.note.conversation import RequestFate
from keeper_core.recall.passages import entries_of
from keeper_core.transcript.calls import calls_among
from keeper_core.transcript.messages import Message, messages_in
from keeper_core.transcript.speech import Cause, Ending
from keeper_core.transcript.turns import Part, turns
from tests.lab.archives import numbered
from tests.lab.notes import Desk, answered, asked, injected, used, words_in

RESTART = (
    "[System] Your previous turn was interrupted by a gateway restart while OpenClaw was waiting on work."
)


def codex_turn(*, ending="stop", has_context=True):
    """The rows that real Codex, with its plugin 2026.9.5, left of `take_a_working_turn` in tests/lab/codex.py."""
    *rows, last = messages_in((Path(__file__).parents[1] / "lab/codex_turn.jsonl").read_bytes().splitlines())
    if not has_context:  # as a page of history shows it
        del last.raw["usage"]["contextUsage"]
    if ending != "stop":
        last.raw.update(stopReason=ending, content=[])
    return [*rows, last]


def nested(shape, name, arguments, output="ok", **details):
    """A call that a script made, as it is stored or as a page of history shows it."""
    ids = {"toolCallId": f"inner-{name}", "parentToolCallId": "call-1", "toolName": name, "isError": False}
    result = {"content": [{"type": "text", "text": output}], "details": details}
    row = {"role": "custom", "customType": "openclaw.nested-tool.v1"}
    if shape == "stored":
        return Message(row | {"content": "", "details": ids | {"input": arguments, "result": result}})
    call = {
        "type": "toolCall",
        "id": ids["toolCallId"],
        "name": name,
        "arguments": arguments,
        "parentToolCallId": "call-1",
    }
    return Message(row | {"content": [call, {"type": "toolResult", **ids, **result}]})


shapes = pytest.mark.parametrize("shape", ["stored", "shown"])


@pytest.mark.parametrize(("has_context", "size"), [(True, 32_000), (False, 31_000)], ids=["stored", "shown"])
def test_codex_bills_a_turn_at_once_and_each_call_gets_its_own_size(has_context, size):
    rows = codex_turn(has_context=has_context)
    (turn,), calls = turns(rows), calls_among(rows)
    assert (turn.context_tokens, len(calls), max(call.prompt for call in calls)) == (size, 3, size)
    assert [sum(getattr(call, kind) for call in calls) for kind in ("uncached", "cached", "output")] == [
        32_000,
        61_000,
        30,
    ]


async def test_codexs_commentary_is_no_answer(tmp_path):
    (turn,) = turns(codex_turn())
    assert [speech.part for speech in turn.speech] == [Part.COMMENTARY, Part.ANSWER]
    desk = Desk(tmp_path)
    done, failed = await desk.text(codex_turn()), await desk.text(codex_turn(ending="error"))
    assert (words_in(done), "- src/sum.py (written)" in done) == (
        ["Fix the test", "echo ran-it; exit 3 → FAILED: ran-it", "Fixed: it was off by one."],
        True,
    )
    assert (RequestFate.FAILED.sentence in failed, "apply_patch src/sum.py → ok" in failed) == (True, True)


@shapes
async def test_calls_within_a_script_count_like_direct_ones(tmp_path, shape):
    rows = [
        asked("Ship it"),
        used("exec", code="await write(…); await exec(…)")[0],
        nested(shape, "write", {"path": "a.txt"}),
        nested(shape, "exec", {"command": "make test"}, "2 failed", exitCode=2),
        nested(shape, "message", {"action": "send", "message": "Half way there."}),
        answered("", stopReason="aborted"),
    ]
    text = await Desk(tmp_path).text(rows)
    assert words_in(text) == [
        "Ship it",
        "write a.txt → ok",
        "make test → FAILED, exit 2: 2 failed",
        "Half way there.",
    ]
    assert (RequestFate.ABORTED.sentence in text, "- a.txt (written)" in text) == (True, True)


@shapes
@pytest.mark.parametrize(
    "wrapper",
    [
        (
            "exec",
            {"code": "const r = await MCP.keeper.recall({handle: 'f00d', question: 'zebra'}); return r"},
        ),
        ("tool_call", {"id": "keeper__recall", "args": {"handle": "f00d", "question": "zebra"}}),
    ],
)
def test_recall_never_finds_its_own_calls_and_answers(shape, wrapper):
    call, result = used(wrapper[0], output="SECURITY NOTICE " * 200 + "a zebra", **wrapper[1])
    inner = nested(shape, "keeper__recall", {"handle": "f00d", "question": "zebra"}, "a zebra")
    (turn,) = turns([asked("Which animal?"), call, inner, result, answered("Striped.")])
    assert [entry.text for entry in entries_of(turn)] == ["Which animal?", "Striped."]


@pytest.mark.parametrize(
    "cut_off", [[], [answered("", stopReason="aborted")], used("exec", command="send")[:1]]
)
def test_a_turn_goes_on_through_a_restart(cut_off):
    (turn,) = turns([asked("Send the March invoice"), *cut_off, asked(RESTART), answered("It went out.")])
    assert (turn.words, turn.ending, turn.answer.text) == (
        "Send the March invoice",
        Ending.FINISHED,
        "It went out.",
    )


@pytest.mark.parametrize(
    ("prompt", "cause"),
    [
        (RESTART, Cause.GATEWAY),
        ("[cron:7f1 stock] Count the stock. Always answer in one line.", Cause.GATEWAY),
        ("[Mon 2026-03-02 09:00 UTC] [cron:7f1 stock] Count the stock.", Cause.GATEWAY),
        ("System: [2026-03-02 09:00:00 UTC] Tea\n\nA scheduled reminder has been triggered.", Cause.GATEWAY),
        ("Read HEARTBEAT.md if it exists (workspace context). Follow it strictly.", Cause.HEARTBEAT),
        (
            "System: [2026-03-02 09:00:00 UTC] Node up\n\nRead HEARTBEAT.md. Else reply HEARTBEAT_OK.",
            Cause.HEARTBEAT,
        ),
        ("Read HEARTBEAT.md and tell me what you think of it", Cause.PERSON),
        ("System: is down, can you look?", Cause.PERSON),
    ],
)
def test_openclaws_prompts_are_nobodys_words(prompt, cause):
    (turn,) = turns([asked(prompt), answered("Done.")])
    assert (turn.cause, turn.words) == (cause, prompt * (cause is Cause.PERSON))


def test_an_upload_of_an_old_release_keeps_its_name():
    stored = "[media attached: /m/scan.pdf (application/pdf) | /m/scan.pdf]\nTo send an image back, use it.\nSum it"
    assert next(turns([asked(stored)])).words == "Sum it\n(attached: scan.pdf, kept at /m/scan.pdf)"


def test_a_reply_of_another_run_without_a_prompt_is_a_turn_of_its_own():
    rows = [
        asked("Delegate"),
        *(answered(run, __openclaw={"runId": run}) for run in ("Started", "It is done")),
    ]
    assert [(turn.cause, turn.answer.text) for turn in turns(rows)] == [
        (Cause.PERSON, "Started"),
        (Cause.UNKNOWN, "It is done"),
    ]


def test_a_damaged_line_costs_only_itself():
    lines = [b'{"role": "us\n', b"\n", b"[]\n", b'{"role": "user", "content": "\\ud83d"}\n', b"[" * 99_999]
    damaged = []
    assert ([row.role for row in messages_in(lines, damaged.append)], damaged) == (["user"], [1, 3, 5])


def test_thousands_of_posts_in_a_row_are_each_read_once(monkeypatch):
    """Jobs may post into a chat for months in which nobody writes."""
    posts, read = [f"Backup {number} is done." for number in range(2_000)], []
    monkeypatch.setattr("keeper_core.transcript.turns.words_of", lambda row: read.append(row) or row.text)
    rows = numbered([asked("Tell me of each backup."), answered("I will."), *map(injected, posts)])
    assert [speech.text for turn in turns(rows) for speech in turn.speech] == ["I will.", *posts]
    assert len(read) < 2 * len(posts)
