"""Fitting parts into a budget. Parts share the note, and passages share a part, by the same rule."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from keeper_core.note.quoting import QUOTE_END, QUOTE_START, Heading, clipped, shortened

_OMISSION_ROOM = 40


@dataclass(frozen=True)
class Passage:
    """A quotation if it has a `source`, else a line of a list. Both texts are already harmless."""

    text: str
    source: str = ""
    least: int = 240  # cut shorter than this, it is not worth its room
    most: int = 3_000
    place: int = 0  # passages are listed by importance, and shown by place

    @property
    def _frame(self) -> tuple[str, str]:
        return (f'\n{QUOTE_START} from="{self.source}">\n', f"\n{QUOTE_END}") if self.source else ("\n- ", "")

    def size(self, text_room: int) -> int:
        return len("".join(self._frame)) + min(len(self.text), text_room)

    def render(self, room: int) -> str:
        before, after = self._frame
        cut = shortened if self.source else clipped
        return before + cut(self.text, room - len(before) - len(after)) + after


@dataclass(frozen=True)
class Part:
    heading: Heading
    share: float  # of the room after the header; it gets this much at least, if it needs it
    lead: str
    passages: Sequence[Passage]

    @property
    def _opening(self) -> str:
        return f"\n\n{self.heading.value}\n{self.lead}"

    @property
    def wanted(self) -> int:
        return len(self._opening) + sum(passage.size(passage.most) for passage in self.passages)

    def render(self, room: int) -> str:
        """At most `room` characters. The least important passages go first, and are counted."""
        room -= len(self._opening)
        kept = list(self.passages)
        if sum(passage.size(passage.least) for passage in kept) > room:
            room -= _OMISSION_ROOM
            kept = _leading(kept, room)
        if not kept:
            return f"\n\n{self.heading.value}{_omission(len(self.passages))}"
        # A quarter of the spare room is spread evenly, so that one long passage starves no other.
        bonus = (room - sum(passage.size(passage.least) for passage in kept)) // (4 * len(kept))
        rooms = allot(
            room, [(passage.size(passage.least) + bonus, passage.size(passage.most)) for passage in kept]
        )
        shown = sorted(zip(kept, rooms, strict=True), key=lambda pair: pair[0].place)
        body = "".join(passage.render(granted) for passage, granted in shown)
        return self._opening + body + _omission(len(self.passages) - len(kept))


def allot(room: int, claims: Sequence[tuple[int, int]]) -> list[int]:
    """Each (least, most) gets its least, and the remainder goes to the earliest claims."""
    grants = [min(claim) for claim in claims]
    spare = room - sum(grants)
    for index, (_, most) in enumerate(claims):
        extra = min(spare, most - grants[index])
        grants[index] += extra
        spare -= extra
    return grants


def fit(parts: Sequence[Part], room: int) -> str:
    """Parts in order of priority. What one leaves unused passes to the next."""
    parts = [part for part in parts if part.passages]
    grants = allot(room, [(int(part.share * room), part.wanted) for part in parts])
    text = ""
    for index, part in enumerate(parts):
        text += part.render(sum(grants[: index + 1]) - len(text))
    return text


def _leading(passages: list[Passage], room: int) -> list[Passage]:
    """As many as fit. The first is kept even below its least, if anything of it can be shown."""
    for count, passage in enumerate(passages):
        if passage.size(passage.least) > room:
            text_room = room - passage.size(0)
            squeezed = replace(passage, least=text_room, most=text_room)
            return passages[:count] or ([squeezed] if text_room >= 2 * _OMISSION_ROOM else [])
        room -= passage.size(passage.least)
    return passages


def _omission(count: int) -> str:
    return f"\n[… {count:,} more cut for room …]" if count else ""
