"""The connection, against loopback servers that misbehave on cue."""

import asyncio
import json
from contextlib import AsyncExitStack

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from websockets.asyncio.server import serve

from keeper_core.base.errors import AccessError, RefusedError, UnreachableError
from keeper_core.gateway import connection as connection_module
from keeper_core.gateway.connection import Connection
from keeper_core.gateway.discovery import Endpoint
from keeper_core.gateway.handshake import ALL_SCOPES
from keeper_core.gateway.identity import Device
from tests.lab.openclaw import free_port

SECRET = "never-to-be-shown"
CHALLENGE = json.dumps({"type": "event", "event": "connect.challenge", "payload": {"nonce": "n", "ts": 1}})
OK = {"ok": True, "payload": {"answer": 42}}
HANG_UP, SILENCE = object(), object()


def refusal(message="no", **error):
    return {"ok": False, "error": {"message": message, **error}}


class Script:
    """Answers each request with its next cue: a response, a raw frame, or a fault. The last cue repeats."""

    def __init__(self, *cues, hello=OK, opening=CHALLENGE):
        self.cues, self.hello, self.opening = list(cues), hello, opening
        self.methods = []

    async def __call__(self, socket):
        await socket.send(self.opening)
        async for text in socket:
            request = json.loads(text)
            if request["method"] == "gateway.identity.get":
                await socket.send(
                    json.dumps(
                        {"type": "res", "id": request["id"], "ok": True, "payload": {"deviceId": "lab"}}
                    )
                )
                continue
            self.methods.append(request["method"])
            cue = self.hello if request["method"] == "connect" else self._next_cue()
            if cue is HANG_UP:
                return
            if isinstance(cue, dict):
                await socket.send(json.dumps({"type": "res", "id": request["id"], **cue}))
            elif cue is not SILENCE:
                await socket.send(cue)

    def _next_cue(self):
        return self.cues.pop(0) if len(self.cues) > 1 else self.cues[0]


def connection_to(port):
    endpoint = Endpoint(f"ws://127.0.0.1:{port}", {"token": SECRET})
    return Connection(endpoint, Device(Ed25519PrivateKey.generate()), ALL_SCOPES, timeout=30)


@pytest.fixture
async def dial(monkeypatch):
    monkeypatch.setattr(connection_module, "_READ_PAUSES", (0,) * 7)
    async with AsyncExitStack() as cleanup:

        async def dial(script, **options):
            server = await cleanup.enter_async_context(serve(script, "127.0.0.1", 0, **options))
            connection = connection_to(server.sockets[0].getsockname()[1])
            cleanup.push_async_callback(connection.close)
            return connection

        yield dial


async def test_a_closed_port_says_what_to_check():
    with pytest.raises(UnreachableError, match=r"nothing listens there.*openclaw gateway status"):
        await connection_to(free_port()).read("look", {})


async def test_requests_at_once_share_one_socket(dial):
    connection = await dial(script := Script(OK))
    await asyncio.gather(*(connection.read("look", {}) for _ in range(3)))
    assert script.methods == ["connect", "look", "look", "look"]


async def test_a_read_that_times_out_is_not_repeated_and_the_socket_stays_usable(dial):
    connection = await dial(script := Script(SILENCE, OK))
    await connection.open()
    connection.timeout = 0.05
    with pytest.raises(UnreachableError, match="timeout_seconds") as failure:
        await connection.read("slow", {})
    assert failure.value.code == "timeout"
    connection.timeout = 30
    assert await connection.read("look", {}) == {"answer": 42}
    assert script.methods == ["connect", "slow", "look"]


@pytest.mark.parametrize(
    "try_again",
    [refusal(retryable=True, retryAfterMs=0), refusal("Session transcript projection is rebuilding")],
)
async def test_a_read_outlasts_a_try_again_and_a_dropped_socket(dial, try_again):
    connection = await dial(script := Script(try_again, HANG_UP, OK))
    assert await connection.read("look", {}) == {"answer": 42}
    assert script.methods == ["connect", "look", "look", "connect", "look"]


