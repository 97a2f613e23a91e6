"""A workflow ledger: a folder with one JSON file for each task."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from keeper_core.base.errors import ConfigError, KeeperError
from keeper_core.base.files import read_typed_file

CONVENTIONAL_FOLDER = "memory/workflow-ledger/tasks"
_ACTIVE = ("in_progress", "blocked", "waiting", "planned")  # in the order in which a note lists them
_DETAILS = ("next_step", "current_step", "blockers", "goal", "artifacts")  # a cut takes the last ones
_MAX_NESTING = 20


@dataclass(frozen=True)
class LedgerTask:
    id: str
    title: str
    status: str
    details: dict[str, str]


def active_tasks(folder: Path, names: Iterable[str]) -> list[LedgerTask]:
    """The active tasks whose title, goal or tags hold one of `names`. Any unreadable file is an error."""
    try:
        paths = sorted(path for path in folder.iterdir() if _is_task_file(path))
    except OSError as error:
        raise KeeperError(
            f"Cannot read the workflow ledger {folder}: {error.strerror}.",
            "Check the folder, or workflow_dir under [note].",
            code="ledger",
        ) from None
    patterns = [_whole_words(name) for name in names if _words(name)]
    tasks = []
    for path in paths:
        if not (fields := _read(path)):
            continue
        status = _words(fields["status"]).replace(" ", "_")
        about = _words(" | ".join(fields.get(name, "") for name in ("title", "goal", "tags")))
        if status in _ACTIVE and any(pattern.search(about) for pattern in patterns):
            details = {name.replace("_", " "): fields[name] for name in _DETAILS if fields.get(name)}
            tasks.append(
                LedgerTask(fields.get("task_id") or path.stem, fields.get("title", ""), status, details)
            )
    return sorted(tasks, key=lambda task: _ACTIVE.index(task.status))


def _is_task_file(path: Path) -> bool:
    return path.suffix.lower() == ".json" and not path.name.startswith(".")


def _read(path: Path) -> dict[str, str]:
    """A task's fields as text. Empty for JSON that is no task, such as an index."""
    if not path.is_file():
        raise _unreadable(path, "is not a regular file")
    try:
        task = json.loads(read_typed_file(path))
        if not isinstance(task, dict):
            return {}
        fields = {_words(name).replace(" ", "_"): _spelled(value) for name, value in task.items()}
    except ConfigError as error:
        raise KeeperError(
            f"The workflow ledger is unreadable. {error.cause}", error.fix, code="ledger"
        ) from None
    except json.JSONDecodeError as error:
        raise _unreadable(path, f"is not valid JSON (line {error.lineno}: {error.msg})") from None
    except RecursionError:
        raise _unreadable(path, f"nests deeper than {_MAX_NESTING} levels") from None
    except ValueError:
        raise _unreadable(path, "holds a number that is too long") from None
    if not fields.get("status") and fields.keys() & {"task_id", "next_step", "current_step"}:
        raise _unreadable(path, 'has no "status"')
    return fields if fields.get("status") else {}


def _spelled(value: Any, depth: int = 1) -> str:
    if depth > _MAX_NESTING:
        raise RecursionError
    match value:
        case list():
            return "; ".join(filter(None, (_spelled(item, depth + 1) for item in value)))
        case dict():
            return ", ".join(f"{name}: {_spelled(item, depth + 1)}" for name, item in value.items())
    return "" if value is None else str(value).strip()


def _words(text: str) -> str:
    """Split a name into words, so that `Project-X`, `project_x` and `project x` are one name."""
    return " ".join(re.sub("[-_]", " ", text.casefold()).split())


def _whole_words(name: str) -> re.Pattern[str]:
    """Match a name only as whole words.

    `api` is not in `capital`. Chinese has no spaces, so only Latin letters and digits extend a word.
    """
    words = _words(name)
    before = "(?<![a-z0-9])" if words[0].isascii() else ""
    after = "(?![a-z0-9])" if words[-1].isascii() else ""
    return re.compile(before + re.escape(words) + after)


def _unreadable(path: Path, problem: str) -> KeeperError:
    return KeeperError(
        f"The workflow ledger file {path} {problem}.",
        "Repair it, or move it out of the folder.",
        code="ledger",
    )
