"""`keeper-tui archive`: list, read, search, verify, claim and prune archives. It needs no Gateway."""

import math
import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from pathlib import Path

from keeper_core.actions.prune import prune
from keeper_core.base.errors import ConfigError, KeeperError, UnreachableError
from keeper_core.base.files import replacing
from keeper_core.base.text import file_size, iso_time, local_time, one_line, plural, with_ellipses
from keeper_core.config import Config, normal_key
from keeper_core.format_1 import claim
from keeper_core.note.earlier import damage_beside
from keeper_core.state.archive import FOLDERS, Archive, list_archives
from keeper_core.state.journal import Journal
from keeper_core.state.markdown import as_markdown
from keeper_core.state.names import Names
from keeper_core.state.store import Store
from keeper_core.transcript.messages import Message
from keeper_tui.cli.output import add_json_flag, print_json, say, tell
from keeper_tui.cli.results import first_failure
from keeper_tui.cli.runner import located

_EXCERPT_CHARS = 100
_DAY = 86_400


def add_arguments(parser: ArgumentParser) -> None:
    parser.set_defaults(act=_list, key=None, generation=None)
    actions = parser.add_subparsers(metavar="ACTION", title="actions")

    def action(name: str, act: Callable[[Namespace, Store], int], summary: str) -> ArgumentParser:
        argument_parser = actions.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
        )
        argument_parser.set_defaults(act=act)
        if act in (_list, _verify, _prune):
            argument_parser.add_argument(
                "key", metavar="KEY", type=normal_key, nargs="?", help="only this session"
            )
        else:
            argument_parser.add_argument(
                "key", metavar="KEY", type=normal_key, help="the session's name or key"
            )
        if act is not _prune:
            argument_parser.add_argument(
                "--generation", type=_count, metavar="N", help="only this generation"
            )
        add_json_flag(argument_parser)
        return argument_parser

    add_json_flag(parser)
    action("list", _list, "list archives (the default)")
    action("show", _show, "describe the newest archive, and print the note that was made from it")
    search = action("search", _search, "find the messages that hold a text, in every generation")
    search.add_argument("text", metavar="TEXT", help="plain text in any letter case, not a pattern")
    export = action("export", _export, "write every generation as Markdown")
    export.add_argument(
        "--output", type=_output_file, metavar="FILE", help="a new file to write, in place of stdout"
    )
    action("verify", _verify, "check every file against its SHA-256, and exit 1 on a fault")
    action("claim", _claim, "say that archives of the first release, of unknown owner, are this Gateway's")
    option = action("prune", _prune, "delete old generations, but never a session's newest").add_argument
    option("--keep", type=_count, metavar="N", help="keep each session's newest N generations")
    option("--older-than", type=_count, metavar="DAYS", help="keep all that was archived in the last DAYS")
    option("--yes", action="store_true", help="delete them; without it they are only listed")


def run(args: Namespace, config: Config) -> int:
    config = located(config)
    store = Store.from_config(config)
    if not (config.gateway_id or config.file.gateway.name):
        if args.act is _claim:
            raise UnreachableError("The Gateway must answer once, to say which it is.", "Start it first.")
        if config.addresses.folder.exists():
            tell("warning: no Gateway has answered at this address yet, so its own archives cannot be found.")
    return int(args.act(args, store))


def _count(typed: str) -> int:
    if not (typed.strip().isdecimal() and len(typed) < 10 and int(typed)):
        raise ArgumentTypeError(f"{typed[:40]!r} is not a whole number from 1 up")
    return int(typed)


def _output_file(typed: str) -> Path | None:
    return None if typed == "-" else Path(typed)


def _folders(args: Namespace, store: Store) -> list[Path]:
    return [folder for place in store.with_shared for folder in place.files(FOLDERS, args.key)]


def _is_own(archive: Archive, store: Store) -> bool:
    return archive.folder.is_relative_to(store.root)


