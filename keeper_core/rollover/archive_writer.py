"""Stream a whole transcript to disk, or leave nothing."""

import asyncio
import os
import shutil
import tempfile
from collections.abc import Callable
from datetime import datetime, timezone
from pathlib import Path

from keeper_core.base.errors import KeeperError
from keeper_core.base.files import make_folder, sync_folder
from keeper_core.gateway.history import Transcript, transcript_file
from keeper_core.state.archive import (
    GATEWAY_COPY,
    PARTIAL,
    TRANSCRIPT,
    Archive,
    bytes_before,
    chunks_of,
    current_generation,
    discard,
    own_archives,
    write_verified,
)
from keeper_core.state.manifest import Manifest, Outline
from keeper_core.state.store import Store


async def write_archive(
    store: Store,
    transcript: Transcript,
    *,
    now: float,
    accept_incomplete: bool = False,
    keep: str | None = None,
    owner_id: str = "",
    on_progress: Callable[[int, int], None] = lambda read, total: None,
) -> Archive:
    """Save a checkpoint; the caller holds the session's lock. Its folder appears only once it is whole.

    It replaces the checkpoints that it continues, except the folder named `keep`.
    """
    session = transcript.session
    home = store.folder(session.key)
    make_folder(home)
    for left_by_a_crash in home.glob(f"{PARTIAL}*"):
        shutil.rmtree(left_by_a_crash, ignore_errors=True)
    earlier = own_archives(store, session.key)
    checkpoints = {
        archive.manifest.outline.newest_id: archive
        for archive in earlier
        if archive.manifest.kind == "checkpoint"
    }
    superseded: list[Archive] = []
    outline = Outline()
    partial = Path(tempfile.mkdtemp(prefix=PARTIAL, dir=home))
    try:
        # Pages come newest first, so they are spooled and then copied out in reverse.
        with tempfile.TemporaryFile(dir=partial) as spool:
            extents = []
            async for page in transcript.pages():
                outline.add_older(page)
                superseded += [checkpoints.pop(message.id) for message in page if message.id in checkpoints]
                start = spool.tell()
                spool.writelines(message.to_line() for message in page)
                extents.append((spool.tell() - start, start))
                on_progress(transcript.total - outline.oldest_seq + 1, transcript.total)
            spool.flush()
            check_complete(outline, transcript, accept_incomplete=accept_incomplete)
            in_order = (os.pread(spool.fileno(), *extent) for extent in reversed(extents))
            sha256 = await asyncio.to_thread(write_verified, partial / TRANSCRIPT, in_order)
        other_files = {}
        if original := transcript_file(transcript.gateway, session):
            copy = partial / GATEWAY_COPY
            other_files[GATEWAY_COPY] = await asyncio.to_thread(write_verified, copy, chunks_of(original))
        manifest = Manifest(
            key=session.key,
            kind="checkpoint",
            generation=current_generation(earlier),
            created_at=now,
            gateway_version=transcript.gateway.hello.version,
            session_id=session.session_id,
            tokens=session.tokens or outline.newest_prompt or None,  # an undo leaves the row without a count
            size=(partial / TRANSCRIPT).stat().st_size,
            sha256=sha256,
            outline=outline,
            other_files=other_files,
            owner_id=owner_id,
            gateway_bytes=bytes_before(earlier) + (partial / TRANSCRIPT).stat().st_size,
        )
        Archive(partial, manifest).saved(manifest)
        folder = partial.rename(_unused_folder(home, manifest))
        sync_folder(home)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    # A checkpoint that this one does not continue is all that is left of a generation reset from outside.
    for checkpoint in superseded:
        if checkpoint.manifest.outline.first_id == outline.first_id and checkpoint.folder.name != keep:
            discard(checkpoint)
    return Archive(folder, manifest)


def check_complete(outline: Outline, transcript: Transcript, *, accept_incomplete: bool) -> None:
    outline.close(transcript.missing)
    outline.without_tools = transcript.without_tools
    if outline.faults and not accept_incomplete:
        raise KeeperError(
            f"The archive would be incomplete: {'; '.join(outline.faults)}.",
            "To go on without them, set accept_incomplete_archive = true for this session in the config.",
            code="incomplete",
        )


def _unused_folder(home: Path, manifest: Manifest) -> Path:
    stamp = datetime.fromtimestamp(manifest.created_at, timezone.utc).strftime("%Y%m%dT%H%M%SZ")
    folder = home / f"{manifest.generation:04}-{stamp}"
    while folder.exists():
        folder = folder.with_name(f"{folder.name}b")
    return folder
