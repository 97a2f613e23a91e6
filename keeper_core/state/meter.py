"""Every model call that a session is known to have made. It outlasts the archives and generations that held them.

The file only grows, a line at a time, and a line that is there twice counts once: so keepers need no lock.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from operator import attrgetter
from pathlib import Path

import msgspec

from keeper_core.base.errors import KeeperError
from keeper_core.base.files import make_folder, sync, sync_folder
from keeper_core.state.archive import FOLDERS, MANIFEST, Archive
from keeper_core.state.manifest import Manifest
from keeper_core.state.store import Store, load_readable
from keeper_core.transcript.calls import RULES, ModelCall, calls_among, each_once
from keeper_core.transcript.lines import OnDamage, read_lines
from keeper_core.transcript.messages import Message

METERS = "requests"  # apart from the sessions' folders, which a monitor scans every second


class _Entry(msgspec.Struct, frozen=True, array_like=True):
    pass


class _Owner(_Entry, frozen=True, tag="session"):
    key: str


class Look(_Entry, frozen=True, tag="look"):
    """The session's row when its transcript was last read."""

    session_id: str
    updated_at: float
    tokens: int | None
    newest_id: str = ""
    rules: int = 1


class About(_Entry, frozen=True, tag="about"):
    """What must still be known of a session once the Gateway has dropped it."""

    job: str = ""  # the name of the scheduled job that it belongs to
    parent: str = ""
    forked_at: float = 0  # its calls before this are copies of its parent's


class Reconciled(_Entry, frozen=True, tag="reconciled"):
    """The list of sessions when the Gateway's totals were last read."""

    sessions: int
    updated_at: float
    running: int = 0  # their totals were passed over, and must be read once they have ended


class Remainder(_Entry, frozen=True, tag="remainder"):
    """The calls that only the Gateway's totals for one transcript show. The newest entry for it counts."""

    session_id: str
    calls: tuple[ModelCall, ...]


class Counted(_Entry, frozen=True, tag="archive"):
    folder: str
    changed_ns: int
    sha256: str
    kind: str
    marker: str
    rules: int = 1
    session_id: str = ""


class Choice(_Entry, frozen=True, tag="economy"):
    """The threshold that economy took, and how long the history then was."""

    rollover_tokens: int | None
    generations: int
    calls: int


Entry = ModelCall | _Owner | Look | Counted | Choice | About | Remainder | Reconciled
_DECODER: msgspec.json.Decoder[Entry] = msgspec.json.Decoder(Entry)


