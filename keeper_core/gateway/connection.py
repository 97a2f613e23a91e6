"""One WebSocket to a Gateway, opened when first needed and again after it drops."""

import asyncio
import itertools
import json
import logging
import ssl
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidProxy, ProxyError, WebSocketException

from keeper_core.base.errors import AccessError, RefusedError, UnreachableError
from keeper_core.base.tasks import timeout
from keeper_core.gateway.capabilities import require_supported
from keeper_core.gateway.discovery import Endpoint
from keeper_core.gateway.handshake import Hello, connect_params, explain_refusal
from keeper_core.gateway.identity import Device
from keeper_core.gateway.proxy import proxy_for, way_through
from keeper_core.gateway.tls import tls_context
from keeper_core.gateway.wire import Identity, Json, decode

Listener = Callable[[str, Json], None]

_MAX_FRAME_BYTES = 64 * 2**20
_OPEN_TIMEOUT = 15
_READ_PAUSES = (0.1, 0.25, 0.5, 1, 2, 4, 8)
_RECONNECTS_PER_READ = 3
_NOT_THE_PROTOCOL = (ValueError, LookupError, TypeError)
_log = logging.getLogger(__name__)


class _Dial(connect):
    def process_redirect(self, exc: Exception) -> Exception:
        return exc  # following it would hand the token to whoever it names


