"""Archives: whole transcripts as plain files that `grep` and `sha256sum -c` read without the keeper."""

from keeper_core.archive.archive import Archive, ancestors, current_generation, list_archives
from keeper_core.archive.manifest import Manifest, Outline
from keeper_core.archive.writing import write_archive

__all__ = [
    "Archive",
    "Manifest",
    "Outline",
    "ancestors",
    "current_generation",
    "list_archives",
    "write_archive",
]
