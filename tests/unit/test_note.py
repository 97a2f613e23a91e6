"""The header, the pinned text, workflows, files and earlier generations."""

import hashlib
import os
from dataclasses import replace

import pytest

from keeper_core.base.errors import KeeperError
from keeper_core.config import Rules
from keeper_core.gateway.sessions import CardStep, ProgressCard, Session
from keeper_core.gateway.wire import Task
from keeper_core.transcript.markers import NOTE_OPENING, marker_of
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
    facts = ["Generation 4", "240,000 tokens", str(desk.note_request.transcript), SHA256]
    orders = ["quoted history", "source of truth", "not repeat finished work", "needs no work"]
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
    text = await desk.text(status=replace(desk.note_request.status, session=session, tasks=tasks), card=card)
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
        f"src/api.py (edited, exists, sha256 {hashlib.sha256(b'pass').hexdigest()[:12]})",
        "old.sql (deleted)",
        "计划.md (written, no longer exists)",
    ]


async def test_files_of_a_workspace_that_is_elsewhere_are_not_called_gone(desk):
    writes = [row for name in "abc" for row in used("write", path=f"/srv/far/app/{name}.py")]
    text = await desk.text([asked("Write them"), *writes, *used("write", path="notes.md"), answered("Done.")])
    assert listed(text)[1:] == ["c.py (written)", "b.py (written)", "a.py (written)"]
    assert ("start at /srv/far/app" in text, "no longer" in text) == (True, False)


async def test_reading_many_files_pushes_no_change_out(desk):
    reads = [message for number in range(900) for message in used("read", path=f"src/{number}.py")]
    files = listed(await desk.text([asked("Review"), *used("write", path="review.md"), *reads]))
    assert files[:2] == ["review.md (written)", "src/899.py (read)"]


async def test_odd_files_neither_hang_nor_fail_the_note(desk):
    os.mkfifo(desk.workspace / "pipe")
    (desk.folder / "private.txt").write_text("outside the workspace")
    with (desk.workspace / "huge").open("wb") as file:
        file.truncate(2**30)
    writes = [message for path in ("pipe", "huge", "n" * 300) for message in used("write", path=path)]
    assert listed(await desk.text([asked("See ../private.txt"), *writes])) == [
        f"{'n' * 300} (written, could not be checked)",
        "huge (written, exists)",
        "pipe (written, exists)",
        "../private.txt (named)",
    ]


async def test_ten_rollovers_in_a_row_keep_the_thread_and_do_not_nest(desk):
    earlier = desk.archive([EXCHANGE[0], *used("write", path="plan.md"), EXCHANGE[1]], *[[]] * 9)
    text = await desk.text(earlier=earlier, rules=Rules(pinned="Answer in Dutch."))
    assert words_in(text) == ["Answer in Dutch.", "Which database?", "1. Postgres\n2. SQLite"]
    assert (text.count(NOTE_OPENING), listed(text)) == (1, ["plan.md (written)"])


async def test_each_quotation_has_its_place_and_each_day_its_date(desk):
    earlier = desk.archive(EXCHANGE)
    later = [asked("The second", recordTimestampMs=1_800_000_000_000), answered("SQLite it is.")]
    assert [line for line in (await desk.text(later, earlier=earlier)).split("\n") if line[:1] == "["][
        1:
    ] == [
        *("[2026-09-21]", "[1:1 user] Which database?", "[1:2 you] 1. Postgres"),
        *("[2027-01-15]", "[2:1 user] The second", "[2:2 you] SQLite it is."),
    ]


async def test_messages_that_openclaws_reset_kept_are_quoted_once(desk):
    (archive,) = earlier = desk.archive(EXCHANGE)
    text = await desk.text([*archive.messages(), asked("More")], earlier=earlier)
    assert words_in(text) == ["Which database?", "1. Postgres\n2. SQLite", "More"]


async def test_a_damaged_or_deleted_archive_costs_only_itself(desk):
    deleted, damaged = earlier = desk.archive(EXCHANGE, [asked("Gone")])
    deleted.transcript.unlink()
    damaged.transcript.write_bytes(b'{"role": "us\n' + damaged.transcript.read_bytes())
    assert words_in(await desk.text(earlier=earlier)) == ["Which database?", "1. Postgres\n2. SQLite"]


@pytest.mark.parametrize(
    ("said", "quoted"),
    [
        ("see /tmp/a.PNG.", "see </tmp/a.PNG>."),
        ('("~/b.jpeg" or ../c.webp)', '("<~/b.jpeg>" or <../c.webp>)'),
        ("/a.png-old/b.txt 和 /tmp/图.png好吗", "</a.png-old/b.txt> 和 </tmp/图.png>好吗"),
        ("file:///tmp/a.png", "</tmp/a.png>"),
        ("look: [Image: source: a b.png]", "look: [\\Image: source: a b.png]"),
        ("https://example.com/a.png, src/logo.png and </tmp/a.png>",) * 2,
    ],
)
async def test_an_images_path_is_quoted_so_that_openclaw_does_not_upload_it(desk, said, quoted):
    assert words_in(await desk.text([asked(said)])) == [quoted]


async def test_on_codex_the_first_6000_characters_stand_by_themselves(desk):
    rule, pin = "never deploy on a Friday", "The staging host is gull. " * 120
    work = [row for n in range(99) for row in (asked(f"Fix test {n}"), answered(f"Fixed m{n}x. " * 20))]
    status = replace(desk.note_request.status, session=Session(KEY, runtime="codex"))

    text = await desk.text([asked(rule), *work], status=status, rules=Rules(pins=(pin,)))

    assert [words in text[:6_000] for words in (rule, "Fix test 98", "Fixed m98x", pin[:99])] == [True] * 4
    assert ({f"Fix test {n}" for n in range(99)} <= set(words_in(text)), pin.strip() in text) == (True, True)
    assert len(text) <= 32_000
