"""`keeper-tui history`: what the keeper has done, and what it has seen others do."""

from argparse import ArgumentParser, Namespace
from typing import Any, NamedTuple

from keeper_core.base.errors import KeeperError, NoSessionError
from keeper_core.base.text import iso_stamp, local_time, one_line
from keeper_core.config import Config, normal_key
from keeper_core.config.keys import is_whole_key
from keeper_core.keeper import locate
from keeper_core.state.archive import TRANSCRIPT
from keeper_core.state.journal import Journal, Record
from keeper_core.state.names import Names
from keeper_core.state.store import Store
from keeper_tui.cli.output import add_json_flag, print_json, say, show, tell
from keeper_tui.cli.runner import on_each, waited_for

_SHOWN = 40


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = f"Newest first. It needs no Gateway. It prints {_SHOWN} entries, and --json gives all."
    parser.add_argument("key", metavar="KEY", type=normal_key, nargs="?", help="only this session")
    add_json_flag(parser)


class _Entry(NamedTuple):
    gateway: str
    store: Store
    record: Record
    name: str


def run(args: Namespace, config: Config) -> int:
    key, entries = args.key, []
    for _, gateway in waited_for(on_each(config, locate)):
        if isinstance(gateway, KeeperError):
            raise gateway
        journal = Journal(Store.from_config(gateway))
        names = Names.load(journal.store)
        entries += [
            _Entry(gateway.label, journal.store, record, names.of(record.key))
            for record in journal.history(key)
        ]
        for fault in journal.damage(key).values():
            tell(f"warning: {fault}")
    if key and not (entries or is_whole_key(key)):
        raise NoSessionError(key)
    entries.sort(key=lambda entry: -entry.record.at)
    if args.json:
        print_json(ok=True, entries=list(map(_fields, entries)))
    elif entries:
        _print(entries)
    else:
        say("Nothing yet. Checkpoints, rollovers, compactions and undos will be listed here.")
    return 0


def _fields(entry: _Entry) -> dict[str, Any]:
    record = entry.record
    places = (
        store.folder(record.key) / str(record.archive) / TRANSCRIPT for store in entry.store.with_shared
    )
    return {
        "at": iso_stamp(record.at),
        "key": record.key,
        "gateway": entry.gateway or None,
        "kind": record.kind,
        "summary": record.summary,
        "warnings": record.warnings,
        "archive": next((path for path in places if record.archive and path.exists()), None),
    }


def _print(entries: list[_Entry]) -> None:
    from rich.table import Column, Table  # JSON output should not pay for this import

    columns = Column("When", no_wrap=True), "Event", Column("Session", overflow="fold"), "Summary"
    table = Table(*columns, box=None, pad_edge=False)
    for gateway, _, record, name in entries[:_SHOWN]:
        session = name + (gateway and f" on {gateway}")
        summary = " Warning: ".join([record.summary, *record.warnings])
        table.add_row(local_time(record.at), record.kind, one_line(session), one_line(summary))
    show(table)
    if entries[_SHOWN:]:
        say(f"and {len(entries) - _SHOWN:,} older, which --json lists")
