"""Fitting the parts beside the conversation into their room."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from keeper_core.note.quotes import Heading, clipped, quotation, shortened

_LEAST = 160  # cut shorter than this, an entry is not worth its room
_OMISSION = "\n[… {count:,} more cut for room …]"


class Item(NamedTuple):
    """A quotation if it has a `label`, and else a line of a list. Both are already harmless."""

    text: str
    label: str = ""

    def render(self, room: int) -> str:
        if self.label:
            return quotation(self.label, shortened(self.text, room - len(quotation(self.label, ""))))
        return "\n- " + clipped(self.text, room - 3)


@dataclass(frozen=True)
class Section:
    heading: Heading
    share: float  # of the room after the header, which it gets if it needs it
    lead: str
    entries: Sequence[Item]  # the most important first

    def fitted(self, room: float) -> str:
        """Write it in `room` characters at most. Long items shrink, and the last go if that is not enough."""
        opening, entries = f"\n\n{self.heading.value}\n{self.lead}", list(self.entries)
        sizes = [len(entry.render(2**30)) for entry in entries]
        room = int(room) - len(opening)
        if sum(min(size, _LEAST) for size in sizes) > room:
            room -= len(_OMISSION)
            while entries and sum(min(size, _LEAST) for size in sizes[: len(entries)]) > room:
                entries.pop()
        shares = even_shares(sizes[: len(entries)], room)
        text = "".join(entry.render(share) for entry, share in zip(entries, shares, strict=True))
        left_out = len(self.entries) - len(entries)
        return text and opening + text + (_OMISSION.format(count=left_out) if left_out else "")


def even_shares(sizes: Sequence[int], room: int) -> list[int]:
    """Divide `room` evenly. What a small one does not need goes to the larger ones."""
    shares = [0] * len(sizes)
    for done, index in enumerate(sorted(range(len(sizes)), key=sizes.__getitem__)):
        shares[index] = min(sizes[index], max(0, room) // (len(sizes) - done))
        room -= shares[index]
    return shares