def _own(args: Namespace, store: Store) -> list[Archive]:
    """What may be searched and pruned."""
    chosen = _chosen(args, store)
    if unknown := [archive for archive in chosen if not _is_own(archive, store)]:
        tell(
            f"warning: {plural(len(unknown), 'old archive')} left out, which may be another Gateway's. "
            "See `keeper-tui archive list` and `keeper-tui archive claim`."
        )
    return [archive for archive in chosen if _is_own(archive, store)]


def _chosen(args: Namespace, store: Store) -> list[Archive]:
    readable = {archive.folder: archive for archive in list_archives(store, args.key)}
    for folder in _folders(args, store):
        if folder not in readable:
            tell(
                f"warning: {folder} is left out, as its manifest cannot be read. grep still reads its files."
            )
    archives = [
        archive for archive in readable.values() if args.generation in (None, archive.manifest.generation)
    ]
    if args.key is not None and not archives:
        which = "" if args.generation is None else f" of generation {args.generation}"
        raise ConfigError(
            f"There is no archive{which} for {args.session_name!r}. See `keeper-tui archive list`.",
            code="usage",
        )
    return archives


def _fields(archive: Archive) -> dict[str, object]:
    made = archive.manifest
    facts = {
        name: getattr(made, name) for name in ("key", "generation", "kind", "created_at", "size", "sha256")
    }
    return {**facts, "messages": made.outline.messages, "path": str(archive.transcript)}


def _summary(archive: Archive, names: Names) -> str:
    made = archive.manifest
    what = f"generation {made.generation}  {made.kind}  {local_time(made.created_at)}  {made.extent}"
    return f"{names.of(made.key)}  {what}\n  {archive.transcript}"


def _summaries(archives: list[Archive], store: Store) -> list[str]:
    names = Names.load(store)
    return [_summary(archive, names) for archive in archives]


def _list(args: Namespace, store: Store) -> int:
    archives = _chosen(args, store)
    if args.json:
        print_json(
            ok=True,
            archives=[{**_fields(archive), "claimed": _is_own(archive, store)} for archive in archives],
        )
    else:
        unknown = "\n  unclaimed: the first release did not record whose Gateway it came from"
        listed = (
            summary + ("" if _is_own(archive, store) else unknown)
            for archive, summary in zip(archives, _summaries(archives, store), strict=True)
        )
        say("\n".join(listed) or "No archives yet. A checkpoint or a rollover makes one.")
    return 0


def _claim(args: Namespace, store: Store) -> int:
    archives = [archive for archive in _chosen(args, store) if not _is_own(archive, store)]
    if archives:
        claim(store, args.key, archives)
    claimed = [Archive.open(store.folder(args.key) / archive.folder.name) for archive in archives]
    if args.json:
        print_json(ok=True, archives=[_fields(archive) for archive in claimed])
    else:
        say("\n".join([*_summaries(claimed, store), f"Claimed {plural(len(claimed), 'archive')}."]))
    return 0


def _show(args: Namespace, store: Store) -> int:
    archive = _chosen(args, store)[-1]
    outline, note = archive.manifest.outline, archive.note()
    gaps = outline.gaps
    if args.json:
        print_json(ok=True, archive={**_fields(archive), "gaps": gaps, "note": note})
    else:
        say("\n  ".join([_summary(archive, Names.load(store)), f"SHA-256 {archive.sha256}", *gaps]))
        say(f"\n{note or 'No note was made from it.'}")
    return 0


def _search(args: Namespace, store: Store) -> int:
    if not args.text.strip():
        raise ConfigError("TEXT is empty. Give the words to look for.", code="usage")
    matches, lines, errors = [], [], []
    for archive in _own(args, store):
        try:
            for found in archive.search(args.text):
                match = _match(archive, found, args.text)
                matches.append(match)
                when = f"  ({local_time(found.at)})" if match["at"] else ""
                lines.append("generation {generation} #{seq} {role}: {excerpt}".format_map(match) + when)
        except (KeeperError, OSError) as error:
            errors.append(KeeperError.of(error))
            tell(f"keeper-tui: {errors[-1]}")
    if args.json:
        print_json(ok=not errors, matches=matches, **first_failure(errors))
    elif matches:
        say("\n".join(lines))
    elif not errors:
        tell("No message holds that text.")
    return KeeperError.exit_status if errors else 0


