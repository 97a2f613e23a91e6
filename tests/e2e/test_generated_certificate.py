"""A real Gateway with the certificate that OpenClaw makes for itself, and with trusted-proxy auth."""

import json

import httpx
import pytest

from keeper_core import Keeper
from keeper_core.gateway.tls import Pin
from tests.lab.home import Home
from tests.lab.install import NEW
from tests.lab.openclaw import RealGateway, free_port
from tests.lab.scene import Scene
from tests.lab.socks import socks_proxy
from tests.lab.user import User, unique

pytestmark = [pytest.mark.on(NEW), pytest.mark.gateway("remote")]


class ProxiedGateway(RealGateway):
    def _config(self):
        config = super()._config()
        auth = {"mode": "trusted-proxy", "trustedProxy": {"userHeader": "x-user"}, "password": self.token}
        config["gateway"] |= {"auth": auth, "trustedProxies": ["192.0.2.1"], "tls": {"enabled": True}}
        return config

    def is_ready(self):
        return httpx.get(f"https://127.0.0.1:{self.port}/readyz", trust_env=False, verify=False).is_success

    @property
    def fingerprint(self):
        return Pin.of_file(self.home / ".openclaw/gateway/tls/gateway-cert.pem").sha256


@pytest.fixture(scope="module")
def labs(model, tmp_path_factory):
    gateway = ProxiedGateway(NEW, tmp_path_factory.mktemp("proxied"), model).start()
    yield lambda *_: gateway
    gateway.stop()


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path / "keeper", None, "")


def as_remote(home, lab, host, fingerprint):
    remote = {"url": f"wss://{host}:${{PORT}}", "password": "${SECRET}", "tlsFingerprint": fingerprint}
    (home.folder / ".openclaw").mkdir(exist_ok=True)
    (home.folder / ".openclaw/openclaw.json").write_text(
        json.dumps(
            {"gateway": {"mode": "remote", "remote": remote}, "env": {"vars": {"PORT": str(lab.port)}}}
        )
    )
    home.env["SECRET"] = lab.token


async def test_on_its_own_machine_a_rollover_needs_no_setting(lab, home, model):
    home.env["OPENCLAW_STATE_DIR"] = str(lab.home / ".openclaw")
    async with Keeper(home.config) as keeper:
        scene = Scene(home, User(keeper.gateway, model, unique("agent:main:pinned")))
        await scene.fill()

        assert (await scene.run_once())["action"] == "rollover"

        await scene.assert_rolled_over_once()


async def test_only_the_pinned_certificate_is_accepted(lab, home):
    as_remote(home, lab, "127.0.0.1", "0" * 64)
    error = (await home.run("--run-once", "--json")).json["error"]
    assert (error["code"], lab.fingerprint in error["message"]) == ("tls", True)

    home.configure(gateway={"tls_fingerprint": bytes.fromhex(lab.fingerprint).hex(":").upper()})
    checks = (await home.run("doctor", "--json")).json["checks"]
    assert {check["status"] for check in checks if check["check"] in ("ready", "gateway")} == {"ok"}


async def test_a_socks_proxy_is_used_and_a_dead_one_is_named(lab, home):
    as_remote(home, lab, "gateway.invalid", f"sha256:{lab.fingerprint}")
    async with socks_proxy(lab.port) as (home.env["ALL_PROXY"], hosts):
        checks = (await home.run("doctor", "--json")).json["checks"]
    assert hosts == ["gateway.invalid"] * len(hosts) != []
    assert {check["status"] for check in checks if check["check"] in ("ready", "gateway")} == {"ok"}

    home.env["ALL_PROXY"] = f"socks5h://me:{(password := unique('pw'))}@127.0.0.1:{free_port()}"
    failed = await home.run("--run-once")
    assert (failed.status, "through the proxy" in failed.stderr, password in failed.stderr) == (
        3,
        True,
        False,
    )
