"""Reading a workflow ledger, and finding it."""

import json
import os

import pytest

from keeper_core.base.errors import KeeperError
from keeper_core.config import Rules
from keeper_core.note.workflow_ledger import CONVENTIONAL_FOLDER, LedgerTask, active_tasks
from tests.lab.notes import Desk

TASK = {
    "task_id": "T-7",
    "title": "Move billing",
    "status": "blocked",
    "blockers": ["DNS", "KeeperStatus-off"],
}


def write(folder, name="task.json", **changes):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(json.dumps(TASK | changes, indent=2))
    return folder / name


def test_only_active_tasks_are_read_and_work_in_progress_comes_first(tmp_path):
    for status in ("planned", "done", "In Progress", "waiting", "cancelled"):
        write(tmp_path, f"{status}.json", status=status)
    (tmp_path / "README.md").write_text("not a task")
    (tmp_path / "._task.json").write_bytes(b"\0\5")
    assert [task.status for task in active_tasks(tmp_path, ["billing"])] == [
        "in_progress",
        "waiting",
        "planned",
    ]


@pytest.mark.parametrize(
    ("fields", "name", "belongs"),
    [
        ({"tags": ["Project-X"]}, "project x", True),
        ({"goal": "Ship the API."}, "api", True),
        ({"title": "迁移账单系统"}, "账单", True),
        ({"title": "Raise capital"}, "api", False),
        ({"tags": ["project-xy"]}, "project-x", False),
        ({"next_step": "Ask the api team"}, "api", False),
        ({}, "-", False),
    ],
)
def test_a_task_belongs_to_the_session_that_it_names(tmp_path, fields, name, belongs):
    write(tmp_path, **fields)
    assert bool(active_tasks(tmp_path, [name])) == belongs


def test_a_file_from_windows_reads_like_a_clean_one(tmp_path):
    path = write(tmp_path, next_step=None)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    expected = LedgerTask("T-7", "Move billing", "blocked", {"blockers": "DNS; KeeperStatus-off"})
    assert active_tasks(tmp_path, ["billing"]) == [expected]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"status":\n', "line 2"),
        (b"", "not valid JSON"),
        (b'{"task_id": "x"}', 'no "status"'),
        (b"\xff\xfe{\0", "not UTF-8"),
        (b"[" * 100_000, "nests deeper"),
        (b'{"goal": ' + b"[" * 30 + b"]" * 30 + b"}", "nests deeper"),
        (b" " * 5_000_000, "larger than 4 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_file_is_named(tmp_path, content, cause):
    (tmp_path / "bad.json").write_bytes(content)
    with pytest.raises(KeeperError, match=rf"bad\.json.*{cause}") as raised:
        active_tasks(tmp_path, ["billing"])
    assert (raised.value.exit_status, raised.value.code) == (1, "ledger")


def test_a_pipe_is_refused_and_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "pipe.json")
    with pytest.raises(KeeperError, match="not a regular file"):
        active_tasks(tmp_path, ["billing"])


async def test_the_conventional_folder_counts_only_on_this_machine(tmp_path):
    desk = Desk(tmp_path)
    write(desk.workspace / CONVENTIONAL_FOLDER, next_step="Call Priya")
    line = (
        "- Ledger task T-7, blocked: Move billing | next step: Call Priya | blockers: DNS; KeeperStatus-off"
    )
    assert line in await desk.text()
    desk.is_on_this_machine = False
    assert "T-7" not in await desk.text()


async def test_a_configured_folder_must_exist(tmp_path):
    desk = Desk(tmp_path)
    desk.tables = {"note": {"workflow_dir": "~/ledger"}}
    with pytest.raises(KeeperError, match="workflow_dir"):
        await desk.note()
    write(tmp_path / "ledger", title="Apollo launch")
    assert "Apollo launch" in await desk.text(rules=Rules(project="apollo"))
