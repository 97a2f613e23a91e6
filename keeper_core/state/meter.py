"""Every request that a session is known to have made. It outlasts the archives and generations that held them.

The file only grows, a line at a time, and a line that is there twice counts once: so keepers need no lock.
"""

import asyncio
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from keeper_core.base.errors import KeeperError
from keeper_core.base.files import make_folder, sync, sync_folder
from keeper_core.gateway.client import Gateway
from keeper_core.gateway.messages import Message
from keeper_core.gateway.requests import Request, each_once, read_last_requests, read_requests, requests_in
from keeper_core.gateway.sessions import Session
from keeper_core.state.archive import FOLDERS, MANIFEST, Archive
from keeper_core.state.manifest import Manifest
from keeper_core.state.store import Store, load_readable

METERS = "requests"  # apart from the sessions' folders, which a monitor scans every second


class _Row(msgspec.Struct, frozen=True, array_like=True):
    pass


class _Owner(_Row, frozen=True, tag="session"):
    key: str


class _Look(_Row, frozen=True, tag="look"):
    """The session's row when its transcript was last read."""

    session_id: str
    updated_at: float
    tokens: int | None
    newest_id: str = ""


class Counted(_Row, frozen=True, tag="archive"):
    folder: str
    changed_ns: int
    sha256: str
    kind: str
    marker: str


class Choice(_Row, frozen=True, tag="economy"):
    """The threshold that economy took, and how long the history then was."""

    rollover_tokens: int | None
    generations: int
    requests: int


Row = Request | _Owner | _Look | Counted | Choice
_DECODER: msgspec.json.Decoder[Row] = msgspec.json.Decoder(Row)


class Meter:
    """What is added stays in memory until `save`. `faults` name what could not be counted."""

    def __init__(self, folder: Path, key: str) -> None:
        self.folder, self.key = folder, key
        self.path = folder.parent / METERS / f"{folder.name}.jsonl"
        self.archives: dict[str, Counted] = {}
        self.choice: Choice | None = None
        self.faults: list[str] = []
        self._by_id: dict[str, Request] = {}
        self._look: _Look | None = None
        self._unsaved: list[Row] = []

    @classmethod
    def open(cls, store: Store, key: str) -> "Meter":
        meter = cls(store.folder(key), key)
        meter._take(_rows_in(meter.path))
        return meter

    @property
    def requests(self) -> list[Request]:
        """Oldest first."""
        return each_once(self._by_id.values())

    @property
    def resumed(self) -> set[str]:
        """The markers of notes that followed no rollover, but a reset by OpenClaw."""
        return {one.marker for one in self.archives.values() if one.kind == "reset" and one.marker}

    def add(self, *rows: Row) -> None:
        new = [row for row in rows if not (isinstance(row, Request) and row.id in self._by_id)]
        self._unsaved += new
        self._take(new)

    def count_archives(self) -> None:
        """Reads those that are new, or have changed."""
        for path, changed_ns in self._uncounted():
            try:
                archive = Archive.open(path.parent)
            except FileNotFoundError:  # a newer checkpoint has just replaced it
                continue
            except KeeperError as error:
                self.faults.append(f"An archive is not counted: {error}")
                continue
            made, earlier, faults = archive.manifest, self.archives.get(path.parent.name), len(self.faults)
            if not (earlier and earlier.sha256 == made.sha256):
                self.add(*requests_in(self._readable(archive)))
            if len(self.faults) == faults:
                self.add(Counted(path.parent.name, changed_ns, made.sha256, made.kind, made.marker))

    async def catch_up(self, gateway: Gateway, session: Session | None) -> None:
        """Count the archives, and the live generation if its row has moved. None is a session that is gone."""
        if self._uncounted():
            await asyncio.to_thread(self.count_archives)
        if session is None:
            return
        last, now = self._look, _Look(session.session_id, session.updated_at, session.tokens)
        if last and msgspec.structs.replace(last, newest_id="") == now and not session.running:
            return
        requests = await read_requests(gateway, session, self._by_id)
        if last and last.newest_id and all(one.id != last.newest_id for one in requests):
            # That generation has ended, and may have gone on after the last look.
            ended = Session(self.key, last.session_id)
            self.add(*await read_last_requests(gateway, ended, last.newest_id, self._by_id))
        now = msgspec.structs.replace(now, newest_id=requests[-1].id if requests else "")
        self.add(*requests, *([] if now == last else [now]))

    def save(self) -> None:
        if not self._unsaved:
            return
        make_folder(self.path.parent)
        with os.fdopen(os.open(self.path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600), "ab") as file:
            size = file.tell()
            is_torn = size and os.pread(file.fileno(), 1, size - 1) != b"\n"
            rows = self._unsaved if size else [_Owner(self.key), *self._unsaved]
            file.write(b"\n" * bool(is_torn) + msgspec.json.Encoder().encode_lines(rows))
            file.flush()
            sync(file.fileno())
        if not size:
            sync_folder(self.path.parent)
        self._unsaved = []

    def _take(self, rows: Iterable[Row | None]) -> None:
        for row in rows:
            if isinstance(row, Request):
                self._by_id.setdefault(row.id, row)
            elif isinstance(row, _Look):
                self._look = row
            elif isinstance(row, Counted):
                self.archives[row.folder] = row
            elif isinstance(row, Choice):
                self.choice = row
            elif row is None:
                self.faults.append(f"A line of {self.path} is damaged, so one request may not be counted.")

    def _uncounted(self) -> list[tuple[Path, int]]:
        names = os.listdir(self.folder) if os.path.isdir(self.folder) else []  # noqa: PTH208 - glob is slow
        found = []
        for name in sorted(name for name in names if name[0].isdigit()):
            with suppress(FileNotFoundError, NotADirectoryError):
                changed_ns = (path := self.folder / name / MANIFEST).stat().st_mtime_ns
                if name not in self.archives or self.archives[name].changed_ns != changed_ns:
                    found.append((path, changed_ns))
        return found

    def _readable(self, archive: Archive) -> Iterator[Message]:
        try:
            with archive.transcript.open("rb") as file:
                for number, line in enumerate(file, 1):
                    try:
                        yield Message(dict(Message.from_line(line).raw))
                    except (ValueError, TypeError):
                        self.faults.append(
                            f"Line {number} of {archive.transcript} is damaged, and not counted."
                        )
        except OSError as error:
            self.faults.append(f"{archive.transcript} is not counted: {error.strerror}.")


def other_keys(store: Store, listed: Iterable[str]) -> set[str]:
    """The sessions that have a meter or an archive, apart from those `listed`."""
    skipped = {store.folder(key).name for key in listed}
    meters = (path for path in (store.root / METERS).glob("*.jsonl") if path.stem not in skipped)
    manifests = [
        path for path in store.files(f"{FOLDERS}/{MANIFEST}") if path.parent.parent.name not in skipped
    ]
    keys = {row.key for path in meters for row in _rows_in(path) if isinstance(row, _Owner)}
    return keys | {manifest.key for _, manifest in load_readable(manifests, Manifest)}


def _rows_in(path: Path) -> Iterable[Row | None]:
    """None stands for a damaged line."""
    try:
        content = path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return []
    try:
        return _DECODER.decode_lines(content)
    except ValueError:
        return [_row(line) for line in content.splitlines() if line.strip()]


def _row(line: bytes) -> Row | None:
    try:
        return _DECODER.decode(line)
    except ValueError:
        return None