def _match(archive: Archive, message: Message, text: str) -> dict[str, object]:
    return {
        "generation": archive.manifest.generation,
        "seq": message.seq,
        "role": message.role,
        "at": iso_time(message.moment),
        "excerpt": _excerpt(message, text),
        "path": str(archive.transcript),
    }


def _excerpt(message: Message, text: str) -> str:
    whole = " ".join(message.strings())
    found = max(0, whole.lower().find(text.lower()))
    start, end = max(0, found - _EXCERPT_CHARS), found + len(text) + _EXCERPT_CHARS
    return one_line(with_ellipses(whole[start:end], before=start > 0, after=end < len(whole)))


def _export(args: Namespace, store: Store) -> int:
    archives = _chosen(args, store)
    paragraphs = (f"{paragraph}\n" for archive in archives for paragraph in as_markdown(archive))
    if args.output:
        if args.output.exists():
            raise ConfigError(f"{args.output} exists. Name another file, or remove it first.", code="usage")
        with replacing(args.output.absolute()) as file:
            file.writelines(f"{paragraph}\n".encode() for paragraph in paragraphs)
    if args.json:
        result = {"path": args.output.absolute()} if args.output else {"markdown": "\n".join(paragraphs)}
        print_json(ok=True, archives=[_fields(archive) for archive in archives], **result)
    elif args.output:
        say(f"Wrote {plural(len(archives), 'generation')} to {args.output}")
    else:
        for paragraph in paragraphs:
            say(paragraph)
    return 0


def _verify(args: Namespace, store: Store) -> int:
    faults = {}
    for folder in _folders(args, store):
        try:
            archive = Archive.open(folder)
            if args.generation in (None, archive.manifest.generation):
                faults[folder] = archive.verify() + damage_beside(archive)
        except KeeperError as error:
            faults[folder] = [str(error)]
        except FileNotFoundError:
            faults[folder] = ["manifest.json is missing"]
    if not faults:
        _chosen(args, store)
    journal = [fault for place in store.with_shared for fault in Journal(place).damage(args.key).values()]
    damaged = sum(map(bool, faults.values()))
    if args.json:
        archives = [{"folder": folder, "faults": found} for folder, found in faults.items()]
        damage = KeeperError("Some stored files are damaged.", "Restore them from a backup.", code="damaged")
        errors = [damage] if damaged or journal else []
        print_json(ok=not errors, archives=archives, journal_faults=journal, **first_failure(errors))
    else:
        for folder, found in faults.items():
            say("\n  ".join([f"{'DAMAGED' if found else 'ok'}  {folder}", *found]))
        say("\n".join([*journal, f"{plural(len(faults), 'archive')} checked, {damaged} damaged."]))
    return KeeperError.exit_status if damaged or journal else 0


def _prune(args: Namespace, store: Store) -> int:
    if not (args.keep or args.older_than):
        raise ConfigError("Say what to keep, with --keep N, --older-than DAYS or both.", code="usage")
    made_before = time.time() - args.older_than * _DAY if args.older_than else math.inf
    pruned, errors = [], []
    for key in sorted({archive.manifest.key for archive in _own(args, store)}):
        try:
            pruned += prune(store, key, keep=args.keep or 1, made_before=made_before, delete=args.yes)
        except KeeperError as error:
            tell(f"keeper-tui: {Names.load(store).of(key)} was not pruned: {error}")
            errors.append(error)
    if args.json:
        archives = [_fields(archive) for archive in pruned]
        print_json(ok=not errors, deleted=args.yes, archives=archives, **first_failure(errors))
    else:
        amount = (
            f"{plural(len(pruned), 'archive')}, {file_size(sum(archive.manifest.size for archive in pruned))}"
        )
        verdict = f"Deleted {amount}." if args.yes else f"Would delete {amount}. Add --yes to do it."
        say("\n".join([*_summaries(pruned, store), verdict if pruned else "Nothing to delete."]))
    return KeeperError.exit_status if errors else 0
