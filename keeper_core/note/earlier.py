"""What outlives a generation. It is kept beside each archive, and stands for the older ones once they are pruned."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from keeper_core.base.errors import KeeperError
from keeper_core.note.body import chosen
from keeper_core.note.conversation import Conversation, Kind, Quote, RequestFate
from keeper_core.note.extraction import fold
from keeper_core.note.quotes import harmless
from keeper_core.state.archive import Archive, ancestors
from keeper_core.state.store import load_record, save_record

EARLIER = "earlier.json"
_KEPT_CHARS = 60_000


def conversation_through(
    archives: Sequence[Archive], forgotten: Collection[str], *, save: bool
) -> Conversation:
    """The most telling words of these generations, which come newest first."""
    conversation, unread = Conversation(), []
    for archive in archives:
        try:
            saved = _saved(archive)
        except KeeperError:
            if _is_only_copy(archive, archives):
                raise
            saved = None
        if saved:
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
                keep_beside(archive, conversation)
    return conversation


def keep_beside(archive: Archive, conversation: Conversation) -> None:
    save_record(archive.folder / EARLIER, conversation)


def kept_beside(archive: Archive) -> list[Quote]:
    """The words that are kept beside an archive. A damaged file gives none."""
    with suppress(KeeperError):
        if saved := _saved(archive):
            return saved.said
    return []


def damage_beside(archive: Archive) -> list[str]:
    try:
        _saved(archive)
    except KeeperError as error:
        return [str(error)]
    return []


def remove_from(archives: Sequence[Archive], ids: Collection[str]) -> None:
    """Take these messages out of what is kept beside the archives. A damaged only copy is never written over."""
    only_copies = [archive for archive in archives if _is_only_copy(archive, archives)]
    can_rebuild = not any(map(damage_beside, only_copies))
    for archive in archives:
        if can_rebuild and archive not in only_copies:
            (archive.folder / EARLIER).unlink(missing_ok=True)
            continue
        saved = None if damage_beside(archive) else _saved(archive)
        if saved:
            saved.remove(ids)
            keep_beside(archive, saved)


def _is_only_copy(archive: Archive, archives: Sequence[Archive]) -> bool:
    """Whether the file beside it may be all that is left of earlier words, so that it cannot be worked out again."""
    before = next(ancestors(archives, *archive.manifest.links), None)
    return not archive.transcript.exists() or (archive.manifest.generation > 1 and before is None)


def _saved(archive: Archive) -> Conversation | None:
    path = archive.folder / EARLIER
    try:
        fields = load_record(path, dict, unstated_format=3)
        conversation = msgspec.convert(fields, Conversation)
        return conversation if "format" in fields else _from_format_3(conversation, fields)
    except FileNotFoundError:
        return None
    except (KeeperError, ValueError, KeyError) as error:
        if isinstance(error, KeeperError) and error.code != "damaged":
            raise
        raise KeeperError(
            f"{path} is damaged.",
            "Restore it from a backup. If you delete it instead, later notes lose what pruned archives said.",
            code="damaged",
        ) from None


def _from_format_3(conversation: Conversation, fields: dict[str, Any]) -> Conversation:
    """It kept only the last request's fate, masked less, and left the paths of images bare."""
    conversation.said = [replace(said, text=harmless(said.text)) for said in conversation.said]
    requests = [index for index, said in enumerate(conversation.said) if said.kind is Kind.REQUEST]
    for last in requests[-1:]:
        conversation.said[last] = replace(conversation.said[last], fate=RequestFate(fields["fate"]))
    return conversation
