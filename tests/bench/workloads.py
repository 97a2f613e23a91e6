"""Recorded conversations as turns that a scripted agent can play, and a model that bills as Anthropic does."""

import hashlib
import json
from collections import Counter
from typing import NamedTuple

from keeper_core.transcript.markers import NOTE_OPENING
from keeper_core.transcript.messages import Message
from keeper_core.transcript.tools import calls_in
from tests.lab.model import AnthropicMessages, ModelServer, Reply, asks_for_an_hour, is_recap, newest_input

DAY = 86_400
RATES = {"input": 5, "cacheRead": 0.5, "cacheWrite": 6.25, "output": 25}  # Claude Opus, as in the recording
CODING, CHAT = "agent:main:coding", "agent:main:main"
UNRECORDED = "calls that OpenClaw does not record"
CHAT_HOURS, TURNS_A_SITTING, FILE_CHARS = (1, 5, 12), 4, 40_000
LEAST_REREADING = {"rollover": 25_000, "compact": 15_000}


class Step(NamedTuple):
    """One tool call. It is played as the reading of a file that holds the recorded call and its result."""

    text: str
    output_tokens: int
    path: str = ""  # that the recorded agent touched
    verb: str = ""


class Turn(NamedTuple):
    at: float  # in seconds from the start
    key: str
    prompt: str
    steps: list[Step]
    answer: tuple[str, int]


def coding_turns(path, times=1):
    """The coding conversation, once or several times in a row."""
    messages, turns = [Message.from_line(line) for line in path.read_bytes().splitlines()], []
    for message in messages:
        if message.is_user:
            turns.append([message])
        elif turns:
            turns[-1].append(message)
    for number in range(times):
        start = 7_200 + number * (messages[-1].at - messages[0].at + 120) - messages[0].at
        for prompt, *rest in turns:
            yield Turn(start + prompt.at, CODING, prompt.text.lstrip("/"), *_work_in(rest))


def _work_in(rows):
    steps, answer = [], "Done."
    for row in rows:
        if row.is_assistant:
            touched = next((file for call in calls_in(row) for file in call.files()), ("", ""))
            steps.append(Step("", row.usage.output, *touched))
            answer = row.text or "Done."
        if steps:
            content = json.dumps(row.raw.get("content"), ensure_ascii=False).replace("\\n", "\n")
            steps[-1] = steps[-1]._replace(text=(steps[-1].text + content)[:FILE_CHARS])
    return steps[:-1], (answer, steps[-1].output_tokens if steps else 1)


def chat_turns(path, days):
    texts = iter(Message.from_line(line).text for line in path.read_bytes().splitlines())
    for start in (day * DAY + hour * 3_600 for day in range(days) for hour in CHAT_HOURS):
        for number in range(TURNS_A_SITTING):
            prompt, answer = next(texts), next(texts)
            yield Turn(start + 90 * number, CHAT, prompt, [], (answer, len(answer) // 4))


class Agent:
    """Plays turns. After a cut it reads at least a fixed amount again, and any file that it edits and cannot see."""

    def __init__(self, workspace, turns):
        self.workspace, self.files_made = workspace, 0
        self.edits = [step.path for turn in turns for step in turn.steps if step.verb == "edited"]
        self.contents, self.marks = {}, {}  # by path: its longest reading, and a word from each reading
        self.owed = self.reread = 0  # in tokens
        self.sent = ""  # to the model, in its latest call

    def replies(self, turn):
        for step in turn.steps:
            while self.owed > 0:
                yield self._again(next(filter(self._is_out_of_sight, self.edits), ""))
            if step.verb == "edited":
                if self._is_out_of_sight(step.path):
                    yield self._again(step.path)
                self.edits.pop(0)
            yield self._reading(step)
        yield Reply(turn.answer[0], output_tokens=turn.answer[1])

    def _is_out_of_sight(self, path):
        return path in self.contents and not any(mark in self.sent for mark in self.marks[path])

    def _again(self, path):
        line = "a line of a file that was read before\n"
        text = self.contents.get(path) or line * (min(4 * self.owed, FILE_CHARS) // len(line) + 1)
        self.owed, self.reread = self.owed - len(text) // 4, self.reread + len(text) // 4
        return self._reading(Step(text, 30, path, "read"))

    def _reading(self, step):
        self.files_made += 1
        file, mark = self.workspace / f"step-{self.files_made}.txt", f"<reading {id(self)} {self.files_made}>"
        file.write_text(f"{mark}\n{step.text}")
        if step.path and step.verb in ("read", "written"):
            self.contents[step.path] = max(self.contents.get(step.path, ""), step.text, key=len)
            self.marks.setdefault(step.path, []).append(mark)
        return Reply(tool=("read", {"path": str(file)}), output_tokens=step.output_tokens)


class Biller(ModelServer):
    """Bills a quarter of the characters that it is sent. It caches each marked prefix, for as long as is asked."""

    def __init__(self, clock):
        super().__init__(AnthropicMessages)
        self.clock, self.expiries, self.bill = clock, {}, Counter()
        self.agent = self.replies = self.cue = None
        self.workload = ""

    def take(self, request):
        newest, blocks = newest_input(request), list(_blocks_of(request))
        if is_recap(request):
            reply, purpose = Reply(), UNRECORDED
        elif self.replies and self.cue in newest:
            self.agent.sent = "".join(text for text, _ in blocks)
            reply, purpose = next(self.replies), self.workload
            self.replies = self.replies if reply.tool else None
        elif NOTE_OPENING in newest:
            reply, purpose = Reply(), self.workload
        else:
            reply, purpose = Reply("NO_REPLY"), _background_purpose(newest)
        is_long = asks_for_an_hour(request)
        reply.prompt_tokens, reply.cached_tokens = self._cache(blocks, 3_600 if is_long else 300)
        written = (reply.prompt_tokens - reply.cached_tokens) * (
            2 * RATES["input"] if is_long else RATES["cacheWrite"]
        )
        self.bill[purpose] += (
            written + reply.cached_tokens * RATES["cacheRead"] + reply.output_tokens * RATES["output"]
        ) / 1e6
        self.metered.clear()
        return reply

    def _cache(self, blocks, seconds):
        """Return the tokens of the prompt, and of its longest prefix that is cached."""
        digest, chars, cached, now = hashlib.sha256(), 0, 0, self.clock()
        for text, is_marked in blocks:
            digest.update(text.encode(errors="replace"))
            name, chars = digest.digest(), chars + len(text)
            is_cached = self.expiries.get(name, 0) > now
            cached = chars if is_cached else cached
            if is_marked or is_cached:
                self.expiries[name] = now + seconds
        return chars // 4, cached // 4


def _blocks_of(request):
    """Each block of a request as text, with whether the prefix up to it is to be cached."""
    contents = [
        request.get("tools", []),
        request.get("system", []),
        *(one["content"] for one in request["messages"]),
    ]
    for content in contents:
        for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            bare = {name: value for name, value in block.items() if name != "cache_control"}
            yield json.dumps(bare, ensure_ascii=False, sort_keys=True), "cache_control" in block


def _background_purpose(prompt):
    if "[cron:" in prompt[:100]:
        return "OpenClaw's own jobs"
    return "heartbeats" if "heartbeat" in prompt.lower()[-3000:] else UNRECORDED
