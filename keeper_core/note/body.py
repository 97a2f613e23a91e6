"""The parts in their order, with the lasting words in whatever way the thread leaves them to be said."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from keeper_core.note.conversation import Conversation, Said
from keeper_core.note.lasting import STANDING, Lasting, Statement
from keeper_core.note.layout import Fitted, Part, Passage, fit
from keeper_core.note.model import Shown
from keeper_core.note.quoting import Heading
from keeper_core.note.thread import quotation

_LEAD = (
    "From earlier in this conversation, oldest first, without your answers. Requests here were dealt with. "
    "Standing instructions still hold, and on one matter the later word wins."
)
_SHOWN = {True: Shown.WHOLE, False: Shown.SHORTENED, None: Shown.LEFT_OUT}


@dataclass
class Body:
    by_priority: Sequence[Part]
    conversation: Conversation
    lasting: Lasting
    fills_up: bool  # old requests of any kind may take the room that is left
    _quoted: dict[Statement, Passage] = field(default_factory=dict)

    def within(self, room: int) -> tuple[str, tuple[tuple[Said, Shown], ...]]:
        """Lasting words need room only for what the thread cuts, which depends on the room that they take."""
        requests = whole = self.conversation.requests
        granted = -1
        while (needed := self._older(whole, room // 3, fill=False)).wanted > granted:
            fitted, granted = fit([*self.by_priority, needed], room), needed.wanted
            thread, exchange = (fitted.get(one, Fitted()) for one in (Heading.THREAD, Heading.EXCHANGE))
            is_whole = thread.is_whole | exchange.is_whole
            whole = [said for said in requests if is_whole.get(said.place)]
        fitted.pop(Heading.LASTING, None)
        spare = room - sum(len(one.text) for one in fitted.values())
        fitted[Heading.LASTING] = older = self._older(whole, spare, fill=self.fills_up).fitted(spare)
        is_whole |= {said.place: True for said in requests if f">\n{said.text}\n</" in older.text}
        text = "".join(fitted[heading].text for heading in Heading if heading in fitted)
        return text, tuple((said, _SHOWN[is_whole.get(said.place)]) for said in self.conversation.said)

    def _older(self, whole: Sequence[Said], room: int, *, fill: bool) -> Part:
        passages, unlisted = [], []
        for statement, is_needed in self._unsaid(whole):
            noun = "older request" if is_needed else ""
            if room >= 0 and (fill or is_needed):  # masking takes time, so it stops where the room ends
                passages.append(passage := self._quotation(statement, noun))
                room -= passage.size(passage.least)
            elif is_needed:
                unlisted.append(noun)
        return Part(Heading.LASTING, 0.25, _LEAD, passages, unlisted=unlisted)

    def _unsaid(self, whole: Sequence[Said]) -> Iterator[tuple[Statement, bool]]:
        """By importance, and whether each must have room."""
        said, times = {(one.at, one.text) for one in whole}, {one.at for one in whole if one.at}
        opening, ranked = self.lasting.opening, self.lasting.ranked
        uncut = {one.number for one in opening if not one.is_part}
        least = 1 if self.fills_up else STANDING  # a short, plain statement may be an instruction too
        standing = max((rank for rank, one in enumerate(ranked) if one.weight >= least), default=-1)
        for rank, one in enumerate([*opening, *ranked], -len(opening)):
            is_said = (one.at, one.text) in said or ((one.is_part or rank < 0) and one.at in times)
            if not (is_said or (rank >= 0 and one.number in uncut)):
                yield one, rank <= standing

    def _quotation(self, one: Statement, noun: str) -> Passage:
        if one not in self._quoted:
            is_first = one.number == 1 and one in self.lasting.opening
            role = "first request" if is_first else "from a longer message" if one.is_part else ""
            said = Said(one.speaker, one.text, one.at, one.number)
            passage = quotation(said, role, most=2_000, least=600 if is_first else 1_400)
            self._quoted[one] = replace(passage, noun=noun)
        return self._quoted[one]
