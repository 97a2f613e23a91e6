"""Someone who talks to the agent, over a connection of their own."""

import asyncio
import inspect
import time
import uuid

from keeper_core.gateway.messages import turn_result
from keeper_core.gateway.scope import addressed
from keeper_core.gateway.settings import patch_without_admin
from keeper_core.state.names import Names
from keeper_core.transcript.calls import calls_among
from keeper_core.transcript.messages import Message


def unique(word):
    """Text that no other test on the shared Gateway will send."""
    return f"{word}-{uuid.uuid4().hex[:10]}"


async def eventually(check, seconds=120):
    """Wait for `check()`, plain or async, to give something true, and return that."""
    began = time.monotonic()
    while True:
        result = check()
        if result := await result if inspect.isawaitable(result) else result:
            return result
        waited = time.monotonic() - began
        assert waited < seconds, f"still not true after {seconds} s"
        # A check may cost the Gateway more than the work that is awaited.
        await asyncio.sleep(min(0.03 + waited / 5, 0.5))


class User:
    def __init__(self, gateway, model, key):
        self.gateway, self.model, self.key = gateway, model, key
        self.name = Names().of(key)  # while it has no label

    def in_session(self, key):
        return User(self.gateway, self.model, key)

    async def call(self, method, **params):
        return await self.gateway.connection.request(method, addressed(params))

    async def send(self, text):
        run = await self.call("chat.send", sessionKey=self.key, message=text, idempotencyKey=unique("send"))
        return run["runId"]

    async def say(self, text, reply=None, **how):
        """One whole turn. `reply` and `how` script the model's answer, as in ModelServer.when."""
        if reply is not None:
            how["text"] = reply
        if how:
            self.model.when(text, **how)
        return await self.finish(await self.send(text))

    async def begin_turn(self, prompt, **how):
        """Start a turn that runs until the returned Reply is released."""
        reply = self.model.when(prompt, held=True, **how)
        run_id = await self.send(prompt)
        await eventually(reply.asked.is_set)
        return reply, run_id

    async def finish(self, run_id):
        result = await turn_result(self.gateway, run_id, 120)
        await self.until_idle()
        return result

    async def until_idle(self, seconds=120):
        async def idle():
            history = await self.gateway.connection.read(
                "chat.history", addressed({"sessionKey": self.key, "limit": 1})
            )
            return not history["sessionInfo"].get("hasActiveRun")

        await eventually(idle, seconds)

    async def clear(self):
        """Type /new, and wait for the Gateway's answer."""
        before = {message.id for message in await self.messages()}
        await self.send("/new")

        async def answered():
            return any("New session started" in m.text and m.id not in before for m in await self.messages())

        await eventually(answered)
        await self.until_idle()

    async def delete(self):
        await self.call("sessions.delete", key=self.key)

    async def reset(self):
        """Reset it as a client does, which leaves the same traces as /new from a chat."""
        await self.call("sessions.reset", key=self.key)

    async def inject(self, text):
        """An assistant message that costs no turn."""
        await self.call("chat.inject", sessionKey=self.key, message=text)

    async def choose(self, **settings):
        """As an admin, a model would become the default of the shared Gateway on some releases."""
        if "model" in settings and self.gateway.can.sets_model_without_admin:
            await patch_without_admin(self.gateway, self.key, model=settings.pop("model"))
        if settings:
            await self.call("sessions.patch", key=self.key, **settings)

    async def row(self):
        return (await self.call("sessions.describe", key=self.key))["session"]

    async def messages(self):
        tail = await self.gateway.connection.read(
            "sessions.get", addressed({"key": self.key, "limit": 100_000})
        )
        return [Message(raw) for raw in tail["messages"]]

    async def calls(self):
        """The model calls of its current generation."""
        return calls_among(await self.messages())

    async def next_context(self, **how):
        """All that the model sees when the user speaks next. `how` scripts its answer."""
        self._probe = unique("go-on")
        await self.say(self._probe, **how)
        return self.model.context_for(self._probe)

    def models_asked(self):
        """In the turn of the latest `next_context`, in order."""
        return [request["model"] for request in self.model.requests_for(self._probe)]
