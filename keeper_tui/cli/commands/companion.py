"""`keeper-tui companion`: install the plugin that brings /keeper to the chat, and answer its questions."""

import asyncio
import sys
from argparse import ArgumentParser, Namespace
from functools import partial

import msgspec

from keeper_core.actions.compactions import text_for_openclaw
from keeper_core.base.errors import ConfigError, KeeperError
from keeper_core.config import Config, normal_key
from keeper_core.gateway.scope import GLOBAL, global_key
from keeper_core.gateway.setup import PLUGIN
from keeper_core.gateway.wire import Route, Wire
from keeper_core.keeper import Keeper
from keeper_core.setup import companion
from keeper_core.setup.changes import Change, Proposal, propose_taking_back, standing_changes
from keeper_core.setup.service.job import saved_variables
from keeper_tui.chat.answers import Chat, complaint
from keeper_tui.cli.commands.recall import answer_agent
from keeper_tui.cli.offers import offer, offer_proposal
from keeper_tui.cli.output import add_json_flag, print_json, say, tell
from keeper_tui.cli.questions import add_yes_flag, can_ask
from keeper_tui.cli.runner import run_until_stopped, with_keeper

_LOAD_TRIES, _LOAD_PAUSE = 60, 0.5


class _Compacting(Wire, frozen=True):
    session_key: str
    agent_id: str | None = None


class _Question(Wire, frozen=True):
    """What the plugin sends on standard input."""

    kind: str
    session_key: str
    agent_id: str | None = None
    words: str = ""
    around: str = ""
    route: Route = Route()
    sessions: tuple[_Compacting, ...] = ()  # whose compaction has begun
    stamps: tuple[float | None, ...] = ()


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "It needs OpenClaw 2026.9.6 or later, on this machine. Everything else works without it."
    parser.add_argument(
        "action",
        nargs="?",
        default="status",
        choices=("install", "uninstall", "status", "answer"),  # the plugin calls `answer`
        metavar="install|uninstall|status",
        help="status, the default, exits with 1 unless the companion is loaded and up to date",
    )
    parser.add_argument(
        "--compaction", action="store_true", help="with install: also compact managed sessions with the note"
    )
    add_yes_flag(parser)
    add_json_flag(parser)


def run(args: Namespace, config: Config) -> int:
    if args.action == "answer":
        return _answer(config)
    if args.compaction and args.action != "install":
        raise ConfigError("--compaction needs install.", "`doctor --take-back` takes it back.", code="usage")
    if args.action == "install":
        if args.demo:
            raise ConfigError("The demo runs no plugins.", "Leave out --demo.", code="usage")
        if args.compaction:
            with_keeper(config, _compaction)  # before any change, if it is refused
        is_installed = install(args, config)
        if is_installed and can_ask() and not args.yes:  # --yes is not for giving anybody more rights
            offer_owner(args, config)
        if is_installed and args.compaction:
            offer_compaction(args, config)
    elif args.action == "uninstall":
        _uninstall(args, config)
    state = with_keeper(config, companion.state_of)
    if args.action == "status" and state is companion.Condition.CURRENT:
        with_keeper(config, companion.require_answer)
    is_fine = args.action != "status" or state is companion.Condition.CURRENT
    if args.json:
        failure = {} if is_fine else {"error": {"code": "companion", "message": state.value}}
        print_json(ok=is_fine, state=state.name.lower(), **failure)
    else:
        say(state.value + (" Send /keeper in a chat." if state.is_loaded else ""))
    if state.is_loaded and with_keeper(config, _naming_the_owner):
        tell(f"warning: {companion.OWNER_REFUSED} Run: keeper-tui doctor --fix")
    return 0 if is_fine else 1


def install(args: Namespace, config: Config, *, by_default: bool = False) -> bool:
    """Offer the companion, and return whether it is then up to date. Raises KeeperError if it does not answer."""

    async def change(keeper: Keeper) -> Change | None:
        if obstacle := companion.obstacle(keeper):
            raise obstacle
        is_current = await companion.state_of(keeper) is companion.Condition.CURRENT
        return None if is_current else companion.installation(keeper)

    if needed := with_keeper(config, change):
        if not offer(args, config, needed, by_default=by_default):
            return False
        with_keeper(config, partial(_wait_for, companion.Condition.CURRENT))
    with_keeper(config, companion.require_answer)
    return True


