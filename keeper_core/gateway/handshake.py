"""Introducing the keeper to a Gateway, and making sense of a no."""

import socket
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from keeper_core.base.errors import AccessError, GatewayError, RefusedError
from keeper_core.base.text import one_line
from keeper_core.base.version import __version__
from keeper_core.gateway.discovery import Endpoint
from keeper_core.gateway.identity import Device

PROTOCOL = 4
READ_SCOPES = ("operator.read",)
ALL_SCOPES = ("operator.read", "operator.write", "operator.admin")


@dataclass(frozen=True)
class Hello:
    """What a Gateway says of itself. It names its state folder to admins only."""

    version: str
    scopes: frozenset[str]
    methods: frozenset[str]
    state_dir: Path | None
    shares_hostname: bool

    @classmethod
    def from_wire(cls, hello: dict[str, Any]) -> "Hello":
        snapshot = hello.get("snapshot", {})
        hosts = [peer.get("host") for peer in snapshot.get("presence", []) if peer.get("mode") == "gateway"]
        return cls(
            version=one_line(hello.get("server", {}).get("version", "unknown")),
            scopes=frozenset(hello.get("auth", {}).get("scopes", [])),
            methods=frozenset(hello.get("features", {}).get("methods", [])),
            state_dir=Path(snapshot["stateDir"]) if snapshot.get("stateDir") else None,
            shares_hostname=socket.gethostname() in hosts,
        )


def connect_params(
    challenge: dict[str, Any], endpoint: Endpoint, device: Device, scopes: Sequence[str]
) -> dict[str, Any]:
    nonce, signed_at, token = challenge["nonce"], challenge["ts"], endpoint.credential.get("token", "")
    signed = f"v3|{device.id}|cli|cli|operator|{','.join(scopes)}|{signed_at}|{token}|{nonce}|{sys.platform}|"
    proof = {"signature": device.sign(signed), "signedAt": signed_at, "nonce": nonce}
    return {
        "minProtocol": PROTOCOL,
        "maxProtocol": PROTOCOL,
        "role": "operator",
        "scopes": list(scopes),
        "auth": dict(endpoint.credential),
        "client": {"id": "cli", "mode": "cli", "version": __version__, "platform": sys.platform},
        "device": {"id": device.id, "publicKey": device.public_key, **proof},
    }


def explain_refusal(method: str, error: dict[str, Any], endpoint: Endpoint, device: Device) -> GatewayError:
    reason = str(error.get("message", "no reason given"))
    for secret in endpoint.credential.values():
        reason = reason.replace(secret, "[secret]")
    reason = one_line(reason)
    details = error.get("details") or {}
    code = str(details.get("code", error.get("code")))
    if code in ("PAIRING_REQUIRED", "NOT_PAIRED"):
        request = one_line(str(details.get("requestId", "REQUEST_ID")))
        return AccessError(
            f"The Gateway has not approved this device ({device.id[:12]}) for this access. On its host, run "
            f"`openclaw devices list`, then `openclaw devices approve {request}`, and try again.",
            code="pairing",
        )
    if reason.startswith("missing scope"):
        return AccessError(
            f"The Gateway says: {reason}. On its host, find this device ({device.id[:12]}) with `openclaw "
            "devices list` and approve it for that scope, or connect with the Gateway's own token.",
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
            f"The Gateway at {endpoint.url} {problem}. Set {source} to the value under gateway.auth in its "
            f"openclaw.json.{wait}",
            code="auth",
        )
    # After a large rewind, `sessions.get` fails for a moment without saying that it is worth repeating.
    if error.get("retryable") or "projection is rebuilding" in reason:
        return RefusedError(method, reason, retry_after=error.get("retryAfterMs", 250) / 1000)
    if method != "connect":
        return RefusedError(method, reason)
    return AccessError(
        f"The Gateway at {endpoint.url} refused the connection: {reason}. The keeper speaks protocol "
        f"{PROTOCOL}, as OpenClaw 2026.7 and 2026.9 do. Check its version, and this machine's clock."
    )
