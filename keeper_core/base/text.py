"""Numbers as people type them, and text and figures as people read them."""

import math
import re
import shlex
from datetime import datetime, timezone

_NUMBER = re.compile(
    r"([+-]?(?:(?:[1-9]\d{0,2}(?:[,\s]\d{3})+|\d[\d_]*)(?:\.\d+)?|\.\d+)(?:e[+-]?\d+)?)\s?([km]?)"
)
_DURATION = re.compile(r"(\d{1,6}(?:\.\d{1,3})?) ?([mhdw]|(?:min|minute|hour|day|week)s?)")
_SECONDS = {"m": 60, "h": 3_600, "d": 86_400, "w": 604_800}
_SCALE = {"": 1, "k": 1_000, "m": 1_000_000}
# Control characters drive a terminal, bidi overrides reorder it, and half a surrogate pair cannot be encoded.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_CHAT_NAME_CHARS = 100
_FOLDERS = re.compile(r"(?<![\w/:.~-])(?:~/|/[^\s/]+/)(?:[^\s/]+/)*")
_MESSAGE_NUMBERS = re.compile(r": #\d+(?:-\d+)?(?:, (?:#\d+(?:-\d+)?|…))*")
_NO_MARKDOWN = str.maketrans("[]<>", "()()", "*`~|\\")


def parse_number(typed: str) -> float:
    """Read `235000`, `235,000`, `235k` or `1.05M`. A decimal comma could mean two things, so it is refused."""
    match = _NUMBER.fullmatch(typed.strip().lower())
    number = float(re.sub(r"[,\s_]", "", match[1])) * _SCALE[match[2]] if match else math.nan
    if not math.isfinite(number):
        raise ValueError(f"{typed[:40]!r} is not a number. Write it like 235000, 235,000, 235k or 12.5.")
    return round(number, 9)  # 1.005k is 1005, not 1004.999...


def printable(text: str) -> str:
    """Text with line breaks and tabs kept, and all that a terminal would obey spelled out."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return " ".join(printable(text).split())


def shorten(text: str, chars: int) -> str:
    return text if len(text) <= chars else f"{text[:chars]}…"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(seconds: float) -> str:
    """The two largest units: `45s`, `3m 07s`, `5h 02m`, `12d 04h`."""
    minutes, second = divmod(max(0, int(seconds)), 60)
    hours, minute = divmod(minutes, 60)
    days, hour = divmod(hours, 24)
    if days:
        return f"{days}d {hour:02}h"
    if hours:
        return f"{hour}h {minute:02}m"
    return f"{minute}m {second:02}s" if minute else f"{second}s"


def rough_duration(seconds: float) -> str:
    return duration(seconds).split()[0]


def parse_duration(typed: str) -> float | None:
    """The seconds in `30m`, `4 hours`, `1.5d` or `2w`. None for anything else."""
    found = _DURATION.fullmatch(typed.strip().lower())
    return float(found[1]) * _SECONDS[found[2][0]] if found else None


def local_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).astimezone().strftime("%Y-%m-%d %H:%M")


def iso_time(moment: datetime | None) -> str | None:
    return f"{moment.astimezone(timezone.utc):%Y-%m-%dT%H:%M:%SZ}" if moment else None


def iso_stamp(seconds: float) -> str | None:
    return iso_time(datetime.fromtimestamp(seconds, timezone.utc))


def file_size(size: int) -> str:
    return f"{size / 1e6:,.1f} MB" if round(size, -2) >= 1e6 else f"{size / 1e3:.1f} kB"


def text_gauge(share: float) -> str:
    """A bar of ten cells, for where there is no colour."""
    return ("▰" * round(10 * min(1, share))).ljust(10, "▱")


def chat_name(name: str) -> str:
    """A name for a chat or a webhook, in which it is no Markdown and calls nobody."""
    plain = shorten(one_line(name), _CHAT_NAME_CHARS).translate(_NO_MARKDOWN)
    return plain.replace("@", "@\N{ZERO WIDTH SPACE}")


def for_phone(text: str) -> str:
    """The keeper's words without what is of no use away from its machine: folders, and messages' numbers."""
    return _MESSAGE_NUMBERS.sub("", _FOLDERS.sub("", text))


def pasted_command(*words: str, gateway: str) -> str:
    """A command that works as it is pasted. `gateway` is empty where the config has only one."""
    return shlex.join(["keeper-tui", *words, *(["--gateway", gateway] if gateway else [])])


def with_ellipses(text: str, *, before: bool, after: bool = False) -> str:
    """Mark where a longer text goes on before or after this part of it."""
    opening = "…" if before else ""
    ending = "…" if after else ""
    return f"{opening}{text}{ending}"
