"""Messages taken apart into the pieces that a note chooses among, each with those that it makes no sense without."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from keeper_core.note import cues
from keeper_core.note.conversation import Kind, Quote
from keeper_core.note.quotes import cut_after, cut_before
from keeper_core.note.terms import terms_in

_WHOLE_REQUEST, _HEAD, _TAIL = 500, 280, 140  # a longer request always shows how it begins and ends
_LONGEST_PIECE, _PASTED_CHARS = 500, 300
_SENTENCE = re.compile(
    rf"```[^`]{{0,{_LONGEST_PIECE}}}```"
    rf"|\S[^\n]{{0,{_LONGEST_PIECE}}}?(?:(?<!\b\d)(?<!\b[A-Z][a-z])(?<!\b[a-z])[.!?](?= [^a-z])|[。！？]|(?=\n)|\Z)"
    rf"|\S[^\n]{{0,{_LONGEST_PIECE}}}(?= )|\S{{1,{_LONGEST_PIECE}}}"
)
_ITEM = re.compile(r"[-*•|✅❌]|\d+[.)] |```")
_POINTS_BACK = re.compile(
    r"(?:It|Its|This|That|These|Those|They|He|She|Both|So|But|Which|Instead|Otherwise)\b|[它这那但]"
)


@dataclass(eq=False, slots=True)
class Piece:
    """The characters from `start` to `end` of the message at `index`."""

    index: int
    said: Quote
    start: int
    end: int
    terms: frozenset[str]
    needs: list["Piece"] = field(default_factory=list)
    prior: float = 0  # kept here by the choice, which asks for it often

    @property
    def text(self) -> str:
        return self.said.text[self.start : self.end]


def pieces_of(conversation: Sequence[Quote]) -> list[list[Piece]]:
    """The pieces of each message. All that the agent says or does needs the request that it was for."""
    pieces = [
        _request(index, said) if _is_anothers(said) else _answer(index, said)
        for index, said in enumerate(conversation)
    ]
    request: list[Piece] = []
    for own in filter(None, pieces):
        said = own[0].said
        if said.kind is Kind.REQUEST:
            _frame(own[0], request[0] if request else None)
            request = own
        elif said.kind is not Kind.OTHER and request and request[0].said.generation == said.generation:
            for piece in own:
                piece.needs.append(request[0])
    return pieces


def _is_anothers(said: Quote) -> bool:
    return said.kind is Kind.REQUEST or said.speaker.startswith("another session")


def _frame(request: Piece, previous: Piece | None) -> None:
    """Tie what may be pasted to the requests on either side of it, as those say what it is."""
    if previous is None:
        return
    for paste, beside in ((request, previous), (previous, request)):
        text, frame = paste.said.text, beside.said.text
        looks_pasted = cues.FORWARDED.search(text) or (len(text) > _PASTED_CHARS and "\n" in text)
        if len(frame) <= _WHOLE_REQUEST and (
            cues.INTRODUCES.search(frame) or (looks_pasted and len(frame) < len(text))
        ):
            paste.needs.append(beside)


def _request(index: int, said: Quote) -> list[Piece]:
    """A short one is never cut. No sentence of a long one stands without its start and end, which frame it."""
    text = said.text
    if len(text) <= _WHOLE_REQUEST or (said.is_cut and len(text) <= 3 * _WHOLE_REQUEST):
        return [_piece(index, said, 0, len(text))]
    head = _piece(index, said, 0, cut_before(text, _HEAD))
    tail = _piece(index, said, cut_after(text, len(text) - _TAIL), len(text))
    head.needs.append(tail)
    others = [*_sentences(index, said, head.end, tail.start), tail]
    for piece in others:
        piece.needs.append(head)
    return [head, *others]


def _answer(index: int, said: Quote) -> list[Piece]:
    """An item needs the line that introduces its list, and a sentence that points back the one before it."""
    if said.kind is Kind.STEP:
        return [_piece(index, said, 0, len(said.text))]
    pieces = list(_sentences(index, said, 0, len(said.text)))
    heading: Piece | None = None
    for previous, piece in zip([None, *pieces], pieces, strict=False):
        text = piece.text
        if previous and _POINTS_BACK.match(text):
            piece.needs.append(previous)
        if heading and _ITEM.match(text):
            piece.needs.append(heading)
        opens_table = text[0] == "|" and not (previous and previous.text[0] == "|")
        if opens_table or (len(text) < 120 and (text.rstrip("*").endswith(":") or text[0] == "#")):
            heading = None if cues.ANNOUNCEMENT.match(text) else piece
        elif not _ITEM.match(text) and said.text[piece.start - 2 : piece.start] == "\n\n":
            heading = None
    return pieces


def _sentences(index: int, said: Quote, start: int, end: int) -> Iterator[Piece]:
    return (_piece(index, said, *found.span()) for found in _SENTENCE.finditer(said.text, start, end))


def _piece(index: int, said: Quote, start: int, end: int) -> Piece:
    return Piece(index, said, start, end, terms_in(said.text[start:end]))
