"""A relay between a keeper and its Gateway, which delays, drops, rewrites and reorders frames."""

import asyncio
import json
import logging
import random
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from websockets.asyncio.client import connect
from websockets.asyncio.server import serve
from websockets.exceptions import WebSocketException

CUTOVERS = ("sessions.rewind", "sessions.reset")
TURNS = ("chat.send", "agent")  # by which the keeper gives the agent a text
# Or its complaint about `doctor`'s plain HTTP probe would show on the stderr of a command in this process.
logging.getLogger("websockets.server").addHandler(logging.NullHandler())


@dataclass
class Trap:
    """What happens to the next `times` requests that match. The hooks are async and take no argument."""

    methods: tuple[str, ...]  # none means any
    times: float = 1
    where: Callable = lambda params: True
    before: Callable | None = None  # before the Gateway gets the request
    after: Callable | None = None  # once it has answered, before the keeper knows
    answer: dict | None = None  # given in the Gateway's place
    rewrite: Callable | None = None  # changes the reply's payload in place
    hang_up: bool = False  # drop the connection instead of passing the request on
    lose_reply: bool = False
    sprung: asyncio.Event = field(default_factory=asyncio.Event)


class Relay:
    def __init__(self, gateway_url, *, jitter=0.0, seed=0):
        self.gateway_url, self.jitter = gateway_url, jitter
        self.requests = []  # (method, params) of all that reached the Gateway
        self.accepted = []  # the methods that it answered with ok
        self.traps = []
        self._random = random.Random(seed)
        self._tasks = set()

    async def __aenter__(self):
        self._server = await serve(
            self._serve, "127.0.0.1", 0, max_size=None, compression=None, close_timeout=1
        )
        self.url = f"ws://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        await self._server.wait_closed()
        await asyncio.gather(*self._tasks)

    def trap(self, *methods, **how):
        self.traps.append(trap := Trap(methods, **how))
        return trap

    def sent(self, *methods):
        return [params for method, params in self.requests if method in methods]

    @property
    def cutovers(self):
        return [method for method in self.accepted if method in CUTOVERS]

    async def _serve(self, keeper):
        with suppress(OSError, WebSocketException):
            async with connect(self.gateway_url, max_size=None, proxy=None, compression=None) as gateway:
                replies, exchanges = {}, []
                downstream = asyncio.create_task(self._downstream(gateway, keeper, replies))
                with suppress(WebSocketException):
                    async for text in keeper:
                        exchanges.append(asyncio.create_task(self._exchange(text, keeper, gateway, replies)))
                        self._tasks.add(exchanges[-1])
                # What a dead keeper has sent still arrives, but nobody waits for a turn on its behalf.
                await asyncio.wait([*exchanges, downstream], timeout=0)
                await asyncio.gather(*(task for task in exchanges if task.get_name() != "agent.wait"))
            await downstream

    async def _downstream(self, gateway, keeper, replies):
        with suppress(WebSocketException):
            async for text in gateway:
                frame = json.loads(text)
                if frame["type"] != "res":
                    with suppress(WebSocketException):
                        await keeper.send(text)
                elif reply := replies.pop(frame["id"], None):
                    reply.set_result(frame)
        for reply in replies.values():
            reply.set_result(None)
        await keeper.close()

    def _trap_for(self, method, params):
        for trap in self.traps:
            matches = method in trap.methods or (not trap.methods and method != "connect")
            if matches and trap.times > 0 and trap.where(params):
                trap.times -= 1
                trap.sprung.set()
                return trap
        return Trap(())

    async def _exchange(self, text, keeper, gateway, replies):
        request = json.loads(text)
        method, params = request["method"], request["params"]
        asyncio.current_task().set_name(method)
        trap = self._trap_for(method, params)
        await asyncio.sleep(self._random.uniform(0, self.jitter))
        if trap.before:
            await trap.before()
        with suppress(WebSocketException):
            if trap.hang_up:
                return await keeper.close()
            if trap.answer:
                return await keeper.send(json.dumps({"type": "res", "id": request["id"], **trap.answer}))
            self.requests.append((method, params))
            await gateway.send(text)
            reply = replies[request["id"]] = asyncio.get_running_loop().create_future()
            frame = await reply
            if frame and frame["ok"]:
                self.accepted.append(method)
            if trap.after:
                await trap.after()
            if frame and trap.rewrite:
                trap.rewrite(frame["payload"])
            await asyncio.sleep(self._random.uniform(0, self.jitter))
            if frame and not trap.lose_reply:
                await keeper.send(json.dumps(frame))
        return None
