"""Transcripts with usage, written request by request."""

import itertools

from keeper_core.advice.history import History
from keeper_core.config.schema import PriceTable, TierTable
from keeper_core.prices.book import PriceBook
from keeper_core.state.ledger import open_ledger
from keeper_core.state.meter import Meter, save
from keeper_core.transcript.calls import calls_among
from keeper_core.transcript.markers import NOTE_OPENING, new_marker
from keeper_core.transcript.messages import Message

BOOK = PriceBook(
    {
        "lab/flat": PriceTable(5, 25, 0.5, 6.25),
        "lab/tiered": PriceTable(3, 15, 0.3, 3.75, tiers=(TierTable(200_000, 6, 22.5),)),
        "lab/credits": PriceTable(100, 500, 10, unit="credits"),
    },
    {},
)
_ids = itertools.count()


class Talk:
    """Its cache holds the whole previous prompt, unless a turn is `cold`."""

    def __init__(self, model="lab/flat", now=1_790_000_000):
        self.model, self.now, self.size = model, now, 0
        self.generations = [[]]

    def turn(self, *sizes, text="Go on.", pause=30, cold=False, **usage):
        """One request for each size, which is its prompt's."""
        self.now += pause
        self._add("user", [{"type": "text", "text": text}])
        for left, size in zip(reversed(range(len(sizes))), sizes, strict=True):
            cached = 0 if cold or size < self.size else self.size
            tokens = {"input": 0, "output": 100, "cacheRead": cached, "cacheWrite": size - cached, **usage}
            provider, _, model = self.model.partition("/")
            content = [{"type": "toolCall", "name": "exec"}] if left else "Done."
            self._add("assistant", content, provider=provider, model=model, usage=tokens)
            self.size, cold = size, False
        return self

    def grow(self, turns, by=5_000, **how):
        for _ in range(turns):
            self.turn(self.size + by if self.size else 20_000, **how)
        return self

    def heartbeat(self, size):
        return self.turn(size, text="[OpenClaw heartbeat poll]", pause=3_600, cold=True)

    def reset(self):
        self.generations.append([])
        self.size = 0
        return self

    def roll_over(self, size=24_000):
        self.marker = new_marker()
        return self.reset().turn(size, text=f"{NOTE_OPENING} {self.marker}")

    def _add(self, role, content, **fields):
        self.now += 1
        place = {"id": f"m{next(_ids)}", "seq": len(self.generations[-1]) + 1}
        raw = {"role": role, "content": content, "timestamp": self.now * 1000, "__openclaw": place, **fields}
        self.generations[-1].append(Message(raw))

    @property
    def calls(self):
        return list({one.id: one for messages in self.generations for one in calls_among(messages)}.values())

    def history(self, **how):
        return History(self.calls, BOOK, **{"note_tokens": 4_000, **how})


def calls_on_record(store, key):
    with open_ledger(store) as file:
        return Meter(file, key).calls()


def put_on_record(store, key, calls):
    with open_ledger(store) as file:
        meter = Meter(file, key)
        meter.add_calls(calls)
        save(meter)


def a_year_of_talk():
    """90,000 model calls, with a rollover after every 200."""
    talk = Talk()
    for _ in range(450):
        talk.roll_over().grow(199, by=1_000, pause=340)
    return talk
