"""`keeper-tui recall`: ask a session's past a question, or read on from what it found."""

import asyncio
import time
from argparse import ArgumentParser, Namespace
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial

from keeper_core.base.errors import ConfigError, KeeperError
from keeper_core.base.text import (
    file_size,
    iso_time,
    local_time,
    one_line,
    parse_number,
    plural,
    with_ellipses,
)
from keeper_core.config import Config
from keeper_core.keeper import answering
from keeper_core.note.recall_text import as_history
from keeper_core.recall.generations import Past
from keeper_core.recall.passages import Passage
from keeper_core.recall.search import DEFAULT_CHARS, Recall
from keeper_core.recall.sources import PastReader, without_gateway
from keeper_core.setup.service.job import saved_variables
from keeper_core.state.archive import own_archives
from keeper_core.state.names import Names
from keeper_core.state.store import Store
from keeper_tui.cli.output import add_json_flag, print_json, say, tell
from keeper_tui.cli.runner import run_until_stopped

_USAGE = """%(prog)s KEY QUESTION [options]
       %(prog)s --all QUESTION [options]
       %(prog)s KEY --around GENERATION:SEQ [options]"""
_PATIENCE_SECONDS = 5  # a user then gets the archives alone; the agent, who would get nothing, waits longer
AGENT_PATIENCE_SECONDS = 30
_PROGRESS_SECONDS = 1


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = _USAGE
    parser.epilog = (
        "A question is plain words in any language. Put -- before one that starts with two dashes."
    )
    option = parser.add_argument
    option("words", metavar="KEY QUESTION", nargs="*", help="the session's key, and what you want to know")
    whose = parser.add_mutually_exclusive_group().add_argument
    whose("--all", action="store_true", help="search every session of this Gateway, in place of KEY")
    whose("--handle", help="for the agent, in place of KEY: the handle in its note")
    option("--around", metavar="PLACE", help="read the conversation around a result, such as 3:41")
    option("--cleared", action="store_true", help="also search what was cleared, rewound or undone")
    option("--max-chars", metavar="N", default=str(DEFAULT_CHARS), help="of all passages together (6,000)")
    add_json_flag(parser)


@dataclass(frozen=True)
class _Request:
    key: str | None
    question: str
    room: int

    @classmethod
    def of(cls, args: Namespace) -> "_Request":
        has_key = not args.all and args.handle is None
        key = getattr(args, "key", "") if has_key else None
        question = " ".join(args.words[has_key:]).strip()
        try:
            room = int(parse_number(args.max_chars))
        except ValueError:
            room = 0
        mistakes = {
            "--max-chars needs a number from 1 up, such as 6000": room < 1,
            "Name a session's KEY, or give --all": key == "",
            "--around reads one session, so give its KEY in place of --all": args.around and args.all,
            "--around takes no QUESTION": args.around and question,
            "Give a QUESTION, or --around": not (args.around or question),
            "A handle does not open what was cleared": args.cleared and args.handle is not None,
        }
        for mistake, made in mistakes.items():
            if made:
                raise ConfigError(f"{mistake}. See `keeper-tui recall --help`.", code="usage")
        return cls(key, question, room)


def run(args: Namespace, config: Config) -> int:
    request, progress = _Request.of(args), _Progress()
    pasts, warnings = run_until_stopped(_gather(config, request.key, args.handle, progress))
    names = Names.load(pasts[0].store) if pasts else Names()
    recall = Recall(pasts, cleared=args.cleared, on_indexing=partial(progress.indexing, names))
    try:
        if args.around:
            passages = recall.around(pasts[0].key, args.around, request.room)
        else:
            passages = recall.ask(request.question, request.room)
    finally:
        warnings += recall.faults
        if recall.left_out and args.handle is None:
            warnings.append(
                f"{plural(recall.left_out, 'generation')} left out: cleared, deleted, rewound or undone. "
                "Add --cleared to search them too."
            )
        for warning in warnings:
            tell(f"warning: {warning}")
    if args.json:
        print_json(
            ok=True, passages=list(map(_fields, passages)), left_out=recall.left_out, warnings=warnings
        )
    elif args.handle is not None:
        say(as_history(passages))
    elif passages:
        say("\n\n".join(_shown(each, names.of(each.key) if args.all else "") for each in passages))
    else:
        tell("Nothing was found. Try the words that would have been used at the time.")
    return 0