class Meter:
    """What is added stays in memory until `save`. `faults` name what could not be counted."""

    def __init__(self, folder: Path, key: str) -> None:
        self.folder, self.key = folder, key
        self.path = folder.parent / METERS / f"{folder.name}.jsonl"
        self.archives: dict[str, Counted] = {}
        self.choice: Choice | None = None
        self.about = About()
        self.reconciled: Reconciled | None = None
        self.session_ids: set[str] = set()  # of every transcript that is known to be this session's
        self.remainders: dict[str, tuple[ModelCall, ...]] = {}
        self.faults: list[str] = []
        self.by_id: dict[str, ModelCall] = {}
        self._outdated: dict[str, ModelCall] = {}  # counted by older rules, and not again since
        self.look: Look | None = None
        self._unsaved: list[Entry] = []

    @classmethod
    def open(cls, store: Store, key: str) -> "Meter":
        meter = cls(store.folder(key), key)
        fault = f"A line of {meter.path} is damaged, so one model call may not be counted."
        meter._take(_rows_in(meter.path, lambda number: meter.faults.append(fault)))
        return meter

    @property
    def calls(self) -> list[ModelCall]:
        """All the model calls that it has paid for, oldest first."""
        calls = self.read_calls
        if unread := [call for remainder in self.remainders.values() for call in remainder]:
            calls = sorted([*calls, *unread], key=attrgetter("at"))
        # A fork's totals hold even its parent's cleared generations, so the remainders need this too.
        return [call for call in calls if call.at >= self.about.forked_at]

    @property
    def read_calls(self) -> list[ModelCall]:
        """The calls that its transcripts showed, oldest first, with those that a fork began with."""
        # Older rules took each of Codex's remarks for a call, without any usage.
        split = {call.model for call in self.by_id.values() if "#" in call.id} if self._outdated else ()
        kept = (call for call in self._outdated.values() if call.prompt or call.model not in split)
        return each_once([*kept, *self.by_id.values()])

    @property
    def resumed(self) -> set[str]:
        """The markers of notes that followed no rollover, but a reset by OpenClaw."""
        return {
            counted.marker for counted in self.archives.values() if counted.kind == "reset" and counted.marker
        }

    def add(self, *rows: Entry) -> None:
        new = [row for row in rows if not (isinstance(row, ModelCall) and row.id in self.by_id)]
        self._unsaved += new
        self._take(new)

    def count_archives(self) -> None:
        """Reads those that are new, or have changed."""
        for path, changed_ns in self.uncounted():
            try:
                archive = Archive.open(path.parent)
            except FileNotFoundError:  # a newer checkpoint has just replaced it
                continue
            except KeeperError as error:
                self.faults.append(f"An archive is not counted: {error}")
                continue
            made, earlier, faults = archive.manifest, self.archives.get(path.parent.name), len(self.faults)
            if not (earlier and (earlier.sha256, earlier.rules) == (made.sha256, RULES)):
                self.add(*calls_among(self._readable(archive)))
            if len(self.faults) == faults:
                self.add(
                    Counted(
                        path.parent.name,
                        changed_ns,
                        made.sha256,
                        made.kind,
                        made.marker,
                        RULES,
                        made.session_id,
                    )
                )

    def save(self) -> None:
        if not self._unsaved:
            return
        make_folder(self.path.parent)
        with os.fdopen(os.open(self.path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600), "ab") as file:
            size = file.tell()
            is_torn = size and os.pread(file.fileno(), 1, size - 1) != b"\n"
            rows = self._unsaved if size else [_Owner(self.key), *self._unsaved]
            lines = msgspec.json.Encoder().encode_lines(rows)
            file.write(b"\n" + lines if is_torn else lines)
            file.flush()
            sync(file.fileno())
        if not size:
            sync_folder(self.path.parent)
        self._unsaved = []

    def _take(self, rows: Iterable[Entry]) -> None:
        for row in rows:
            if isinstance(row, ModelCall):
                if row.rules >= RULES:
                    self.by_id.setdefault(row.id, row)
                    self._outdated.pop(row.id, None)
                elif row.id not in self.by_id:
                    self._outdated.setdefault(row.id, row)
            elif isinstance(row, Look):
                self.look = row
                self.session_ids.add(row.session_id)
            elif isinstance(row, Remainder):
                self.remainders[row.session_id] = row.calls
                self.session_ids.add(row.session_id)
            elif isinstance(row, Reconciled):
                self.reconciled = row
            elif isinstance(row, About):
                self.about = row
            elif isinstance(row, Counted):
                self.archives[row.folder] = row
                self.session_ids.add(row.session_id)
            elif isinstance(row, Choice):
                self.choice = row

    def uncounted(self) -> list[tuple[Path, int]]:
        names = os.listdir(self.folder) if os.path.isdir(self.folder) else []  # noqa: PTH208 - glob is slow
        found = []
        for name in sorted(name for name in names if name[0].isdigit()):
            with suppress(FileNotFoundError, NotADirectoryError):
                path = self.folder / name / MANIFEST
                changed_ns = path.stat().st_mtime_ns
                counted = self.archives.get(name)
                if not counted or (counted.changed_ns, counted.rules) != (changed_ns, RULES):
                    found.append((path, changed_ns))
        return found

    def _readable(self, archive: Archive) -> Iterator[Message]:
        try:
            yield from archive.messages(
                lambda number: self.faults.append(
                    f"Line {number} of {archive.transcript} is damaged, and not counted."
                )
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


def _rows_in(path: Path, on_damage: OnDamage = lambda number: None) -> list[Entry]:
    try:
        with path.open("rb") as file:
            return [row for _, row in read_lines(file, _DECODER.decode, on_damage)]
    except (FileNotFoundError, NotADirectoryError):
        return []
