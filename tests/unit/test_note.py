"""The header, the pinned text, workflows, files and earlier generations."""

import hashlib
import os
from dataclasses import replace

import pytest

from keeper_core.base.errors import KeeperError
from keeper_core.config import Rules
from keeper_core.gateway.markers import NOTE_OPENING, marker_of
from keeper_core.gateway.sessions import CardStep, ProgressCard, Session
from keeper_core.gateway.wire import Task
from tests.lab.notes import KEY, MARKER, SHA256, Desk, answered, asked, used, words_in

EXCHANGE = [asked("Which database?"), answered("1. Postgres\n2. SQLite")]


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


def listed(text):
    return [line[2:] for line in text.split("\n") if line.startswith("- ")]


async def test_the_header_says_what_happened_and_what_to_do(desk):
    text = await desk.text(EXCHANGE)
    assert marker_of(asked(text)) == MARKER
    facts = ["Generation 4", "240,000 tokens", str(desk.occasion.transcript), SHA256]
    orders = ["quoted history", "source of truth", "not repeat finished work", "one line and use no tools"]
    assert [words for words in facts + orders if words not in text] == []


async def test_the_same_input_gives_the_same_note_and_nothing_is_written(desk):
    assert await desk.note(EXCHANGE) == await desk.note(EXCHANGE)
    assert list(desk.folder.rglob("*")) == [desk.workspace]


async def test_an_agent_on_another_machine_gets_no_command_and_no_local_facts(desk):
    desk.is_on_this_machine = False
    (desk.workspace / "plan.md").write_text("a namesake on the keeper's machine")
    text = await desk.text([asked("Plan it"), *used("write", path="plan.md")])
    assert "on another machine" in text
    assert "--handle" not in text
    assert listed(text) == ["plan.md (written)"]


async def test_a_path_that_leaves_no_room_is_refused(desk):
    desk.tables = {"note": {"budget_chars": 4000}}
    with pytest.raises(KeeperError, match="shorter state_dir"):
        await desk.note(transcript=desk.folder / ("deep/" * 600) / "transcript.jsonl")


async def test_workflows_of_every_kind_are_listed(desk):
    def job(name, **fields):
        return {"id": name, "name": name, "schedule": {"kind": "every", "everyMs": 3_600_000}, **fields}

    pages = {
        0: {"jobs": [job("others", sessionKey="agent:main:x"), job("main", sessionTarget="main")]},
        2: {"jobs": [job("reconcile", sessionTarget=f"session:{KEY}", payload={"message": "Check sums"})]},
    }
    pages[0] |= {"hasMore": True, "nextOffset": 2}
    desk.answers["cron.list"] = lambda params: pages[params.get("offset", 0)]
    session, tasks = Session(KEY, goal="Ship it (active)"), (Task("subagent", "Audit", "running"),)
    card = ProgressCard("Migration", (CardStep("Copy rows", "completed"), CardStep("Switch", "pending")))
    text = await desk.text(status=replace(desk.occasion.status, session=session, tasks=tasks), card=card)
    assert listed(text) == [
        "Goal: Ship it (active)",
        "Task, running (subagent): Audit",
        "Scheduled job reconcile (every 1h 00m; id reconcile), which runs by itself: Check sums",
    ]
    assert words_in(text) == ["Migration\n[completed] Copy rows\n[pending] Switch"]


async def test_files_are_listed_once_and_newest_first_with_their_state(desk):
    (desk.workspace / "src").mkdir()
    (desk.workspace / "src/api.py").write_text("pass")
    patch = "*** Begin Patch\n*** Add File: 计划.md\n+x\n*** Delete File: old.sql\n*** End Patch"
    messages = [
        asked("Follow docs/spec.md, like https://example.com/a/b.html or github.com/a/b.py, e.g. in Node.js"),
        *used("write", path="src/api.py"),
        *used("apply_patch", input=patch),
        *used("edit", path="refused.py", failed=True),
        *used("edit", file_path=str(desk.workspace / "src/api.py")),
        answered("Changed `api.py`, which now calls os.path.join()."),
    ]
    assert listed(await desk.text(messages)) == [
        f"src/api.py (edited, exists, sha256 {hashlib.sha256(b'pass').hexdigest()})",
        "计划.md (written, no longer exists)",
        "old.sql (deleted)",
        "docs/spec.md (named, not found in the workspace)",
    ]


async def test_reading_many_files_pushes_no_change_out(desk):
    reads = [message for number in range(900) for message in used("read", path=f"src/{number}.py")]
    files = listed(await desk.text([asked("Review"), *used("write", path="review.md"), *reads]))
    assert files[0].startswith("src/899.py")
    assert files[-2].startswith("review.md")
    assert "older ones cut" in files[-1]


async def test_odd_files_neither_hang_nor_fail_the_note(desk):
    os.mkfifo(desk.workspace / "pipe")
    (desk.folder / "private.txt").write_text("outside the workspace")
    with (desk.workspace / "huge").open("wb") as file:
        file.truncate(2**30)
    writes = [message for path in ("pipe", "huge", "n" * 300) for message in used("write", path=path)]
    assert listed(await desk.text([asked("See ../private.txt"), *writes])) == [
        f"{'n' * 300} (written, could not be checked)",
        "huge (written, exists, 1,073.7 MB, too large to hash)",
        "pipe (written, exists)",
        "../private.txt (named)",
    ]


async def test_ten_rollovers_in_a_row_keep_the_thread_and_do_not_nest(desk):
    messages = [EXCHANGE[0], *used("write", path="plan.md"), EXCHANGE[1]]
    earlier, notes = (), []
    for generation in range(10):
        notes.append(await desk.text(messages, earlier=earlier, rules=Rules(pinned="Answer in Dutch.")))
        earlier = (desk.archive(f"{generation:04}", messages), *earlier)
        messages = [asked(notes[-1]), answered("Ready.")]
    assert set(notes) == {notes[0]}
    assert words_in(notes[0]) == ["Answer in Dutch.", "Which database?", "1. Postgres\n2. SQLite"]
    assert notes[0].count(NOTE_OPENING) == 1


async def test_a_short_generation_is_filled_up_from_the_one_before(desk):
    earlier = (desk.folder / "deleted/transcript.jsonl", desk.archive("0001", EXCHANGE))
    text = await desk.text([asked("The second"), answered("SQLite it is.")], earlier=earlier)
    assert words_in(text) == ["Which database?", "1. Postgres\n2. SQLite", "The second", "SQLite it is."]


async def test_a_generation_that_an_undo_brought_back_is_quoted_once(desk):
    messages = [*EXCHANGE, asked("More"), answered("No more.")]
    assert await desk.text(messages, earlier=(desk.archive("0001", EXCHANGE),)) == await desk.text(messages)


async def test_a_damaged_archive_is_named_only_when_it_is_needed(desk):
    damaged = desk.archive("0001", [])
    damaged.write_text('{"role": "us')
    with pytest.raises(KeeperError, match=r"0001/transcript.jsonl is damaged"):
        await desk.note(EXCHANGE, earlier=(damaged,))
    assert "Which database?" in await desk.text(EXCHANGE * 6, earlier=(damaged,))
