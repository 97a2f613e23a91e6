"""Introducing the keeper to a Gateway, and making sense of a no."""

import socket
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from keeper_core.base.errors import AccessError, GatewayError, RefusedError
from keeper_core.base.text import one_line
from keeper_core.base.version import __version__
from keeper_core.gateway.capabilities import Capabilities
from keeper_core.gateway.discovery import Endpoint
from keeper_core.gateway.identity import Device
from keeper_core.gateway.wire import Json, Wire, decode

PROTOCOL = 4
READ_SCOPES = ("operator.read",)
WRITE_SCOPES = (*READ_SCOPES, "operator.write")
ALL_SCOPES = (*WRITE_SCOPES, "operator.admin")


class _Peer(Wire, frozen=True):
    host: str | None = None
    mode: str | None = None


class _Part(Wire, frozen=True):
    """Any one of the hello's tables. No two of them share a field that the keeper reads."""

    version: str = "unknown"
    scopes: frozenset[str] = frozenset()
    methods: frozenset[str] = frozenset()
    state_dir: str | None = None
    presence: tuple[_Peer, ...] = ()


class _Hello(Wire, frozen=True):
    server: _Part = _Part()
    auth: _Part = _Part()
    features: _Part = _Part()
    snapshot: _Part = _Part()


class _Refusal(Wire, frozen=True):
    message: str = "no reason given"
    code: str | None = None
    details: Json | None = None
    retryable: bool = False
    retry_after_ms: float = 250


@dataclass(frozen=True)
class Hello:
    """What a Gateway says of itself. It names its state folder to admins only."""

    version: str
    scopes: frozenset[str]
    can: Capabilities
    state_dir: Path | None
    shares_hostname: bool
    identity: str = ""  # kept in its state folder, so it outlasts a new port or host name
    clock_ahead: float = 0  # of this machine's, in seconds

    @classmethod
    def from_wire(cls, payload: Json) -> "Hello":
        hello = decode(_Hello, payload, "connect")
        hosts = [peer.host for peer in hello.snapshot.presence if peer.mode == "gateway"]
        return cls(
            version=one_line(hello.server.version),
            scopes=hello.auth.scopes,
            can=Capabilities.of(hello.features.methods, hello.server.version),
            state_dir=Path(hello.snapshot.state_dir) if hello.snapshot.state_dir else None,
            shares_hostname=socket.gethostname() in hosts,
        )


def connect_params(challenge: Json, endpoint: Endpoint, device: Device, scopes: Sequence[str]) -> Json:
    nonce, signed_at, token = challenge["nonce"], challenge["ts"], endpoint.credential.get("token", "")
    signed = f"v3|{device.id}|cli|cli|operator|{','.join(scopes)}|{signed_at}|{token}|{nonce}|{sys.platform}|"
    proof = {"signature": device.sign(signed), "signedAt": signed_at, "nonce": nonce}
    return {
        "minProtocol": PROTOCOL,
        "maxProtocol": PROTOCOL,
        "role": "operator",
        "scopes": list(scopes),
        "auth": dict(endpoint.credential),
        "client": {
            "id": "cli",
            "mode": "cli",
            "displayName": device.name,
            "version": __version__,
            "platform": sys.platform,
        },
        "device": {"id": device.id, "publicKey": device.public_key, **proof},
    }


def explain_refusal(method: str, raw: object, endpoint: Endpoint, device: Device) -> GatewayError:
    error = decode(_Refusal, raw or {}, method)
    reason = error.message
    for secret in endpoint.credential.values():
        reason = reason.replace(secret, "[secret]")
    reason = one_line(reason)
    details = error.details or {}
    code = str(details.get("code", error.code))
    if code in ("PAIRING_REQUIRED", "NOT_PAIRED"):
        request = one_line(str(details.get("requestId", "REQUEST_ID")))
        return AccessError(
            f"The Gateway has not approved this device ({device.id[:12]}) for this access.",
            f"On its host, run `openclaw devices list`, then `openclaw devices approve {request}`, and try again.",
            code="pairing",
        )
    if reason.startswith("missing scope"):
        return AccessError(
            f"The Gateway says: {reason}.",
            f"On its host, find this device ({device.id[:12]}) with `openclaw devices list` and approve it for that "
            "scope, or connect with the Gateway's own token.",
            code="scope",
        )
    # Even where it is marked retryable: each further attempt would prolong a lockout.
    if method == "connect" and (code.startswith("AUTH_") or reason.startswith("unauthorized")):
        sent = " and ".join(endpoint.credential)
        problem = f"rejected the {sent}" if sent else "needs a token or password, and none was found for it"
        wait = " It is limiting attempts, so wait a few minutes first." if "RATE" in code else ""
        source = (
            f"what {endpoint.named_by} in the keeper's config names"
            if endpoint.named_by
            else "OPENCLAW_GATEWAY_TOKEN (or OPENCLAW_GATEWAY_PASSWORD)"
        )
        return AccessError(
            f"The Gateway at {endpoint.url} {problem}.",
            f"Set {source} to the value under gateway.auth in its openclaw.json.{wait}",
            code="auth",
        )
    # After a large rewind, `sessions.get` fails for a moment without saying that it is worth repeating.
    if error.retryable or "projection is rebuilding" in reason:
        return RefusedError(method, reason, retry_after=error.retry_after_ms / 1000)
    if method != "connect":
        return RefusedError(method, reason)
    return AccessError(
        f"The Gateway at {endpoint.url} refused the connection: {reason}.",
        f"The keeper speaks protocol {PROTOCOL}, as OpenClaw 2026.7 and 2026.9 do. Check its version, and this "
        "machine's clock.",
    )
