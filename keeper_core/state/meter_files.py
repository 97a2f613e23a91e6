"""Moving the meter files of formats 2 and 3 into the ledger. Each line is a JSON array that starts with a tag."""

from collections.abc import Iterable
from operator import attrgetter
from pathlib import Path
from typing import Any

import msgspec

from keeper_core.state.ledger_file import LedgerFile
from keeper_core.state.ledger_rows import About, Choice, Counted, Look, Remainder
from keeper_core.state.meter import Meter
from keeper_core.transcript.calls import ModelCall
from keeper_core.transcript.lines import read_lines

_FACTS = {"look": Look, "about": About, "archive": Counted}


def read_meter_file(file: LedgerFile, path: Path) -> Meter | None:
    """Read a file into an unsaved meter. None if it does not say whose it is.

    A torn line is skipped: the Gateway's totals then stand in for its call.
    """
    with path.open("rb") as lines:
        entries = [entry for _, entry in read_lines(lines, _decode, lambda number: None)]
    key = next((entry for tag, entry in entries if tag == "session"), None)
    if key is None:
        return None
    meter = Meter(file, key)
    calls = _each_once(entry for tag, entry in entries if tag == "request")
    meter.add_calls(calls)
    for remainder in {entry.session_id: entry for tag, entry in entries if tag == "remainder"}.values():
        meter.add_remainder(remainder)
    for tag, entry in entries:
        if tag in _FACTS:
            meter.add(entry)
        elif tag == "economy" and calls:
            meter.add(Choice(entry, calls[-1].at))
    return meter


def _decode(line: bytes) -> tuple[str, Any]:
    entry = msgspec.json.decode(line, type=list)
    match entry:
        case ["request", *_]:
            return "request", msgspec.convert(entry, ModelCall)
        case ["session", str(key)]:
            return "session", key
        case ["economy", int() | None as tokens, *_]:
            return "economy", tokens
        case ["remainder", str(session_id), calls]:
            return "remainder", Remainder(session_id, msgspec.convert(calls, list[ModelCall]))
        case [str(tag), *fields] if tag in _FACTS:
            return tag, msgspec.convert(fields, _FACTS[tag])
    return "", None


def _each_once(calls: Iterable[ModelCall]) -> list[ModelCall]:
    """Sort calls by time, each as the newest rules first counted it.

    Format 2 also stored metered calls, which give way from the first call that was read.
    """
    by_id: dict[str, ModelCall] = {}
    for call in calls:
        if call.id not in by_id or by_id[call.id].rules < call.rules:
            by_id[call.id] = call
    ordered = sorted(by_id.values(), key=attrgetter("at"))
    start = next((index for index, call in enumerate(ordered) if not call.is_metered), None)
    if start is None:
        return ordered
    first = ordered[start]  # its own point may be dated a little earlier
    earlier = [call for call in ordered[:start] if (call.prompt, call.output) != (first.prompt, first.output)]
    return earlier + [call for call in ordered[start:] if not call.is_metered]
