"""One archived generation on disk, and the ways to find, read and check it."""

import hashlib
import shutil
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path

from keeper_core.base.errors import KeeperError
from keeper_core.base.files import replacing, write_file
from keeper_core.state.manifest import Kind, Manifest
from keeper_core.state.store import Store, load_readable, load_record, save_record
from keeper_core.transcript.lines import OnDamage
from keeper_core.transcript.messages import Message, messages_in

TRANSCRIPT, NOTE, MANIFEST, SUMS = "transcript.jsonl", "note.md", "manifest.json", "SHA256SUMS"
GATEWAY_COPY, LATE = "gateway-transcript.jsonl", "late.jsonl"

_TAIL_BYTES = 2**20
FOLDERS = "[0-9]*"
PARTIAL = ".partial-"  # begins the name of a folder that is being written or deleted


@dataclass(frozen=True)
class Archive:
    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, folder: Path) -> "Archive":
        return cls(folder, load_record(folder / MANIFEST, Manifest))

    @property
    def transcript(self) -> Path:
        return self.folder / TRANSCRIPT

    @property
    def sha256(self) -> str:
        return self.manifest.sha256

    def messages(self, on_damage: OnDamage | None = None) -> Iterator[Message]:
        """Its rows, oldest first. A damaged line is an error, unless `on_damage` is there to be told."""
        with self.transcript.open("rb", buffering=2**18) as file:
            for message in messages_in(file, on_damage or self._refuse):
                yield message.vouched_for(self.manifest.owner_id)

    def last_messages(self) -> list[Message]:
        """Its newest rows, without reading the rest."""
        with self.transcript.open("rb") as file:
            file.seek(max(0, self.manifest.size - _TAIL_BYTES))
            rows = messages_in(file, on_damage=lambda number: None)  # the first line may be half of one
            return [row.vouched_for(self.manifest.owner_id) for row in rows]

    def _refuse(self, number: int) -> None:
        raise KeeperError(
            f"Line {number} of {self.transcript} is damaged.",
            "Restore the file from a backup; grep still reads the other lines.",
            code="damaged",
        )

    def note(self) -> str | None:
        path = self.folder / NOTE
        return path.read_bytes().decode(errors="replace") if path.exists() else None

    def search(self, text: str) -> Iterator[Message]:
        """Messages that hold `text` in their words, thinking or tool calls, in any letter case."""
        wanted = text.casefold()
        return (
            message
            for message in self.messages()
            if any(wanted in said.casefold() for said in message.strings())
        )

    def verify(self) -> list[str]:
        """Reads every file back. Empty when all is as it was written."""
        faults = []
        for name, expected in self._hashes().items():
            if not (self.folder / name).exists():
                faults.append(f"{name} is missing")
            elif sha256_of(self.folder / name) != expected:
                faults.append(f"{name} does not match its SHA-256")
        if not (self.folder / SUMS).exists() or (self.folder / SUMS).read_bytes() != self._sums():
            faults.append(f"{SUMS} does not match {MANIFEST}")
        return faults

    def marked(self, kind: Kind, leads_to: str = "") -> "Archive":
        return self.saved(replace(self.manifest, kind=kind, leads_to=leads_to))

    def with_note(self, text: str, marker: str) -> "Archive":
        write_file(self.folder / NOTE, text.encode())
        hashes = self.manifest.other_files | {NOTE: hashlib.sha256(text.encode()).hexdigest()}
        return self.saved(replace(self.manifest, other_files=hashes, marker=marker))

    def with_late(self, late: Iterable[Message]) -> "Archive":
        """Append messages that came after it was written. Repeating this after a crash adds nothing twice.

        A damaged transcript is left as it is, so that `verify` still says so, and they go in a file beside it.
        """
        made = self.manifest
        if sha256_of(self.transcript, made.size) != made.sha256:
            hashes = {LATE: write_verified(self.folder / LATE, map(Message.to_line, late))}
            return self.saved(replace(made, other_files=made.other_files | hashes))
        known = {message.id for message in islice(self.messages(), made.outline.messages)}
        outline = replace(made.outline, truncated=made.outline.truncated[:])

        def added() -> Iterator[bytes]:
            for message in late:
                outline.add_newer(message, is_new=message.id not in known)
                if message.id not in known:
                    yield message.to_line()

        sha256 = write_verified(self.transcript, chain(chunks_of(self.transcript, made.size), added()))
        return self.saved(replace(made, sha256=sha256, size=self.transcript.stat().st_size, outline=outline))

    def saved(self, manifest: Manifest) -> "Archive":
        archive = Archive(self.folder, manifest)
        write_file(self.folder / SUMS, archive._sums())
        save_record(self.folder / MANIFEST, manifest)
        return archive

    def _hashes(self) -> dict[str, str]:
        return {TRANSCRIPT: self.sha256, **self.manifest.other_files}

    def _sums(self) -> bytes:
        return "".join(f"{sha256}  {name}\n" for name, sha256 in self._hashes().items()).encode()


