"""The note that a new generation starts from: quoted and listed within a budget, never summarised."""

from keeper_core.note.amendments import amend, check_edited, leaves_a_request_open, with_brief, with_pin
from keeper_core.note.composer import compose
from keeper_core.note.model import Note, NoteRequest

__all__ = [
    "Note",
    "NoteRequest",
    "amend",
    "check_edited",
    "compose",
    "leaves_a_request_open",
    "with_brief",
    "with_pin",
]
