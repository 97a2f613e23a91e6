"""The one reader of JSON Lines. A damaged line is reported and skipped, so it costs only itself."""

import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")
OnDamage = Callable[[int], None]  # is told the line's number


def json_object(line: bytes) -> dict[str, Any]:
    """Parse one line, or raise ValueError."""
    try:
        return msgspec.json.decode(line, type=dict)
    except msgspec.DecodeError:  # it is the faster one, but refuses half a surrogate pair
        parsed = json.loads(line)
        if isinstance(parsed, dict):
            return parsed
        raise


def read_lines(
    lines: Iterable[bytes], parse: Callable[[bytes], T], on_damage: OnDamage = lambda number: None
) -> Iterator[tuple[int, T]]:
    """Yield what each sound line holds, with the offset at which the line begins."""
    offset = 0
    for number, line in enumerate(lines, 1):
        try:
            parsed = parse(line)
        except (ValueError, RecursionError):
            if line.strip():
                on_damage(number)
        else:
            yield offset, parsed
        offset += len(line)
