"""The demo Gateway dressed as a real one of the lab: no sessions, and an agent that asks the ModelServer."""

import json

import httpx

from keeper_core.demo import DemoGateway
from keeper_core.demo.model import Answer, ToolCall
from keeper_core.demo.world import World
from keeper_core.transcript.messages import Message
from tests.lab.openclaw import lab_model

ROLES = {"user": "user", "assistant": "assistant", "toolResult": "tool"}


class LabDemo:
    version = "demo"

    def __init__(self, home, model):
        self.home, self.model = home, model
        models = {f"lab/{name}": lab_model(name) for name in ("small", "large")}
        self.demo = DemoGateway(World(home, self._ask, {"main": "lab/small"}, models))
        self.token = self.demo.token

    @property
    def url(self):
        return self.demo.url

    @property
    def port(self):
        return self.demo.port

    def start(self):
        self.demo.start()
        return self

    def stop(self):
        self.demo.stop()

    def restart(self):
        self.demo.restart()

    def compact_with_note(self):
        """As after `companion install --compaction`. Needs a demo of its own."""
        setting = {"agents": {"defaults": {"compaction": {"provider": "keeper-tui"}}}}
        self.demo.apply(lambda world: world.config.update(setting))

    def idle_for(self, seconds):
        """Turn the clock on, with a rule that resets a session after an hour of that. Needs a demo of its own."""

        def turn_on(world):
            clock = world.clock
            world.config["session"] = {"reset": {"mode": "idle", "idleMinutes": 60}}
            world.clock = lambda: clock() + seconds

        self.demo.apply(turn_on)

    async def _ask(self, prompt):
        request = {"model": prompt.model.partition("/")[2], "messages": as_chat(prompt.messages)}
        async with httpx.AsyncClient(trust_env=False, verify=False, timeout=None) as client:
            response = await client.post(f"{self.model.url}/chat/completions", content=json.dumps(request))
        if response.is_error:
            return Answer(error=f"{response.status_code} {response.json()['error']['message']}")
        return answer_in(response.text)


def as_chat(messages):
    """Reset rows and injected messages never reach the model."""
    seen = [raw for raw in messages if raw["role"] in ROLES and raw.get("model") != "gateway-injected"]
    chat = [{"role": ROLES[raw["role"]], "content": Message(raw).text} for raw in seen]
    return [{"role": "system", "content": "You are a personal assistant."}, *chat]


def answer_in(stream):
    chunks = [json.loads(line[6:]) for line in stream.split("\n") if line.startswith("data: {")]
    said = {name: part for chunk in chunks for one in chunk["choices"] for name, part in one["delta"].items()}
    call = said["tool_calls"][0]["function"] if "tool_calls" in said else None
    usage = chunks[-1].get("usage", {})
    return Answer(
        text=said.get("content", ""),
        thinking=said.get("reasoning_content", ""),
        tool=call and ToolCall(call["name"], json.loads(call["arguments"])),
        prompt_tokens=usage.get("prompt_tokens"),
        cached_tokens=usage.get("prompt_tokens_details", {}).get("cached_tokens", 0),
        output_tokens=usage.get("completion_tokens", 0),
    )
