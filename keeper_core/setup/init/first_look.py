"""The first look at a Gateway, with a config that is not written yet."""

from pathlib import Path

from keeper_core.base.errors import KeeperError
from keeper_core.config import Config
from keeper_core.keeper import Keeper
from keeper_core.note.memory import nmem_program, provider_for
from keeper_core.setup.init.draft import Draft
from keeper_core.setup.survey import Survey, try_memory


async def survey_for(draft: Draft, base: Config) -> Survey:
    """Look at the Gateway as the keeper will, which settles pairing. The draft gains the memory provider."""
    async with Keeper(draft.applied_to(base)) as keeper:
        found = await Survey.read_with_spend(keeper)
        await _name_memory(draft, keeper, agent=found.sessions[0].session.agent if found.sessions else "main")
        return found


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
        await try_memory(keeper, agent)
    except KeeperError as error:
        draft.warnings.append(f"No rollover will happen until this is fixed. {error}")