@pytest.mark.parametrize(
    ("cue", "error", "tries"),
    [
        (refusal(), RefusedError, 1),
        (refusal("missing scope: operator.read"), AccessError, 1),
        (refusal(retryable=True, retryAfterMs=0), RefusedError, 8),
        (HANG_UP, UnreachableError, 4),
    ],
)
async def test_a_read_gives_up(dial, cue, error, tries):
    connection = await dial(script := Script(cue))
    with pytest.raises(error):
        await connection.read("look", {})
    assert script.methods.count("look") == tries


@pytest.mark.parametrize(
    ("cue", "error"), [(HANG_UP, UnreachableError), (refusal(retryable=True), RefusedError)]
)
async def test_a_change_is_sent_once(dial, cue, error):
    connection = await dial(script := Script(cue, OK))
    with pytest.raises(error):
        await connection.request("change", {})
    assert await connection.read("look", {}) == {"answer": 42}
    assert script.methods.count("change") == 1


@pytest.mark.parametrize(
    ("error", "code", "advice"),
    [
        (refusal(details={"code": "PAIRING_REQUIRED", "requestId": "r-7"}), "pairing", "devices approve r-7"),
        (refusal("missing scope: operator.read"), "scope", "openclaw devices list"),
        (refusal(f"unauthorized: {SECRET}"), "auth", "OPENCLAW_GATEWAY_TOKEN"),
        (refusal(details={"code": "AUTH_RATE_LIMITED"}), "auth", "wait a few minutes"),
        (refusal(details={"code": "AUTH_RATE_LIMITED"}, retryable=True), "auth", "wait a few minutes"),
        (refusal(f"protocol mismatch for {SECRET}\x1b[2J"), "access", r"[secret]\x1b[2J"),
    ],
)
async def test_a_refused_connection_says_what_to_do_and_is_tried_once(dial, error, code, advice):
    connection = await dial(script := Script(hello=error))
    with pytest.raises(AccessError) as failure:
        await connection.read("look", {})
    assert failure.value.code == code
    assert advice in str(failure.value)
    assert SECRET not in str(failure.value)
    assert script.methods == ["connect"]


@pytest.mark.parametrize(
    "opening", ["hello!", "[]", "{}", '{"payload": 1}', b"\xff\x00", "[" * 100_000], ids=len
)
async def test_a_server_that_is_no_gateway_never_gets_the_token(dial, opening):
    connection = await dial(script := Script(opening=opening))
    with pytest.raises(UnreachableError, match="No OpenClaw Gateway answers"):
        await connection.open()
    assert script.methods == []


async def test_a_web_server_is_no_gateway(dial):
    connection = await dial(Script(), process_request=lambda socket, _: socket.respond(200, "Welcome"))
    with pytest.raises(UnreachableError, match="No OpenClaw Gateway answers"):
        await connection.open()


async def test_a_redirect_is_not_followed(dial):
    elsewhere = await dial(script := Script())

    def redirect(socket, _):
        response = socket.respond(302, "")
        response.headers["Location"] = elsewhere.endpoint.url
        return response

    with pytest.raises(UnreachableError):
        await (await dial(Script(), process_request=redirect)).open()
    assert script.methods == []


@pytest.mark.parametrize(
    "garbage", ["<html>", "[]", '{"type": "event"}', b"\xff\x00\x01", "[" * 100_000], ids=len
)
async def test_garbage_in_place_of_an_answer_counts_as_a_dropped_socket(dial, garbage):
    connection = await dial(Script(garbage))
    with pytest.raises(UnreachableError, match="dropped during change"):
        await connection.request("change", {})
    await connection.dropped()


async def test_half_an_emoji_is_no_garbage(dial):
    connection = await dial(Script({"ok": True, "payload": {"text": "cut \ud83d"}}))
    assert await connection.read("look", {}) == {"text": "cut \ud83d"}


async def test_a_cancellation_that_comes_with_the_answer_is_not_lost(dial):
    async def answer_and_announce(socket):
        """Both frames in one packet, so that they are read in one turn of the loop."""
        send = socket.send

        async def send_with_event(text):
            await send(text)
            if '"answer"' in text and '"id": "3"' in text:
                await send(json.dumps({"type": "event", "event": "stop"}))

        socket.send = send_with_event
        await Script(OK)(socket)

    connection = await dial(answer_and_announce)
    asking = asyncio.ensure_future(connection.request("any", {}))
    connection.listeners.append(lambda *_: asking.cancel())

    await asyncio.wait([asking])

    assert asking.cancelled()
