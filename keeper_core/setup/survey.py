"""What `init` can learn from the Gateway and from this machine."""

from dataclasses import dataclass
from pathlib import Path

from keeper_core.advice.savings import Saving
from keeper_core.base.errors import KeeperError, NoSessionError
from keeper_core.bill.recent import WEEK_DAYS, RecentSpend
from keeper_core.config import Config
from keeper_core.config.keys import is_glob, matches_glob
from keeper_core.keeper import Keeper
from keeper_core.note.memory import find_memories, nmem_program, provider_for
from keeper_core.policy.assessment import Assessment
from keeper_core.prices.rates import moneys, summed
from keeper_core.sessions.names import ambiguity, likely_key, named
from keeper_core.sessions.savings import read_recent, recommended_savings
from keeper_core.setup.init.draft import Draft

_LARGE = 0.25  # of the threshold


@dataclass(frozen=True)
class Survey:
    url: str
    version: str
    sessions: list[Assessment]  # the largest first
    config: Config
    recent: list[RecentSpend]

    @property
    def economy(self) -> dict[str, Saving]:
        """The sessions in which economy pays, by key."""
        return {saving.key: saving for saving in recommended_savings(self.recent) if saving.key}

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
        if not (cost := moneys(summed(spend.spent for spend in self.recent))):
            return f"No cost is on record for the last {WEEK_DAYS} days."
        saved = moneys(
            summed(
                {saving.unit: saving.recent}
                for saving in recommended_savings(self.recent)
                if saving.recent > 0
            )
        )
        verdict = (
            f"The changes below would have saved {saved}." if saved else "No further saving shows so far."
        )
        return f"The last {WEEK_DAYS} days cost {cost}. {verdict}"

    def key_of(self, name: str) -> str:
        """A glob, and a name that no session has, stay as they are."""
        found = named(name, (row.session for row in self.sessions), self.config)
        if len(found) > 1:
            raise ambiguity(name, [(self.config, session) for session in found])
        return found[0].key if found else name

    def doubt_about(self, name: str) -> str | None:
        """Why this key or glob would manage nothing, if it would."""
        keys = [session.key for session in self.sessions]
        if any(key == name or matches_glob(key, name) for key in keys):
            return None
        if is_glob(name):
            return f"{name} matches no session yet."
        return str(NoSessionError(name, meant=likely_key(name, (row.session for row in self.sessions))))


async def survey(base: Config, draft: Draft | None = None) -> Survey:
    """Look at the Gateway as the keeper will, which settles pairing. A `draft` gains the memory provider."""
    async with Keeper(draft.applied_to(base) if draft else base) as keeper:
        rows = [keeper.assess(session) for session in await keeper.gateway.sessions()]
        rows.sort(key=lambda row: (-(row.count.tokens or 0), row.key))
        if draft:
            await _name_memory(draft, keeper, agent=rows[0].session.agent if rows else "main")
        recent = await read_recent(keeper, savings_of=[row.key for row in rows])
        return Survey(
            keeper.gateway.connection.endpoint.url, keeper.gateway.hello.version, rows, keeper.config, recent
        )


async def _name_memory(draft: Draft, keeper: Keeper, agent: str) -> None:
    """Write the memory provider into the draft, and try it.

    Named outright, a provider that disappears stops a rollover. With `auto` it would be left out unseen.
    """
    config = keeper.config
    draft.memory["provider"] = provider = provider_for(config, keeper.setup)
    if program := nmem_program(config):
        if provider == "nmem":  # cron and services have another PATH
            draft.memory["nmem_path"] = str(Path(program).absolute())
    elif "nmem_path" in draft.memory:
        draft.warnings.append(f"{draft.memory['nmem_path']} is not installed here.")
    try:
        await find_memories(keeper.gateway, keeper.setup, config, agent, "recent decisions")
    except KeeperError as error:
        draft.warnings.append(f"No rollover will happen until this is fixed. {error}")
