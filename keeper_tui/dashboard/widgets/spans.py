"""Styled text as plain tuples. Nothing here reads markup, so what users wrote stays text."""

from functools import lru_cache
from pathlib import Path

from rich.style import Style as RichStyle
from textual.content import Content
from textual.style import Style

from keeper_core.base.secret_masks import mask
from keeper_core.base.text import one_line, printable
from keeper_core.config import Config
from keeper_core.config.files import home_of

Span = tuple[str, str]  # text, and a Textual style
Line = tuple[Span, ...]

PLAIN, BOLD = "", "bold"
MUTED, FAINT = "$foreground 65%", "$foreground 30%"
CALM, GOOD = "$text-primary", "$text-success"
WARNING, ALARM = "$text-warning", "$text-error"


def line(*parts: str | Span) -> Line:
    return tuple((part, PLAIN) if isinstance(part, str) else part for part in parts)


def content(*parts: str | Span) -> Content:
    return Content.assemble(*parts)


def resolved(base: Style, style: str) -> RichStyle:
    """`style` in the current theme's colours, blended onto `base`."""
    return (base + Style.parse(style) if style else base).rich_style


def safe(text: str) -> str:
    """Somebody else's text, with credentials masked and escape sequences spelled out."""
    return printable(mask(text)[0]).expandtabs(4)


@lru_cache(maxsize=1024)
def safe_line(text: str) -> str:
    return one_line(mask(text)[0])


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:] + ("" if text.endswith(".") or "/" in text.rpartition(" ")[2] else ".")


def short_path(path: Path, config: Config) -> str:
    home = home_of(config.env)
    return one_line(str("~" / path.relative_to(home) if path.is_relative_to(home) else path))
