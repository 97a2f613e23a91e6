"""What a first config can learn from the Gateway and from this machine."""

from dataclasses import dataclass
from pathlib import Path

from keeper_core.base.errors import KeeperError, NoSessionError
from keeper_core.config import Config
from keeper_core.config.keys import is_glob, matches_glob
from keeper_core.keeper import Keeper
from keeper_core.live.naming import ambiguity, likely_key, named
from keeper_core.note.memory import nmem_program, provider_for, recall
from keeper_core.policy.assessment import Assessment
from keeper_core.setup.init.draft import Draft


@dataclass(frozen=True)
class Survey:
    url: str
    version: str
    sessions: list[Assessment]  # the largest first
    config: Config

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


async def survey(draft: Draft, base: Config) -> Survey:
    """Connects as the keeper will, so pairing is settled now. Names the memory provider in `draft`."""
    async with Keeper(draft.applied_to(base)) as keeper:
        rows = [keeper.assess(session) for session in await keeper.gateway.sessions()]
        rows.sort(key=lambda row: (-(row.count.tokens or 0), row.key))
        await _name_memory(draft, keeper, agent=rows[0].session.agent if rows else "main")
        return Survey(
            keeper.gateway.connection.endpoint.url, keeper.gateway.hello.version, rows, keeper.config
        )


async def _name_memory(draft: Draft, keeper: Keeper, agent: str) -> None:
    """Named outright, a provider that disappears stops a rollover. With `auto` it would be left out unseen."""
    config = keeper.config
    draft.memory["provider"] = provider = provider_for(config, keeper.setup)
    if program := nmem_program(config):
        if provider == "nmem":  # cron and services have another PATH
            draft.memory["nmem_path"] = str(Path(program).absolute())
    elif "nmem_path" in draft.memory:
        draft.warnings.append(f"{draft.memory['nmem_path']} is not installed here.")
    try:
        await recall(keeper.gateway, keeper.setup, config, agent, "recent decisions")
    except KeeperError as error:
        draft.warnings.append(f"No rollover will happen until this is fixed. {error}")
