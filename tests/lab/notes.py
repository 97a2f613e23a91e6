"""Transcripts in the shapes that both real Gateways store, and a desk at which to make notes from them."""

import re
from dataclasses import replace

import msgspec

from keeper_core.config import Config, Rules
from keeper_core.config.schema import ConfigFile
from keeper_core.gateway.capabilities import Capabilities
from keeper_core.gateway.sessions import Session, Status
from keeper_core.gateway.setup import Setup
from keeper_core.gateway.wire import decode
from keeper_core.note import NoteRequest, compose
from keeper_core.note.quotes import LABEL, Heading
from keeper_core.state.store import Store
from keeper_core.transcript.messages import Message
from tests.lab.archives import Lineage

KEY = "agent:main:billing"
MARKER = "keeper-handover-0123456789abcdef"
SHA256 = "5e" * 32
HEARTBEAT = "[OpenClaw heartbeat poll]"


def asked(text, provenance=None, **meta):
    return Message({"role": "user", "content": text, "provenance": provenance, "__openclaw": meta})


def answered(text, *blocks, **fields):
    content = [*blocks, {"type": "text", "text": text}]
    return Message({"role": "assistant", "content": content, "stopReason": "stop", **fields})


def injected(text):
    return answered(text, provider="openclaw", model="gateway-injected")


def used(tool, saying="", output="ok", failed=False, **arguments):
    """A tool call and its result."""
    call = {"type": "toolCall", "id": "call-1", "name": tool, "arguments": arguments}
    result = {"role": "toolResult", "toolCallId": "call-1", "content": output, "isError": failed}
    return [answered(saying, call, stopReason="toolUse"), Message(result)]


def quotes_in(text):
    """Each quotation as (speaker, words)."""
    label = rf"\[(?={LABEL})(?:\d+:\d+ )?([^\]\n]*)\] "
    headings = "|".join(heading.value for heading in Heading)
    end = rf"\n\[(?:{LABEL}|[\d-]{{10}}\]\n|… [^\n]* for room)|\n\n(?:{headings})\n|"
    end += r"\n+End of the quoted|\n- (?:Ledger|Task|Scheduled)|\Z"
    return re.findall(rf"^{label}(.*?)(?={end})", text, re.M | re.S)


def words_in(text):
    return [words for _, words in quotes_in(text)]


class Desk:
    """Stands for the Gateway too: `answers` holds its reply to each method."""

    def __init__(self, folder):
        self.folder, self.workspace = folder, folder / "workspace"
        self.workspace.mkdir()
        self.env = {"HOME": str(folder), "PATH": ""}
        self.tables = {}
        self.answers = {}
        self.is_on_this_machine = True
        status = Status(Session(KEY, label="Billing"), None, (), (), ())
        transcript = folder / "my archives/0003-20260101/transcript.jsonl"
        self.note_request = NoteRequest(status, Rules(), 4, "240,000 tokens", MARKER, transcript, SHA256)

    @property
    def can(self):
        return Capabilities.of(self.answers)

    async def read(self, kind, method, **params):
        answer = self.answers[method]
        return decode(kind, answer(params) if callable(answer) else answer, method)

    def archive(self, *generations):
        """Archive these generations, and return them newest first, as the note wants them."""
        lineage = Lineage(Store(self.folder / "state"), KEY)
        archives = tuple(reversed([lineage.add(messages) for messages in generations]))
        self.note_request = replace(self.note_request, generation=archives[0].manifest.generation + 2)
        return archives

    async def note(self, messages=(), **changes):
        config = Config(self.folder / "config.toml", msgspec.convert(self.tables, ConfigFile), env=self.env)
        setup = Setup(workspaces={"main": self.workspace}, has_memory="memory.search" in self.answers)
        return await compose(self, setup, config, replace(self.note_request, **changes), iter(messages))

    async def text(self, messages=(), **changes):
        return (await self.note(messages, **changes)).text
