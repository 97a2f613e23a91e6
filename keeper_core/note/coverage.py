"""What a note that was handed over has kept, worked out from its text and its archive."""

from collections.abc import Collection, Iterable

from keeper_core.note.conversation import Quote
from keeper_core.note.extraction import fold
from keeper_core.note.model import Note, Shown
from keeper_core.note.quotes import QUOTATION
from keeper_core.note.thread import label_of
from keeper_core.transcript.messages import Message


def note_as_sent(
    note: str, rows: Iterable[Message], generation: int, forgotten: Collection[str], *, has_tail: bool
) -> Note:
    """Rebuild a note, with how it shows each message of the generation that it ended.

    A compaction's tail stayed in the context. It is taken to begin after the last message that is quoted.
    """
    labels = set(QUOTATION.findall(note))

    def shown(said: Quote) -> Shown:
        if label_of(said) not in labels:
            return Shown.LEFT_OUT
        return Shown.WHOLE if said.text in note else Shown.SHORTENED

    messages = [(said, shown(said)) for said in fold(rows, generation, forgotten=forgotten).said]
    while has_tail and messages and messages[-1][1] is Shown.LEFT_OUT:
        messages.pop()
    return Note(note, masked=0, memory_provider="none", memory_hits=0, messages=tuple(messages))
