"""`keeper-tui archive`: list, read, search and verify archives. It needs no Gateway."""

from argparse import ArgumentParser, Namespace
from datetime import datetime

from keeper_core.archive import Archive, list_archives
from keeper_core.archive.archive import FOLDERS, strings_in
from keeper_core.config import Config, normal_key
from keeper_core.errors import ConfigError, KeeperError
from keeper_core.gateway.messages import Message
from keeper_core.store import Store
from keeper_core.text import file_size, one_line, plural
from keeper_tui.output import print_json, say, tell

_EXCERPT_CHARS = 100


def add_arguments(parser: ArgumentParser) -> None:
    parser.set_defaults(act=_list, key=None, generation=None)
    actions = parser.add_subparsers(metavar="ACTION", title="actions")
    for name, act, summary in [
        ("list", _list, "list archives (the default)"),
        ("show", _show, "print a transcript, by default the newest"),
        ("note", _note, "print the note that was made from an archive"),
        ("search", _search, "find messages that hold a text, in any letter case"),
        ("verify", _verify, "check every file against its SHA-256; exit 1 on a fault"),
    ]:
        action = actions.add_parser(name, help=summary, description=summary)
        action.set_defaults(act=act)
        optional = name in ("list", "verify")
        action.add_argument(
            "key", metavar="KEY", type=normal_key, nargs="?" if optional else None, help="the session's key"
        )
        if name == "search":
            action.add_argument("text", metavar="TEXT", help="plain text, not a pattern")
        action.add_argument("--generation", type=int, metavar="N", help="only this generation")
        if name not in ("show", "note"):
            action.add_argument("--json", action="store_true", help="print one JSON object")


def run(args: Namespace, config: Config) -> int:
    return int(args.act(args, Store.from_config(config)))


def _chosen(args: Namespace, store: Store) -> list[Archive]:
    archives = [
        one for one in list_archives(store, args.key) if args.generation in (None, one.manifest.generation)
    ]
    if args.key is not None and not archives:
        which = "" if args.generation is None else f" of generation {args.generation}"
        raise ConfigError(
            f"There is no archive{which} for {args.key!r}. See `keeper-tui archive list`.", code="usage"
        )
    return archives


def _when(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).astimezone().strftime("%Y-%m-%d %H:%M")


def _list(args: Namespace, store: Store) -> int:
    archives = _chosen(args, store)
    if args.json:
        print_json(ok=True, archives=[_fields(archive) for archive in archives])
    elif not archives:
        say("No archives yet. A checkpoint or a rollover makes one.")
    for archive in [] if args.json else archives:
        made = archive.manifest
        size = f"{plural(made.outline.messages, 'message')}, {file_size(made.size)}"
        say(
            f"{one_line(made.key)}  generation {made.generation}  {made.kind}  {_when(made.created_at)}  {size}"
        )
        say(f"  {archive.transcript}")
    return 0


def _fields(archive: Archive) -> dict[str, object]:
    made = archive.manifest
    facts = {
        name: getattr(made, name) for name in ("key", "generation", "kind", "created_at", "size", "sha256")
    }
    return {**facts, "messages": made.outline.messages, "path": str(archive.transcript)}


def _show(args: Namespace, store: Store) -> int:
    for message in _chosen(args, store)[-1].messages():
        say(f"#{message.seq} {message.role}, {_when(message.at)}\n" + "\n".join(strings_in(message)) + "\n")
    return 0


def _note(args: Namespace, store: Store) -> int:
    archive = _chosen(args, store)[-1]
    if (note := archive.note()) is None:
        raise KeeperError(f"No note was made from {archive.folder}. Try another --generation.")
    say(note)
    return 0


def _search(args: Namespace, store: Store) -> int:
    if not args.text.strip():
        raise ConfigError("TEXT is empty. Give the words to look for.", code="usage")
    matches = [
        {
            "generation": archive.manifest.generation,
            "seq": found.seq,
            "role": found.role,
            "excerpt": _excerpt(found, args.text),
            "path": str(archive.transcript),
        }
        for archive in _chosen(args, store)
        for found in archive.search(args.text)
    ]
    if args.json:
        print_json(ok=True, matches=matches)
    elif not matches:
        tell("No message holds that text.")
    for match in [] if args.json else matches:
        say("generation {generation} #{seq} {role}: {excerpt}".format_map(match))
    return 0


def _excerpt(message: Message, text: str) -> str:
    whole = " ".join(strings_in(message))
    found = max(0, whole.lower().find(text.lower()))
    start, end = max(0, found - _EXCERPT_CHARS), found + len(text) + _EXCERPT_CHARS
    return one_line(f"{'…' * bool(start)}{whole[start:end]}{'…' * (end < len(whole))}")


def _verify(args: Namespace, store: Store) -> int:
    faults = {}
    for folder in store.files(FOLDERS, args.key):
        try:
            archive = Archive.open(folder)
            if args.generation in (None, archive.manifest.generation):
                faults[folder] = archive.verify()
        except (KeeperError, FileNotFoundError) as error:
            faults[folder] = [f"its manifest cannot be read: {error}"]
    if not faults:
        _chosen(args, store)
    ok = not any(faults.values())
    if args.json:
        print_json(ok=ok, archives=[{"folder": folder, "faults": found} for folder, found in faults.items()])
    else:
        for folder, found in faults.items():
            say(f"{'DAMAGED' if found else 'ok'}  {folder}" + "".join(f"\n  {fault}" for fault in found))
        say(f"{plural(len(faults), 'archive')} checked, {sum(map(bool, faults.values()))} damaged.")
    return 0 if ok else 1
