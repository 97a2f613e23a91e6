"""The note that a new generation starts from: quoted and listed within a budget, never summarised."""

from keeper_core.note.amending import amend, check_edited, with_brief, with_pin
from keeper_core.note.composing import compose
from keeper_core.note.model import Note, Occasion

__all__ = ["Note", "Occasion", "amend", "check_edited", "compose", "with_brief", "with_pin"]
