"""A label for a nameless session, which OpenClaw would otherwise title after the note."""

import re

from keeper_core.base.text import one_line, shorten
from keeper_core.gateway.sessions import Session

_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}|^(?:dashboard:|ios-|node-)")
_LABEL_CHARS = 48


def label_for(session: Session, first_request: str) -> str:
    """The end of its key, or its first request if that is an id. Empty for a session that has a name."""
    if session.label or session.display_name:
        return ""
    if is_named_by_id(session) and one_line(first_request):
        return label_from(first_request)
    return label_from(session.name)


def is_named_by_id(session: Session) -> bool:
    return bool(_ID.search(session.name))


def label_from(text: str) -> str:
    return shorten(one_line(text), _LABEL_CHARS)


def made_unique(label: str, marker: str) -> str:
    """The label for when another session has it already."""
    return f"{label} {marker[-4:]}"


def is_label_from(label: str, text: str) -> bool:
    return label in (label_from(text), made_unique(label_from(text), label))
