"""An archive as Markdown for people to read. The transcript beside it stays the exact record."""

import json
import re
from collections.abc import Iterator

from keeper_core.base.text import local_time, one_line, plural, printable
from keeper_core.state.archive import Archive
from keeper_core.transcript.messages import Message
from keeper_core.transcript.speech import is_prompt, speaker_of
from keeper_core.transcript.tools import calls_in, results_in

# A viewer would run, hide or fetch what follows these. Viewers disagree on where inline code ends, so a
# message that holds one anywhere is fenced whole.
_ACTIVE_MARKUP = re.compile(r"<[A-Za-z/!?]|!\[|\]:")


def as_markdown(archive: Archive) -> Iterator[str]:
    """Paragraphs, one message at a time. Nothing that a message holds can end its own quote."""
    made, outline = archive.manifest, archive.manifest.outline
    yield f"# {_inert(made.key)}, generation {made.generation}"
    facts = [
        f"{plural(outline.messages, 'message')}, archived {local_time(made.created_at)} ({made.kind})",
        f"SHA-256 of the transcript: `{made.sha256}`",
        *outline.gaps,
    ]
    yield "\n".join(f"- {fact}" for fact in facts)
    for message in archive.messages():
        yield f"## {message.seq or 'Late'}. {_inert(_author(message))}, {local_time(message.at)}"
        yield from _body(message)


def _author(message: Message) -> str:
    for result in results_in(message):
        return "tool result" if result.worked else "tool error"
    return speaker_of(message) if is_prompt(message) else message.role


def _body(message: Message) -> Iterator[str]:
    if message.thinking:
        yield f"*Thinking:*\n{_quoted(message.thinking)}"
    if message.text and message.role != "toolResult":
        yield _quoted(message.text)
    for call in calls_in(message):
        arguments = json.dumps(call.arguments, indent=2, ensure_ascii=False)
        yield f"*Calls {_inert(call.name)}:*\n{_fenced(arguments)}"
    yield from (_fenced(result.output) for result in results_in(message) if result.output)
    if message.media or message.lacks_media:
        yield "*An attachment: see the transcript.*"


def _inert(name: str) -> str:
    return re.sub(r"[\\<\[`]", r"\\\g<0>", one_line(name))


def _quoted(text: str) -> str:
    shown = _fenced(text) if _ACTIVE_MARKUP.search(text) else printable(text)
    return "\n".join(f"> {line}".rstrip() for line in shown.split("\n"))


def _fenced(text: str) -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}\n{printable(text)}\n{fence}"
