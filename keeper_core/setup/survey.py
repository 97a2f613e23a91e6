"""How one Gateway is set up, and what its sessions cost. `init` and `doctor` both start from this."""

from dataclasses import dataclass, field, replace

from keeper_core.advice.savings import Saving, total_of
from keeper_core.base.errors import NoSessionError
from keeper_core.bill.recent import WEEK_DAYS, RecentSpend, list_priced
from keeper_core.config import Config
from keeper_core.config.keys import is_glob, matches_glob
from keeper_core.keeper import Keeper
from keeper_core.note.memory import find_memories
from keeper_core.policy.assessment import Assessment
from keeper_core.prices.rates import moneys, summed
from keeper_core.sessions.names import ambiguity, likely_name, named
from keeper_core.sessions.savings import read_recent, recommended_savings
from keeper_core.setup import companion
from keeper_core.transcript.markers import RECALL_SERVER

_LARGE = 0.25  # of the threshold


@dataclass(frozen=True)
class Survey:
    """It stays good after `keeper` has hung up."""

    keeper: Keeper
    version: str
    sessions: list[Assessment]  # the largest first
    has_companion: bool
    recent: list[RecentSpend] = field(default_factory=list)

    @classmethod
    async def read(cls, keeper: Keeper) -> "Survey":
        rows = [keeper.assess(session) for session in await keeper.sessions()]
        rows.sort(key=lambda row: (-(row.count.tokens or 0), row.key))
        has_companion = await companion.state_of(keeper) is companion.Condition.CURRENT
        return cls(keeper, keeper.gateway.hello.version, rows, has_companion)

    @classmethod
    async def read_with_spend(cls, keeper: Keeper) -> "Survey":
        """Read the bill too, which takes every session's model calls."""
        found = await cls.read(keeper)
        return replace(
            found, recent=await read_recent(keeper, with_savings=[row.key for row in found.sessions])
        )

    @property
    def config(self) -> Config:
        return self.keeper.config

    @property
    def url(self) -> str:
        return self.keeper.gateway.connection.endpoint.url

    @property
    def managed(self) -> list[Assessment]:
        return [row for row in self.sessions if row.rules.managed]

    @property
    def is_watched(self) -> bool:
        return self.keeper.presence.protects(self.keeper.clock())

    @property
    def has_recall(self) -> bool:
        return self.has_companion or RECALL_SERVER in self.keeper.setup.mcp_servers

    @property
    def own_reset(self) -> str:
        """When OpenClaw resets a managed session by itself, if it does."""
        rules = (self.keeper.setup.reset_rule(row.session) for row in self.managed)
        return next((rule.words for rule in rules if rule.words), "")

    @property
    def savings(self) -> list[Saving]:
        return recommended_savings(self.recent)

    @property
    def economy(self) -> dict[str, Saving]:
        """The sessions in which economy pays, by key."""
        found: dict[str, Saving] = {}
        for saving in self.savings:
            if earlier := found.get(saving.key or ""):  # by rollovers, and by compactions on top
                saving = replace(
                    saving, amount=saving.amount + earlier.amount, recent=saving.recent + earlier.recent
                )
            if saving.key:
                found[saving.key] = saving
        return found

    @property
    def recommended(self) -> list[str]:
        """The conversations worth a change: where economy pays, and those that are large or never end."""
        economy = self.economy

        def is_worth_managing(row: Assessment) -> bool:
            is_large = (row.count.tokens or 0) >= row.limits.rollover * _LARGE
            is_conversation = not (row.session.is_background or row.facts.setup.is_acp(row.session))
            is_open = not (row.rules.managed or row.rules.is_declined)
            return is_open and is_conversation and (is_large or row.session.name == "main")

        return [row.key for row in self.sessions if row.key in economy or is_worth_managing(row)]

    @property
    def figures(self) -> str:
        """What the last week cost, and what the recommended changes would have saved of it."""
        cost = moneys(summed(spend.spent for spend in self.recent), list_priced(self.recent))
        if not cost:
            return f"No cost is on record for the last {WEEK_DAYS} days."
        spent, savings = f"The last {WEEK_DAYS} days cost {cost}.", self.savings
        if not savings:
            return f"{spent} No further saving shows so far."
        saved = total_of(savings, recent=True)
        if not saved:
            return f"{spent} The changes below would have saved on earlier days."
        return f"{spent} The changes below would have saved {saved}."

    def key_of(self, name: str) -> str:
        """A glob, and a name that no session has, stay as they are."""
        found = named(name, (row.session for row in self.sessions), self.config, self.keeper.names)
        if len(found) > 1:
            raise ambiguity(name, found)
        return found[0].key if found else name

    def has_match(self, name: str) -> bool:
        return any(row.key == name or matches_glob(row.key, name) for row in self.sessions)

    def doubt_about(self, name: str) -> str | None:
        """Why this key or glob would manage nothing, if it would."""
        if self.has_match(name):
            return None
        if is_glob(name):
            return f"{name} matches no session yet."
        return str(
            NoSessionError(
                name, meant=likely_name(name, (row.session for row in self.sessions), self.keeper.names)
            )
        )


async def try_memory(keeper: Keeper, agent: str) -> None:
    """Search the agent's memory as a rollover will. Raises KeeperError if that fails."""
    await find_memories(keeper.gateway, keeper.setup, keeper.config, agent, "recent decisions")