def offer_owner(args: Namespace, config: Config, *, by_default: bool = False) -> bool:
    """Offer to name the owner where /keeper needs that, and return whether it then answers them."""
    needed = with_keeper(config, _naming_the_owner)
    return not needed or offer(args, config, needed, by_default=by_default)


async def _naming_the_owner(keeper: Keeper) -> Change | None:
    return companion.naming_the_owner(keeper)


def offer_compaction(args: Namespace, config: Config, *, by_default: bool = False) -> bool:
    """Offer the note as OpenClaw's compaction, and return whether it then is."""
    needed = with_keeper(config, _compaction)
    return not needed or offer(args, config, needed, by_default=by_default)


async def _compaction(keeper: Keeper) -> Change | None:
    if obstacle := companion.compaction_obstacle(keeper):
        raise obstacle
    return None if keeper.setup.compacts_with_note else companion.compaction(keeper)


def _uninstall(args: Namespace, config: Config) -> None:
    async def of_compaction(keeper: Keeper) -> Proposal | None:
        stands = companion.COMPACTION_CHANGE in standing_changes(keeper.store)
        return await propose_taking_back(keeper, companion.COMPACTION_CHANGE) if stands else None

    async def proposal(keeper: Keeper) -> Proposal | None:
        if companion.CHANGE in standing_changes(keeper.store):
            return await propose_taking_back(keeper, companion.CHANGE)
        if await companion.state_of(keeper) is not companion.Condition.ABSENT:
            fix = f"Remove {PLUGIN} from plugins.entries and plugins.load.paths in openclaw.json."
            raise KeeperError("This keeper has no record of installing the companion.", fix)
        return None

    if found := with_keeper(config, of_compaction):
        offer_proposal(args, config, found, by_default=True)
    found = with_keeper(config, proposal)
    if found and offer_proposal(args, config, found, by_default=True):
        with_keeper(config, partial(_wait_for, companion.Condition.ABSENT))


async def _wait_for(wanted: companion.Condition, keeper: Keeper) -> None:
    for _ in range(_LOAD_TRIES):
        if (state := await companion.state_of(keeper)) is wanted:
            return companion.remove_unused_files(keeper)
        await asyncio.sleep(_LOAD_PAUSE)
    raise KeeperError(state.value, "See `openclaw logs`, or restart the Gateway.", code="companion")


def _answer(config: Config) -> int:
    """Answer one question of the plugin. A failure is an answer too, as the chat must hear of it."""
    follow_up = False
    try:
        question = msgspec.json.decode(sys.stdin.buffer.read(), type=_Question)
        if question.kind == "compaction":
            print_json(note=_compaction_text(config, question))
            return 0
        key = _key_of(question)
        if question.kind == "recall":
            text = run_until_stopped(
                answer_agent(config, lambda found: found.for_agent(key), question.words, question.around)
            )
        else:
            config = config.with_environment({**saved_variables(config), **config.env})
            text, follow_up = with_keeper(config, partial(_command, question, key))
    except msgspec.DecodeError:
        text = "keeper-tui did not understand the companion. Run: keeper-tui companion install"
    except KeeperError as error:
        text = complaint(error)
    print_json(text=text, followUp=follow_up)
    return 0


def _key_of(named: _Question | _Compacting) -> str:
    return global_key(named.agent_id) if named.session_key == GLOBAL else normal_key(named.session_key)


def _compaction_text(config: Config, question: _Question) -> str:
    config = config.with_environment({**saved_variables(config), **config.env})
    keys, stamps = {_key_of(named) for named in question.sessions}, set(filter(None, question.stamps))
    return with_keeper(config, partial(text_for_openclaw, keys=keys, dropped=stamps))


async def _command(question: _Question, key: str, keeper: Keeper) -> tuple[str, bool]:
    if question.kind == "check":
        return "ok", False
    chat = Chat(keeper, key, question.words, question.route)
    if question.kind == "command":
        return await chat.answer()
    await chat.follow_up()
    return "Done.", False
