"""How `keeper-tui init` asks its way to a Gateway that it cannot find or enter by itself."""

import getpass

from keeper_core.base.errors import ConfigError, GatewayError, UnreachableError
from keeper_core.config import Config
from keeper_core.gateway.discovery import PlaintextError, address_from, discover
from keeper_core.gateway.installation import DEFAULT_PORT, is_installed
from keeper_core.gateway.tls import Pin
from keeper_core.keeper import Keeper
from keeper_core.setup.init.draft import Draft
from keeper_tui.cli.output import tell
from keeper_tui.cli.questions import agrees, read_answer
from keeper_tui.cli.runner import with_keeper

_USUAL_ADDRESS = f"ws://127.0.0.1:{DEFAULT_PORT}"
_WHERE = f"""\
OpenClaw is not set up in this home folder. Where does its Gateway run?
  In a container, or through an SSH tunnel:  {_USUAL_ADDRESS}
  On a server:                               wss://gateway.example"""
_FINGERPRINT = """\
If OpenClaw made that certificate itself, run this on the Gateway's machine, and paste what it prints:
  openssl x509 -in ~/.openclaw/gateway/tls/gateway-cert.pem -noout -fingerprint -sha256"""


def reach_gateway(draft: Draft, config: Config) -> None:
    """Ask until the Gateway lets the keeper in, and put the answers in the draft. Nothing is written."""
    if not (draft.gateway.get("url") or config.env.get("OPENCLAW_GATEWAY_PORT") or is_installed(config.env)):
        tell(_WHERE)
        _ask_address(draft, usual=_USUAL_ADDRESS)
    while True:
        try:
            with_keeper(draft.applied_to(config), Keeper.identify)
            return
        except (GatewayError, PlaintextError) as error:
            _mend(draft, config, error)


def _mend(draft: Draft, config: Config, error: GatewayError | PlaintextError) -> None:
    """Ask for what would overcome this error. Raises if nothing would, or the user gives up."""
    if isinstance(error, PlaintextError):
        tell(error.cause)
        if agrees("Is that a network that you trust, such as a VPN?"):
            draft.gateway["allow_plaintext"] = True
        else:
            tell("Use a wss:// address, or an SSH tunnel.")
            _ask_address(draft)
    elif isinstance(error, UnreachableError):
        hint = (
            "Without TLS, the address begins with ws://." if "TLS" in error.cause else "It may run elsewhere."
        )
        tell(f"{error.cause} {hint} Give its address, or press Enter to end the set-up.")
        _ask_address(draft)
    elif error.code == "auth" and "token_file" not in draft.gateway:
        tell(error.cause)
        draft.gateway["url"] = discover(draft.applied_to(config)).url  # or OpenClaw's own token would win
        draft.token = _required(_read_token())
    elif error.code == "pairing":
        tell(f"{error} In a container, put `docker exec CONTAINER` before each.")
        _required(read_answer("Press Enter once it is approved. "))
    elif error.code == "tls":
        tell(f"{error.cause}\n{_FINGERPRINT}")
        draft.gateway["tls_fingerprint"] = Pin.typed(_required(read_answer().strip()), "That").sha256
    else:
        raise error


def _ask_address(draft: Draft, usual: str = "") -> None:
    """Ask for an address. What was said of another, such as its token, does not hold for this one."""
    while True:
        answer = _required(read_answer(f"Address [{usual}]: " if usual else "Address: "))
        typed = _required(answer.strip() or usual)
        try:
            url = address_from(typed)
            break
        except ConfigError as error:
            tell(f"{error.cause} Give only its host and port.")
    files = {name: value for name, value in draft.gateway.items() if name.endswith("_file")}
    draft.gateway = {"url": url, **files}
    draft.token = ""


def _read_token() -> str:
    tell("The token is gateway.auth.token in the Gateway's openclaw.json, or its OPENCLAW_GATEWAY_TOKEN.")
    try:
        token = getpass.getpass("Token (not shown; Enter ends the set-up): ").strip().strip("\"'")
    except EOFError:
        return ""
    if not token.isprintable():
        raise ConfigError(
            "That token holds an unprintable sign.", "Copy it again, and run init again.", code="usage"
        )
    return token


def _required(answer: str) -> str:
    if not answer:
        raise GatewayError(
            "The Gateway was not reached, so nothing was written.", "Run init again when it is up."
        )
    return answer
