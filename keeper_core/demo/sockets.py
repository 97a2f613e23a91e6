"""The WebSocket side: the challenge, then requests in, and answers and events out."""

import asyncio
import inspect
import json
import secrets
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from websockets.asyncio.server import ServerConnection, broadcast
from websockets.exceptions import ConnectionClosed

from keeper_core.demo import changes, compaction, handshake, queries, transcripts
from keeper_core.demo.protocol import Json, RequestError, milliseconds
from keeper_core.demo.world import World

METHODS = queries.methods | transcripts.methods | changes.methods | compaction.methods


class SocketHandler:
    def __init__(self, world: World, token: str) -> None:
        self.world, self.token = world, token
        self.requests: Counter[str] = Counter()
        self._subscribers: set[ServerConnection] = set()
        world.listeners.append(self._publish)

    async def attend(self, socket: ServerConnection) -> None:
        """Serve one socket. Requests are answered side by side, so that one that waits holds up no other."""
        answering: set[asyncio.Task[None]] = set()
        try:
            with suppress(ConnectionClosed):
                scopes = await self._greet(socket)
                async for text in socket:
                    task = asyncio.create_task(self._answer(socket, json.loads(text), scopes))
                    answering.add(task)
                    task.add_done_callback(answering.discard)
        finally:
            self._subscribers.discard(socket)
            if answering:
                await asyncio.sleep(0)  # what has arrived is carried out, even if nobody hears the answer
            for task in answering:
                task.cancel()

    async def call(self, name: str, params: Json, scopes: Collection[str]) -> Any:
        if name not in METHODS:
            raise RequestError(f"unknown method: {name}")
        method = METHODS[name]
        method.check_scope(scopes)
        payload = method.handler(self.world, **method.arguments(params))
        return await payload if inspect.isawaitable(payload) else payload

    async def _greet(self, socket: ServerConnection) -> list[str]:
        """The scopes granted. A client that is refused is hung up on."""
        challenge: Json = {"nonce": secrets.token_hex(16), "ts": milliseconds(self.world.clock())}
        await socket.send(_event("connect.challenge", challenge))
        request = json.loads(await socket.recv())
        params = request.get("params", {})
        try:
            handshake.admit(params, self.token, challenge["nonce"])
        except RequestError as refusal:
            await socket.send(_response(request, ok=False, error=refusal.wire))
            await socket.close(1008)
            return []
        hello = handshake.hello(params["scopes"], METHODS, self.world.home / ".openclaw")
        await socket.send(_response(request, ok=True, payload=hello))
        return list(params["scopes"])

    async def _answer(self, socket: ServerConnection, request: Json, scopes: Collection[str]) -> None:
        name = request["method"]
        self.requests[name] += 1
        try:
            response = _response(request, ok=True, payload=await self.call(name, request["params"], scopes))
            if name == "sessions.subscribe":
                self._subscribers.add(socket)
        except RequestError as refusal:
            response = _response(request, ok=False, error=refusal.wire)
        except Exception as fault:  # a client must hear of it, or it waits for its whole timeout
            response = _response(request, ok=False, error=RequestError(repr(fault), "UNAVAILABLE").wire)
        with suppress(ConnectionClosed):
            await socket.send(response)

    def _publish(self, event: str, payload: Json) -> None:
        broadcast(self._subscribers, _event(event, payload))


def _event(name: str, payload: Json) -> str:
    return json.dumps({"type": "event", "event": name, "payload": payload})


def _response(request: Json, **outcome: Any) -> str:
    return json.dumps({"type": "res", "id": request["id"], **outcome})
