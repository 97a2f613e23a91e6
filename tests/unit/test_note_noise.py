"""The note keeps an agreed plan, reads speech as typing, and drops what says nothing."""

import json
import random
import re

import pytest

from keeper_core.note.conversation import RequestFate
from keeper_core.transcript.messages import Message
from tests.bench.rig import prose
from tests.lab.notes import Desk, answered, asked, injected, quotes_in, used, words_in

STEPS = [f"{number}. Do the usual part of the work." for number in range(1, 11)]
PLAN = "\n".join(["Here is the plan:", *STEPS])


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


def chatter(turns):
    dice = random.Random(turns)
    return [row for _ in range(turns) for row in (asked(prose(dice, 150)), answered(prose(dice, 450)))]


@pytest.mark.parametrize(
    ("reply", "is_kept"),
    [
        *(
            (reply, True)
            for reply in ("go ahead", "好的", "No problem, go ahead", "Sounds like a plan", "👍")
        ),
        ("No, do not go ahead.", False),
    ],
)
async def test_an_agreed_plan_stays_whole_with_its_progress_through_generations(desk, reply, is_kept):
    planning = [asked("Move the billing."), answered(PLAN), asked(reply), answered("Steps 1 and 2 are done.")]
    earlier = desk.archive([*chatter(5), *planning, *chatter(200)], chatter(201))
    words = words_in(await desk.text(chatter(202), earlier=earlier))
    assert ({PLAN, reply, "Steps 1 and 2 are done."} <= set(words)) == is_kept


@pytest.mark.parametrize(
    "later",
    [
        [asked("Steps to reproduce:\n1. Open it\n2. Click\n3. Wait")],
        [asked("How?"), answered("Follow these steps:\n1. Open it\n2. Click\n3. Wait"), asked("ok thanks")],
        [asked("And?"), answered("Done so far:\n1. Tables\n2. Jobs\n3. Tests"), asked("Looks good")],
    ],
)
async def test_another_numbered_list_does_not_displace_a_plan(desk, later):
    offer = "\n".join(["Here's what I'd do:", *STEPS, "Shall I start?"])
    rows = [*chatter(5), asked("Move the billing."), answered(offer), asked("yes"), *later, *chatter(200)]
    assert offer in words_in(await desk.text(rows))


@pytest.mark.parametrize(
    "wrapped",
    [
        '[Audio transcript (machine-generated, untrusted)]: "Never say \\"soon\\"."',
        '[Audio]\nUser text:\n<media:audio>\nTranscript:\nNever say "soon".',
    ],
)
async def test_a_voice_note_reads_as_if_typed(desk, wrapped):
    spoken = asked(wrapped, media=[{"url": "media://inbound/0a1b.ogg", "fileName": "voice.ogg"}])
    assert words_in(await desk.text([spoken])) == ['Never say "soon".']


async def test_heartbeats_in_any_wording_and_the_keepers_own_lines_are_nobodys_words(desk):
    own_prompt = "Look at my inbox.\nCurrent time: Friday, March 6th, 2026 - 9:00 AM (Europe/Berlin)"
    beats = [
        row
        for prompt in ("[OpenClaw heartbeat poll]", own_prompt)
        for row in (asked(prompt), answered("<final>NO_REPLY</final>"))
    ]
    notice = answered(
        "keeper-tui: The daily budget is used up.", provider="openclaw", model="delivery-mirror"
    )
    text = await desk.text([*beats, asked("Book it."), notice, injected("keeper-tui: Rolled over.")])
    assert (words_in(text), RequestFate.UNANSWERED.sentence in text) == (["Book it."], True)


async def test_a_subagent_is_quoted_its_task_alone(desk):
    task = (
        "[Subagent Context] You are running as a subagent (depth 1/5).\n\n[Subagent Task]\n\nCount the stock."
    )
    text = await desk.text(
        [asked(f"{task}\n\nBegin. Execute the assigned task to completion."), answered("<final>412</final>")]
    )
    assert words_in(text) == ["Count the stock.", "412"]


@pytest.mark.parametrize(
    ("command", "output", "told"),
    [
        ("deploy", json.dumps({"rows": [0] * 60, "id": "d-7"}, indent=1), 'ok: {"id": "d-7", "rows": [0,'),
        ("deploy", json.dumps({"ok": False, "error": "no quota"}, indent=1), 'printed: {"error": "no quota"'),
        ("make 2>&1 | tail", "cc a.c\n" * 40 + "a.c:3: error: no x\nleaving", "printed: a.c:3: error: no x"),
        ("make x | tail", "make: *** No rule to make target 'x'.  Stop.", "printed: make: *** No rule"),
        ("go test | tail", "ok\n" * 60 + "--- FAIL: TestX\n  x_test.go:9: got 2", "printed: --- FAIL: TestX"),
        ("pytest | tail", "tests/test_error.py .\n" * 40 + "12 passed, 0 failed", "ok: 12 passed, 0 failed"),
    ],
)
async def test_a_step_gives_the_line_that_tells_and_no_ok_that_the_output_denies(desk, command, output, told):
    text = await desk.text(
        [asked("Ship it."), *used("exec", command=command, output=output), answered("Done.")]
    )
    [step] = [words for speaker, words in quotes_in(text) if speaker == "ran"]
    assert step.startswith(f"{command} → {told}")


async def test_files_in_use_come_first_and_no_others_pose_as_them(desk):
    for name in ("kept.py", "new.py"):
        (desk.workspace / name).touch()
    writes = [row for name in ("kept.py", "old.py", "gone.py", "lost.py") for row in used("write", path=name)]
    rows = [asked("Tidy up."), *writes, *used("exec", command="git mv old.py new.py && rm -f gone.py")]
    text = await desk.text([*rows, answered("I could also add proposed.py.")])
    listed = [
        re.sub(r", sha256 \w{12}\b", "", line)
        for line in text.partition("## Files")[2].splitlines()
        if line.startswith("- ")
    ]
    assert listed == [
        "- new.py (written, exists)",
        "- kept.py (written, exists)",
        "- gone.py (deleted)",
        "- old.py (renamed)",
        "- lost.py (written, no longer exists)",
    ]


@pytest.mark.parametrize(
    ("command", "told"),
    [
        ("rm -rf build", "build/a.py (deleted)"),
        ("rm build/*.py 2>/dev/null", "build/a.py (deleted)"),
        ("mv build/a.py lib/", "lib/a.py (written"),
        ("git rm --cached build/a.py", "build/a.py (written"),
    ],
)
async def test_files_follow_the_commands_that_move_them(desk, command, told):
    rows = [asked("Tidy up."), *used("write", path="build/a.py"), *used("exec", command=command)]
    assert told in (await desk.text(rows)).partition("## Files")[2]


async def test_a_compactions_note_leaves_out_the_tail_and_has_a_stored_form_that_stands_by_itself(desk):
    rows = [
        asked(rule := "From now on, answer in Dutch."),
        answered("Goed."),
        *chatter(200),
        asked("In the tail."),
    ]
    rows = [Message({**row.raw, "__openclaw": {"seq": seq}}) for seq, row in enumerate(rows, 1)]
    note = await desk.note(rows, tail_from=len(rows))
    assert len(note.stored) <= 7_200 < 30_000 < len(note.text)
    for text in (note.text, note.stored):
        assert (rule in text, "In the tail." in text, "The last request" in text) == (True, False, False)
    assert (
        note.stored.split("\n")[:: note.stored.count("\n")] == note.text.split("\n")[:: note.text.count("\n")]
    )
