"""What outlives a generation. It is kept beside each archive, and stands for the older ones once they are pruned."""

from collections.abc import Collection, Sequence
from contextlib import suppress

import msgspec

from keeper_core.base.errors import KeeperError
from keeper_core.base.files import write_file
from keeper_core.note.body import chosen
from keeper_core.note.conversation import Conversation, Said
from keeper_core.note.folding import fold
from keeper_core.state.archive import Archive

EARLIER = "earlier.json"
_KEPT_CHARS = 60_000


def conversation_through(
    archives: Sequence[Archive], forgotten: Collection[str], *, save: bool
) -> Conversation:
    """The most telling words of these generations, which come newest first."""
    conversation, unread = Conversation(), []
    for archive in archives:
        if saved := _saved(archive):
            conversation = saved
            break
        unread.append(archive)
    for archive in reversed(unread):
        try:
            # One damaged line must not stop every later rollover.
            rows = archive.messages(on_damage=lambda number: None)
            conversation = fold(rows, archive.manifest.generation, conversation, forgotten=forgotten)
        except FileNotFoundError:  # old archives are the user's to delete
            continue
        except OSError as error:
            raise KeeperError.from_disk(error) from None
        excerpts = chosen(conversation, archive.manifest.generation + 1, _KEPT_CHARS)
        conversation.said, conversation.brief = [excerpts[index] for index in sorted(excerpts)], None
        if save:
            with suppress(OSError):  # it can be worked out again
                write_file(archive.folder / EARLIER, msgspec.json.encode(conversation))
    return conversation


def remove_from(archive: Archive, ids: Collection[str]) -> None:
    """Take these messages out of what is kept beside an archive."""
    if saved := _saved(archive):
        saved.said = [said for said in saved.said if not any(name in ids for name in said.ids)]
        write_file(archive.folder / EARLIER, msgspec.json.encode(saved))


def _saved(archive: Archive) -> Conversation | None:
    with suppress(OSError, ValueError):
        return msgspec.json.decode((archive.folder / EARLIER).read_bytes(), type=Conversation)
    return None


def kept_beside(archive: Archive) -> list[Said]:
    """The words that are kept beside an archive."""
    return saved.said if (saved := _saved(archive)) else []
