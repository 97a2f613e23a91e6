"""Who may connect: a client with the token, and a signature over this connection's challenge."""

import base64
import hashlib
import secrets
import socket
from collections.abc import Collection
from pathlib import Path

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from keeper_core.demo.protocol import ADMIN, VERSION, Json, RequestError

_PROTOCOL = 4
_UNLISTED = ("sessions.get", "sessions.usage")  # they work, but a real hello leaves them out


def admit(params: Json, token: str, nonce: str) -> None:
    if not params.get("minProtocol", 0) <= _PROTOCOL <= params.get("maxProtocol", 0):
        raise RequestError("protocol mismatch", details={"code": "PROTOCOL_MISMATCH"})
    offered = params.get("auth", {}).get("token", "")
    if not secrets.compare_digest(offered.encode(), token.encode()):
        fault = "mismatch" if offered else "missing"
        raise RequestError(
            f"unauthorized: gateway token {fault}", details={"code": f"AUTH_TOKEN_{fault.upper()}"}
        )
    try:
        _verify_device(params, nonce)
    except (InvalidSignature, KeyError, ValueError):
        raise RequestError(
            "device signature invalid", details={"code": "DEVICE_AUTH_SIGNATURE_INVALID"}
        ) from None


def hello(scopes: list[str], methods: Collection[str], state_dir: Path) -> Json:
    for_admins = {"stateDir": str(state_dir)} if ADMIN in scopes else {}
    return {
        "type": "hello-ok",
        "protocol": _PROTOCOL,
        "server": {"version": VERSION},
        "features": {"methods": [name for name in methods if not name.startswith(_UNLISTED)]},
        "snapshot": {"presence": [{"mode": "gateway", "host": socket.gethostname()}], **for_admins},
        "auth": {"role": "operator", "scopes": scopes},
    }


def _verify_device(params: Json, nonce: str) -> None:
    device, client = params["device"], params["client"]
    public_key = _decode(device["publicKey"])
    signed = [
        "v3",
        hashlib.sha256(public_key).hexdigest(),
        client["id"],
        client["mode"],
        params["role"],
        ",".join(params["scopes"]),
        str(device["signedAt"]),
        params["auth"]["token"],
        nonce,
        client["platform"],
        client.get("deviceFamily", ""),
    ]
    key = Ed25519PublicKey.from_public_bytes(public_key)
    key.verify(_decode(device["signature"]), "|".join(signed).encode())


def _decode(unpadded: str) -> bytes:
    return base64.urlsafe_b64decode(unpadded + "==")