@asynccontextmanager
async def gathering(config: Config, patience: float) -> AsyncIterator[PastReader]:
    async with AsyncExitStack() as connection:
        try:
            # OpenClaw starts the agent's tools and commands without the user's variables.
            config = config.with_environment({**saved_variables(config), **config.env})
            keeper = await connection.enter_async_context(answering(config, patience))
            found = PastReader(keeper.store, keeper.gateway)
        except KeeperError as error:
            found = PastReader(Store.from_config(config), None, [without_gateway(error)])
        yield found


async def answer_agent(
    config: Config,
    open_past: Callable[[PastReader], Awaitable[Past]],
    question: str,
    around: str,
    room: int = DEFAULT_CHARS,
) -> str:
    """Answer a call of the agent's tool. Without the Gateway a /new cannot be seen, so nothing is given."""
    if not (question.strip() or around.strip()):
        raise KeeperError("Give a question, or a place as `around`.")
    async with gathering(config, AGENT_PATIENCE_SECONDS) as found:
        past = await open_past(found)
    if past.live is None:
        raise KeeperError(
            "Recall cannot read this session from the Gateway.", "Ask the user to run: keeper-tui doctor"
        )
    if around.strip():
        return as_history(await asyncio.to_thread(Recall([past]).around, past.key, around, room))
    return as_history(await asyncio.to_thread(Recall([past]).ask, question, room))


async def _gather(
    config: Config, key: str | None, handle: str | None, progress: "_Progress"
) -> tuple[list[Past], list[str]]:
    async with gathering(config, _PATIENCE_SECONDS if handle is None else AGENT_PATIENCE_SECONDS) as found:
        if handle is not None:
            return [await found.opened_by(handle)], []
        pasts = [await found.session(key)] if key else await found.everything(progress.reading)
        return pasts, [*found.faults, *_unsearched(found.store, key, pasts)]


def _unsearched(store: Store, key: str | None, pasts: list[Past]) -> Iterator[str]:
    unknown = own_archives(store.shared, key) if store.shared else []
    if unknown:
        yield (
            f"{plural(len(unknown), 'old archive')} left out, which may be another Gateway's. "
            "See `keeper-tui archive list` and `keeper-tui archive claim`."
        )
    if not any(past.archives or past.live for past in pasts):
        yield "There is no archive to search. See `keeper-tui archive list`."


class _Progress:
    """A line when indexing begins, and then one a second."""

    def __init__(self) -> None:
        self._told_at = time.monotonic()

    def reading(self, done: int, due: int) -> None:
        self._tell(f"Reading live sessions: {done:,} of {due:,}")

    def indexing(self, names: Names, key: str, done: int, due: int) -> None:
        self._tell(f"Indexing {names.of(key)}: {file_size(done)} of {file_size(due)}", at_once=done == 0)

    def _tell(self, line: str, *, at_once: bool = False) -> None:
        if at_once or time.monotonic() - self._told_at > _PROGRESS_SECONDS:
            self._told_at = time.monotonic()
            tell(line)


def _fields(passage: Passage) -> dict[str, object]:
    names = ("key", "generation", "seq", "role", "speaker", "text", "place", "rest", "mark")
    return {**{name: getattr(passage, name) for name in names}, "at": iso_time(passage.at)}


def _shown(passage: Passage, session: str) -> str:
    """Format a passage. Its text is indented, so none of it can pass for a heading."""
    when = local_time(passage.at.timestamp()) if passage.at else ""
    facts = (session, passage.place, when, passage.speaker, passage.mark.upper())
    text = with_ellipses(passage.text, before=passage.start > 0)
    if passage.rest:
        text += f"… (on at {passage.rest})"
    return "\n    ".join(["  ".join(one_line(fact) for fact in facts if fact), *text.split("\n")])
