"""A demo Gateway on a thread and an event loop of its own, and the handles that a test drives it by."""

import asyncio
import logging
import secrets
import threading
from collections import Counter
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

from websockets.asyncio.server import Server, ServerConnection, serve
from websockets.http11 import Request, Response

from keeper_core.base.files import make_folder
from keeper_core.demo.model import Answer, Prompt
from keeper_core.demo.protocol import SCOPES, Json
from keeper_core.demo.sockets import SocketHandler
from keeper_core.demo.turns import abort_turns, start_turn
from keeper_core.demo.world import World

T = TypeVar("T")

_MAX_FRAME_BYTES = 25 * 2**20
_LOGGER = logging.getLogger(__name__)
_LOGGER.addHandler(logging.NullHandler())  # or a client that hangs up leaves a traceback on the dashboard


class DemoGateway:
    """A running demo Gateway. Any thread may call its methods, and each returns once its work is done."""

    def __init__(self, world: World) -> None:
        self.token = secrets.token_hex(16)
        self.port = 0
        self._world = world
        # By its state folder, a keeper knows a Gateway of its own machine.
        make_folder(world.home / ".openclaw")
        self._sockets = SocketHandler(world, self.token)
        self._server: Server | None = None
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="demo-gateway", daemon=True)
        self._thread.start()

    @property
    def url(self) -> str:
        return f"ws://127.0.0.1:{self.port}"

    @property
    def deliveries(self) -> list[Json]:
        """What `send` would have delivered to a chat, oldest first."""
        return self.apply(lambda world: list(world.deliveries.values()))

    @property
    def requests(self) -> Counter[str]:
        """How often clients have called each method."""
        return self.apply(lambda _: self._sockets.requests.copy())

    def start(self) -> None:
        """Listen: on a free port at first, and on the same one ever after."""
        self._await(self._listen())

    def stop(self) -> None:
        """Hang up on everyone and abort every turn. The sessions are kept."""
        self._await(self._hang_up())

    def restart(self) -> None:
        self.stop()
        self.start()

    def close(self) -> None:
        """Stop for good."""
        self.stop()
        self._await(_cancel_other_tasks())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def apply(self, action: Callable[[World], T]) -> T:
        """Look at the world, or change it, on the Gateway's own thread."""

        async def act() -> T:
            return action(self._world)

        return self._await(act())

    def call(self, method: str, **params: Any) -> Any:
        """Call any method of the protocol, as an admin who needs no socket."""
        return self._await(self._sockets.call(method, params, SCOPES))

    def say(self, key: str, text: str, reply: str = "Done.", *, tokens: int | None = None) -> None:
        """One whole turn, which leaves the session at `tokens`. A new key makes a new session."""
        self.begin_turn(key, text, reply, tokens=tokens)()

    def begin_turn(
        self, key: str, text: str, reply: str = "Done.", *, tokens: int | None = None
    ) -> Callable[[], None]:
        """Like `say`, but the turn runs until the returned function is called."""
        released = asyncio.Event()

        async def held_model(prompt: Prompt) -> Answer:
            await released.wait()
            before = self._world.existing(prompt.key).tokens or 0
            after = before + 1_000 if tokens is None else tokens
            return Answer(reply, prompt_tokens=after, cached_tokens=min(before, after))

        async def finish() -> None:
            released.set()
            await asyncio.wait([run.task])

        run = self.apply(lambda world: start_turn(world, world.find_or_create(key), text, model=held_model))
        return lambda: self._await(finish())

    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        """Start work on the Gateway's thread, without waiting for it."""
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def _await(self, work: Coroutine[Any, Any, T]) -> T:
        return self.submit(work).result()

    async def _listen(self) -> None:
        self._server = await serve(
            self._sockets.attend,
            "127.0.0.1",
            self.port,
            process_request=_answer_probe,
            max_size=_MAX_FRAME_BYTES,
            compression=None,
            ping_interval=None,
            close_timeout=0,  # the caller may be blocking the very loop that would answer our goodbye
            logger=_LOGGER,
        )
        self.port = next(iter(self._server.sockets)).getsockname()[1]

    async def _hang_up(self) -> None:
        if self._server is not None:
            self._server.close()
            await self._server.wait_closed()
        for session in self._world.sessions.values():
            abort_turns(self._world, session)


def _answer_probe(socket: ServerConnection, request: Request) -> Response | None:
    return socket.respond(200, '{"ready": true}') if request.path == "/readyz" else None


async def _cancel_other_tasks() -> None:
    others = asyncio.all_tasks() - {asyncio.current_task()}
    for task in others:
        task.cancel()
    await asyncio.gather(*others, return_exceptions=True)