class Connection:
    def __init__(self, endpoint: Endpoint, device: Device, scopes: Sequence[str], timeout: float) -> None:
        self.endpoint, self.device, self.scopes, self.timeout = endpoint, device, scopes, timeout
        self.hello: Hello | None = None
        self.listeners: list[Listener] = []
        self.requests_sent = 0
        self._socket: ClientConnection | None = None
        self._reader: asyncio.Task[None] | None = None
        self._waiting: dict[str, asyncio.Future[Json | None]] = {}
        self._ids = itertools.count(1)
        self._opening = asyncio.Lock()

    async def open(self) -> Hello:
        async with self._opening:
            if self.hello is None or self._reader is None or self._reader.done():
                try:
                    hello = await self._greet()
                    if self.hello and hello.identity != self.hello.identity:
                        raise AccessError(
                            f"Another Gateway than before answers at {self.endpoint.url}.",
                            "Start the keeper again if this is the one that you mean.",
                            code="other_gateway",
                        )
                    self.hello = hello
                except BaseException:
                    await self.close()
                    raise
            return self.hello

    async def close(self) -> None:
        if self._socket is not None:
            await self._socket.close()
        if reader := self._reader:
            await asyncio.wait([reader])
            if error := reader.exception():  # awaiting it a second time would lose where it was raised
                raise error

    def dropped(self) -> "asyncio.Future[Any]":
        """Done when the socket that is open now has closed, even if another has been opened since.

        Its result raises what a listener raised, as that ends the connection.
        """
        return asyncio.shield(self._reader or asyncio.sleep(0))

    async def request(self, method: str, params: Json, *, extra_seconds: float = 0) -> Any:
        """Send once. After an UnreachableError, nobody knows whether the Gateway carried it out."""
        await self.open()
        return await self._exchange(method, params, self.timeout + extra_seconds)

    async def read(self, method: str, params: Json) -> Any:
        """Like `request`, for what is safe to repeat: it outlasts a dropped socket and a "try again"."""
        for attempt, pause in enumerate(_READ_PAUSES):
            try:
                return await self.request(method, params)
            except RefusedError as refusal:
                if refusal.retry_after is None:
                    raise
                await asyncio.sleep(max(pause, min(refusal.retry_after, 10)))
            except UnreachableError as failure:
                if self.hello is None or failure.code == "timeout" or attempt >= _RECONNECTS_PER_READ:
                    raise
                await asyncio.sleep(pause)
        return await self.request(method, params)

    async def _greet(self) -> Hello:
        url, pin, proxy = self.endpoint.url, self.endpoint.pin, proxy_for(self.endpoint)
        table = self.endpoint.table
        try:
            self._socket = await _Dial(
                url,
                ssl=tls_context(self.endpoint.ca_file, pin) if url.startswith("wss:") else None,
                max_size=_MAX_FRAME_BYTES,
                compression=None,
                open_timeout=_OPEN_TIMEOUT,
                ping_timeout=max(self.timeout, 20),
                close_timeout=1,
                **await way_through(proxy, url, _OPEN_TIMEOUT),
            )
            if pin:
                pin.require(self._socket.transport.get_extra_info("ssl_object").getpeercert(True), url)
            async with timeout(_OPEN_TIMEOUT):
                challenge = _decoded(await self._socket.recv())["payload"]
            params = connect_params(challenge, self.endpoint, self.device, self.scopes)
            clock_ahead = challenge["ts"] / 1000 - time.time()
        except ssl.SSLCertVerificationError as error:
            raise AccessError(
                f"The certificate of {url} is not trusted: {error.verify_message}.",
                f"If it is your own, name it in ca_file under [{table}]. If OpenClaw generated it, set "
                "tls_fingerprint there to its SHA-256.",
                code="tls",
            ) from None
        except (OSError, asyncio.TimeoutError, WebSocketException, *_NOT_THE_PROTOCOL) as error:
            if proxy:  # its address may hold a password, so it is not repeated
                raise UnreachableError(
                    f"No OpenClaw Gateway answers at {url} through the proxy ({_cause_of(error)}).",
                    "Check ALL_PROXY and HTTPS_PROXY, or add the Gateway's host to NO_PROXY.",
                ) from None
            raise UnreachableError(
                f"No OpenClaw Gateway answers at {url} ({_cause_of(error)}).",
                f"Check it with `openclaw gateway status`, or set url under [{table}] in the keeper's config.",
            ) from None
        self._reader = asyncio.create_task(self._receive(self._socket))
        hello = Hello.from_wire(await self._exchange("connect", params, self.timeout))
        require_supported(hello.version)
        return replace(hello, identity=await self._identity(), clock_ahead=clock_ahead)

    async def _identity(self) -> str:
        method = "gateway.identity.get"
        return decode(Identity, await self._exchange(method, {}, self.timeout), method).device_id[:16]

    async def _exchange(self, method: str, params: Json, seconds: float) -> Any:
        assert self._socket is not None
        request_id = str(next(self._ids))
        answer = self._waiting[request_id] = asyncio.get_running_loop().create_future()
        self.requests_sent += 1
        _log.debug("request %s: %s", request_id, method)
        try:
            await self._socket.send(
                json.dumps({"type": "req", "id": request_id, "method": method, "params": params})
            )
            async with timeout(seconds):
                frame = await answer
        except ConnectionClosed:
            frame = None
        except asyncio.TimeoutError:
            raise UnreachableError(
                f"The Gateway did not answer {method} within {seconds:g} s.",
                "Check its load with `openclaw gateway status`, or raise timeout_seconds under "
                f"[{self.endpoint.table}].",
                code="timeout",
            ) from None
        finally:
            del self._waiting[request_id]
        if frame is None:
            raise UnreachableError(
                f"The connection to the Gateway dropped during {method}.", "Try again once it is back."
            )
        _log.debug("request %s: %s", request_id, "ok" if frame.get("ok") else "refused")
        if not frame.get("ok"):
            raise explain_refusal(method, frame.get("error"), self.endpoint, self.device)
        return frame.get("payload") or {}

    async def _receive(self, socket: ClientConnection) -> None:
        try:
            async for text in socket:
                match _decoded(text):
                    case {"type": "event", "event": str(name)} as frame:
                        payload = frame.get("payload")
                        for listener in list(self.listeners):
                            listener(name, payload if isinstance(payload, dict) else {})
                    case {"type": "res", "id": str(request_id)} as frame:
                        self._settle(request_id, frame)
                    case {"type": str(kind)} if kind not in ("event", "res"):
                        pass  # a later Gateway may have more kinds
                    case _:
                        break  # this may have been an answer, which nobody should go on waiting for
        except ConnectionClosed:
            pass
        finally:
            socket.transport.abort()
            for request_id in self._waiting:
                self._settle(request_id, None)

    def _settle(self, request_id: str, frame: Json | None) -> None:
        answer = self._waiting.get(request_id)
        if answer and not answer.done():
            answer.set_result(frame)


def _decoded(text: str | bytes) -> Any:
    """Decode a frame. None for what is not JSON."""
    try:
        # Not msgspec: it rejects the half emoji that OpenClaw leaves when it cuts a tool's output.
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _cause_of(error: Exception) -> str:
    match error:
        case InvalidProxy():
            return "the proxy's address is not valid"
        case ProxyError():
            return "the proxy refused, or could not reach it"
        case ConnectionRefusedError():
            return "nothing listens there"
        case asyncio.TimeoutError() | TimeoutError():
            return f"no greeting within {_OPEN_TIMEOUT} s"
        case ssl.SSLError():
            return "TLS failed"
        case OSError():
            return error.strerror or "it cannot be reached"
    return "what answers there speaks another protocol"
