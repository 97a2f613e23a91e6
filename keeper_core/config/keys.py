"""Session keys and globs as people type them."""

import re
from fnmatch import fnmatchcase

_OPAQUE_ID = re.compile(
    r"(?:^|:)signal:group:(?P<group>[^:]+)|^(?:agent:[^:]*:)?matrix:(?:channel|group):(?P<room>.+)", re.I
)


def normal_key(typed: str) -> str:
    """A key as the Gateway spells it: in lower case, but for the id of a Signal group or a Matrix room."""
    key = typed.strip()
    if not (found := _OPAQUE_ID.search(key)):
        return key.lower()
    start, end = found.span("group" if found["group"] else "room")
    return (
        key[:start].lower() + re.sub(":thread:", ":thread:", key[start:end], flags=re.I) + key[end:].lower()
    )


def is_whole_key(typed: str) -> bool:
    """Whether it is a key as the Gateway lists it, and no label or short name."""
    return typed.startswith(("agent:", "global:")) or typed == "global"


def is_glob(pattern: str) -> bool:
    return any(sign in pattern for sign in "*?[")


def matches_glob(key: str, pattern: str) -> bool:
    """A glob that does not spell out the channel has lost its capitals, so it matches in any case."""
    return is_glob(pattern) and (fnmatchcase(key, pattern) or fnmatchcase(key.lower(), pattern))
