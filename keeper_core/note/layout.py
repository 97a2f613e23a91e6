"""Fitting parts into a budget. Passages shrink evenly, and the least important go only when that is not enough."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from keeper_core.base.text import plural
from keeper_core.note.quoting import QUOTE_END, QUOTE_START, Heading, clipped, shortened

_LEAST_SHOWN = 80


@dataclass(frozen=True)
class Passage:
    """A quotation if it has a `source`, else a line of a list. Both texts are already harmless."""

    text: str
    source: str = ""
    least: int = 240  # cut shorter than this, it is not worth its room
    most: int = 3_000
    place: int = 0  # passages are listed by importance, and shown by place
    weight: int = 1  # its claim on spare room
    noun: str = "other item"  # what it is counted as when left out; without one, it is not missed

    @cached_property
    def _frame(self) -> tuple[str, str]:
        return (f'\n{QUOTE_START} from="{self.source}">\n', f"\n{QUOTE_END}") if self.source else ("\n- ", "")

    def size(self, text_room: int) -> int:
        return len("".join(self._frame)) + min(len(self.text), text_room, self.most)

    def render(self, room: int) -> str:
        before, after = self._frame
        cut = shortened if self.source else clipped
        return before + cut(self.text, room - len(before) - len(after)) + after


@dataclass(frozen=True)
class Fitted:
    text: str = ""
    is_whole: dict[int, bool] = field(default_factory=dict)  # by the place of each passage that is shown


@dataclass(frozen=True)
class Part:
    heading: Heading
    share: float  # of the room after the header; it gets this much at least, if it needs it
    lead: str
    passages: Sequence[Passage]
    ceiling: float = 1  # and never more than this
    unlisted: Sequence[str] = ()  # the nouns of further passages, for which no note has room

    @property
    def _opening(self) -> str:
        return f"\n\n{self.heading.value}\n{self.lead}"

    @property
    def wanted(self) -> int:
        sizes = (passage.size(passage.most) for passage in self.passages if passage.noun)
        return len(self._opening) + sum(sizes) + len(self._omission(()))

    def fitted(self, room: int) -> Fitted:
        """At most `room` characters. The least important passages go first, and are counted."""
        kept = list(self.passages)
        room -= len(self._opening)
        if self.unlisted or sum(passage.size(passage.least) for passage in kept if passage.noun) > room:
            room -= len(self._omission(kept))
        kept = _leading(kept, room)
        omission = self._omission(self.passages[len(kept) :])
        if not kept:
            return Fitted(omission and f"\n\n{self.heading.value}\n[… cut for room …]")
        shown = sorted(zip(kept, _spread(kept, room), strict=True), key=lambda pair: pair[0].place)
        return Fitted(
            self._opening + "".join(passage.render(granted) for passage, granted in shown) + omission,
            {passage.place: granted >= passage.size(0) + len(passage.text) for passage, granted in shown},
        )

    def _omission(self, left_out: Sequence[Passage]) -> str:
        nouns = Counter([*(passage.noun for passage in left_out if passage.noun), *self.unlisted])
        counts = ", ".join(plural(count, noun) for noun, count in nouns.items())
        return counts and f"\n[… cut for room: {counts} …]"


def fit(parts: Sequence[Part], room: int) -> dict[Heading, Fitted]:
    """Parts in order of priority. Each gets its share, and the remainder goes to the earliest that wants it."""
    parts = [part for part in parts if part.passages]
    wants = [min(part.wanted, int(part.ceiling * room)) for part in parts]
    grants = [min(want, int(part.share * room)) for part, want in zip(parts, wants, strict=True)]
    spare, fitted = room - sum(grants), {}
    for part, want, grant in zip(parts, wants, grants, strict=True):
        fitted[part.heading] = part.fitted(min(want, grant + spare))
        spare += grant - len(fitted[part.heading].text)
    return fitted


def _leading(passages: list[Passage], room: int) -> list[Passage]:
    """As many as fit. The first is kept even below its least, if anything of it can be shown."""
    for count, passage in enumerate(passages):
        if (size := passage.size(passage.least)) > room:
            text_room = room - passage.size(0)
            squeezed = replace(passage, least=text_room, most=text_room)
            return passages[:count] or ([squeezed] if text_room >= _LEAST_SHOWN else [])
        room -= size
    return passages


def _spread(passages: Sequence[Passage], room: int) -> list[int]:
    """Each gets its least, and the rest by weight. What a short one does not need goes to the longer ones."""
    grants = [passage.size(passage.least) for passage in passages]
    needs = [passage.size(passage.most) - grant for passage, grant in zip(passages, grants, strict=True)]
    spare, weights = room - sum(grants), sum(passage.weight for passage in passages)
    for index in sorted(range(len(passages)), key=lambda index: needs[index] / passages[index].weight):
        extra = min(needs[index], spare * passages[index].weight // weights)
        grants[index] += extra
        spare, weights = spare - extra, weights - passages[index].weight
    return grants
