"""A real Gateway as a remote one is: under another host name, behind TLS of its own, and pairing no device unasked."""

import json
import re
import socket
import ssl
from datetime import datetime, timedelta, timezone
from ipaddress import ip_address

import httpx
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from keeper_core import Keeper
from keeper_tui.cli.commands import init_gateway
from tests.lab.home import Home
from tests.lab.install import NEW
from tests.lab.openclaw import RealGateway
from tests.lab.scene import Scene
from tests.lab.user import User, unique

pytestmark = [pytest.mark.on(NEW), pytest.mark.gateway("remote")]


def make_certificate(folder):
    """Self-signed, and valid for 127.0.0.1 only."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(timezone.utc)
    name = x509.Name.from_rfc4514_string("CN=lab")
    validity = now - timedelta(days=1), now + timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), *validity)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, pkcs8 = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    (folder / "key.pem").write_bytes(key.private_bytes(pem, pkcs8, serialization.NoEncryption()))
    (folder / "cert.pem").write_bytes(certificate.public_bytes(pem))
    return folder / "cert.pem", folder / "key.pem"


class RemoteGateway(RealGateway):
    def __init__(self, version, home, model):
        self.certificate, key = make_certificate(home)
        tls = {"enabled": True, "certPath": str(self.certificate), "keyPath": str(key)}
        super().__init__(
            version, home, model, {"gateway": {"tls": tls, "nodes": {"pairing": {"autoApproveLocal": False}}}}
        )
        self.url = f"wss://127.0.0.1:{self.port}"
        (home / "hostname.cjs").write_text('require("node:os").hostname = () => "far-away";')
        self.env["NODE_OPTIONS"] += f" --require {home / 'hostname.cjs'}"

    def is_ready(self):
        trusted = ssl.create_default_context(cafile=self.certificate)
        return httpx.get(f"https://127.0.0.1:{self.port}/readyz", trust_env=False, verify=trusted).is_success


@pytest.fixture(scope="module")
def labs(model, tmp_path_factory):
    gateway = RemoteGateway(NEW, tmp_path_factory.mktemp("remote"), model).start()
    yield lambda *_: gateway
    gateway.stop()


async def failure(home):
    finished = await home.run("--run-once", "--json")
    assert finished.status == 3
    return finished.json["error"]


async def test_a_certificate_is_trusted_only_if_named_and_made_for_that_host(lab, home, tmp_path):
    assert "name it in ca_file" in (await failure(home))["message"]
    home.configure(gateway={"ca_file": str(make_certificate(tmp_path)[0])})
    assert (await failure(home))["code"] == "tls"
    home.configure(gateway={"ca_file": str(lab.certificate), "url": f"wss://localhost:{lab.port}"})
    assert "Hostname mismatch" in (await failure(home))["message"]


async def test_after_the_approval_that_doctor_asks_for_a_rollover_works(lab, home, model):
    remote = {"gateway": {"ca_file": str(lab.certificate)}}
    home.configure(**remote)
    assert (await failure(home))["code"] == "pairing"
    refused = await home.run("doctor", "--json")
    checks = {check["check"]: check for check in refused.json["checks"]}
    assert (refused.status, checks["ready"]["status"], checks["pairing"]["status"]) == (3, "ok", "failed")

    lab.openclaw(*re.search("`openclaw (devices approve .+?)`", checks["pairing"]["fix"])[1].split())

    async with Keeper(home.config) as keeper:
        scene = Scene(home, User(keeper.gateway, model, unique("agent:main:remote")))
        scene.configure(remote)
        await scene.fill()
        report = await home.run("doctor", "--json")
        assert [check["check"] for check in report.json["checks"] if check["status"] != "ok"] == [
            "host",
            "watching",
        ]
        assert (await scene.run_once())["action"] == "rollover"
        await scene.assert_rolled_over_once()


async def test_init_asks_its_way_in_and_says_what_is_not_available(lab, tmp_path, monkeypatch):
    home = Home(tmp_path, None, "")
    home.config_path.unlink()
    fingerprint = x509.load_pem_x509_certificate(lab.certificate.read_bytes()).fingerprint(hashes.SHA256())
    answers, told = [f"https://127.0.0.1:{lab.port}/", fingerprint.hex(":")], []

    def answer(prompt=""):
        if answers:
            return answers.pop(0)
        lab.openclaw(*re.search("`openclaw (devices approve .+?)`", told[-1])[1].split())
        return "\n"

    monkeypatch.setattr(init_gateway, "read_answer", answer)
    monkeypatch.setattr(init_gateway, "tell", told.append)
    monkeypatch.setattr("getpass.getpass", lambda prompt: lab.token)

    finished = await home.run("init", typing=b"n\n" * 4)

    assert finished.status == 0, finished.stderr
    assert "Remote    the Gateway runs on another machine" in finished.stdout
    assert "companion" not in finished.stdout
    assert (await home.run("status")).status == 0
    devices = json.loads(lab.openclaw("devices", "list", "--json"))["paired"]
    assert f"keeper-tui on {socket.gethostname()}" in [device.get("displayName") for device in devices]