def own_archives(store: Store, key: str | None = None) -> list[Archive]:
    """List this Gateway's archives.

    Of one session or of all, by generation: the clock may have been wrong. Only these may be quoted.
    """
    found = load_readable(store.files(f"{FOLDERS}/{MANIFEST}", key), Manifest)
    archives = [Archive(path.parent, manifest) for path, manifest in found]
    return sorted(
        archives, key=lambda entry: (entry.manifest.generation, entry.manifest.created_at, entry.folder)
    )


def list_archives(store: Store, key: str | None = None) -> list[Archive]:
    """List one session's archives or all, oldest first, with those of which nobody knows whose they are."""
    archives = [archive for place in reversed(store.with_shared) for archive in own_archives(place, key)]
    return archives if key else sorted(archives, key=lambda archive: archive.manifest.created_at)


def require_readable(store: Store, key: str) -> None:
    """Raises, naming the file, if a listing would leave out one of this session's archives."""
    for path in store.files(f"{FOLDERS}/{MANIFEST}", key):
        load_record(path, Manifest)


def current_generation(archives: Iterable[Archive]) -> int:
    return 1 + max(
        (archive.manifest.generation for archive in archives if archive.manifest.kind != "checkpoint"),
        default=0,
    )


def last_rollover(archives: Iterable[Archive]) -> int:
    """The newest generation that a keeper has ended, or 0."""
    by_keeper = ("rollover", "undo", "abandoned")
    return max(
        (archive.manifest.generation for archive in archives if archive.manifest.kind in by_keeper), default=0
    )


def ancestors(archives: Iterable[Archive], *links: str) -> Iterator[Archive]:
    """The generations that led to the one with these links, newest first. See `Outline.links`."""
    ended = [archive for archive in archives if archive.manifest.kind not in ("checkpoint", "cleared")]
    by_link = {
        link: archive for archive in ended for link in (archive.manifest.marker, archive.manifest.leads_to)
    }
    while archive := next((by_link.pop(link) for link in links if link and link in by_link), None):
        yield archive
        links = archive.manifest.links


def bytes_before(archives: list[Archive]) -> int:
    """The size of all the generations that have ended, pruned ones too."""
    total = 0
    for made in (archive.manifest for archive in archives if archive.manifest.kind != "checkpoint"):
        total = made.gateway_bytes or total + made.size  # older formats lack the running total
    return total


def discard(archive: Archive) -> None:
    """Renamed first, so that a crash leaves no half of an archive in the listings."""
    shutil.rmtree(archive.folder.rename(archive.folder.with_name(f"{PARTIAL}{archive.folder.name}")))


def chunks_of(path: Path, size: int = sys.maxsize) -> Iterator[bytes]:
    """The file's first `size` bytes, a little at a time."""
    with path.open("rb") as file:
        yield from iter(lambda: file.read(min(2**20, size - file.tell())), b"")


def sha256_of(path: Path, size: int = sys.maxsize) -> str:
    digest = hashlib.sha256()
    for chunk in chunks_of(path, size):
        digest.update(chunk)
    return digest.hexdigest()


def write_verified(path: Path, chunks: Iterable[bytes]) -> str:
    """Write, sync and read back. Returns the SHA-256 that both the stream and the file have."""
    digest = hashlib.sha256()
    with replacing(path) as file:
        for chunk in chunks:
            digest.update(chunk)
            file.write(chunk)
    if sha256_of(path) != digest.hexdigest():
        raise KeeperError(f"{path} does not read back as it was written.", "Check the disk.", code="disk")
    return digest.hexdigest()
