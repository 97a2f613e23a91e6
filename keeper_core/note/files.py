"""The files that a conversation changed or named, and what has become of them."""

import hashlib
import os
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from keeper_core.base.masking import mask
from keeper_core.base.text import file_size

MAX_CHANGED, MAX_NAMED = 30, 15
MAX_HASHED_BYTES = 32 * 2**20
_MAX_PATH = 400
_SEARCHED_MESSAGES, _SEARCHED_CHARS = 100, 10_000
# Without a folder before it, only a well-known ending tells a file from `example.com` or `os.path`.
_ENDINGS = (
    "md|txt|rst|pdf|docx|xlsx|pptx|csv|tsv|jsonl?|ya?ml|toml|ini|sql|py|ipynb|tsx?|rs|go|java|rb|sh|html|css"
)
_PATH = re.compile(
    r"(?<![\w./:@~\\-])"
    rf"(?:(?:~|\.\.?)?/(?:[\w.@-]+/)+[\w.-]+\.[a-z]\w{{0,7}}|(?:~/|[\w.-]+/)+[\w.-]+\.[a-z]\w{{0,7}}|[\w.-]+\.(?:{_ENDINGS}))"
    r"(?![\w/(])",
    re.A,
)
_QUOTED_PATH = re.compile(rf"`([^\s`:=*]{{1,200}}\.(?:{_ENDINGS}))`")
_DOTTED = re.compile(r"\.[a-z]")
_WEB_ADDRESS = re.compile(r"[\w.-]+\.(?:com|org|net|io|dev|ai|cn)/")


@dataclass(frozen=True)
class FileMention:
    path: str  # as the conversation spelled it
    verb: str
    place: int

    @property
    def is_changed(self) -> bool:
        return self.verb not in ("read", "named")


@dataclass
class FileLog:
    """Changes are kept apart, so that no amount of reading pushes one out."""

    changed: dict[str, FileMention] = field(default_factory=dict)
    read: dict[str, FileMention] = field(default_factory=dict)
    heard: deque[tuple[str, int]] = field(default_factory=lambda: deque(maxlen=_SEARCHED_MESSAGES))

    def touch(self, path: str, verb: str, place: int) -> None:
        if len(path) > _MAX_PATH:
            return
        file = FileMention(path, verb, place)
        files, limit = (self.changed, MAX_CHANGED) if file.is_changed else (self.read, MAX_NAMED)
        files.pop(path, None)
        files[path] = file
        if len(files) > 20 * limit:
            del files[next(iter(files))]

    def hear(self, text: str, place: int) -> None:
        """Searching is slow, so it waits until the newest messages are known."""
        self.heard.append((text[:_SEARCHED_CHARS], place))

    def after(self, earlier: "FileLog") -> "FileLog":
        heard = deque([*earlier.heard, *self.heard], _SEARCHED_MESSAGES)
        return FileLog(earlier.changed | self.changed, earlier.read | self.read, heard)

    def distinct(self, workspace: Path | None) -> list[FileMention]:
        """Changed files, then read ones and named ones, each newest first and each file once."""
        named = [FileMention(path, "named", place) for text, place in self.heard for path in _paths_in(text)]
        files: dict[str, FileMention] = {}
        endings: set[str] = set()  # `api.py` in a sentence means the `src/api.py` that a tool touched
        for group in (self.changed.values(), self.read.values(), named):
            for file in sorted(group, key=lambda file: -file.place):
                whole = os.path.normpath((workspace or Path()) / file.path)
                if not (file.verb == "named" and file.path in endings):
                    files.setdefault(whole, file)
                    endings.update(whole[slash.end() :] for slash in re.finditer("/", whole))
        return sorted(files.values(), key=lambda file: (not file.is_changed, -file.place))


def state_of(file: FileMention, workspace: Path, home: Path) -> str:
    """Whether it exists, and its hash. Anyone in a chat can name a path, so those outside are left alone."""
    path = home / file.path[2:] if file.path.startswith("~/") else workspace / file.path
    try:
        if file.verb == "named" and not path.resolve().is_relative_to(workspace.resolve()):
            return ""
        if not path.exists():
            if file.verb == "deleted":
                return ""
            return "not found in the workspace" if file.verb == "named" else "no longer exists"
        if not path.is_file():
            return "exists"
        if (size := path.stat().st_size) > MAX_HASHED_BYTES:
            return f"exists, {file_size(size)}, too large to hash"
        with path.open("rb") as content:
            return f"exists, sha256 {hashlib.sha256(content.read(size)).hexdigest()}"
    except (OSError, ValueError, RuntimeError):  # closed to the keeper, an impossible name, a loop of links
        return "could not be checked"


def _paths_in(text: str) -> Iterator[str]:
    if not _DOTTED.search(text):  # most messages name no file, and masking is slow
        return
    for word in mask(text)[0].split():
        if "." in word[:-1] and len(word) <= _MAX_PATH and "://" not in word:
            paths = _QUOTED_PATH.findall(word) or _PATH.findall(word)
            yield from (path for path in paths if not _WEB_ADDRESS.match(path))
