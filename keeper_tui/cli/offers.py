"""Offering a repair or a change on a terminal: show it, ask, do it, and say how it went."""

from argparse import Namespace
from functools import partial

from keeper_core.base.errors import KeeperError
from keeper_core.config import Config
from keeper_core.setup.changes import (
    Change,
    Proposal,
    TakingBack,
    propose,
    propose_taking_back,
    standing_changes,
)
from keeper_core.setup.fixes import LocalFix
from keeper_core.state.store import Store
from keeper_tui.cli.output import tell
from keeper_tui.cli.questions import is_agreed
from keeper_tui.cli.runner import located, with_keeper


def offer(
    args: Namespace, config: Config, mend: Change | TakingBack | LocalFix, *, by_default: bool = False
) -> bool:
    """Return whether it was done. Raises KeeperError if that was tried, and failed."""
    if isinstance(mend, TakingBack):
        proposal = with_keeper(config, partial(propose_taking_back, name=mend.name))
        return offer_proposal(args, config, proposal, by_default=by_default)
    if isinstance(mend, Change):
        proposal = with_keeper(config, partial(propose, change=mend))
        return offer_proposal(args, config, proposal, by_default=by_default)
    if is_done := is_agreed(args, f"\n{mend.purpose}", "Do it?", by_default=by_default):
        try:
            mend.do()
        except OSError as error:
            raise KeeperError.of(error) from None
        tell("Done.")
    return is_done


def offer_proposal(args: Namespace, config: Config, proposal: Proposal, *, by_default: bool = False) -> bool:
    heading = f"\n{proposal.purpose}\nIn OpenClaw's config{config.label and f' on {config.label}'}:"
    shown = "\n  ".join([heading, *proposal.lines])
    if is_done := is_agreed(args, shown, "Make this change?", by_default=by_default):
        with_keeper(config, proposal.apply)
        tell("Done, and read back.")
    return is_done


def take_back(args: Namespace, config: Config) -> int:
    """Offer to take back each of the keeper's changes to OpenClaw's config, and return how many there were."""
    config = located(config)
    names = standing_changes(Store.from_config(config))
    for name in names:
        offer(args, config, TakingBack(name), by_default=True)
    return len(names)
