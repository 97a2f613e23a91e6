"""Who gets in, and with what rights."""

from contextlib import asynccontextmanager

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from keeper_core.base.errors import AccessError, RefusedError
from keeper_core.gateway.client import Gateway
from keeper_core.gateway.identity import Device
from keeper_core.gateway.messages import start_turn
from keeper_core.gateway.sessions import Session
from tests.lab.install import NEW, OLD, VERSIONS
from tests.lab.openclaw import free_port


@asynccontextmanager
async def connected(home, **options):
    gateway = Gateway.from_config(home.config, **options)
    try:
        await gateway.connection.open()
        yield gateway
    finally:
        await gateway.connection.close()


@pytest.mark.on("demo", NEW, OLD)
async def test_the_hello_tells_an_admin_where_the_gateway_lives(lab, user):
    hello = user.gateway.hello
    assert "operator.admin" in hello.scopes
    assert hello.state_dir == lab.home / ".openclaw"
    assert hello.shares_hostname
    assert user.gateway.can.rewind == (lab.version != OLD)


@pytest.mark.on("demo", NEW, OLD)
@pytest.mark.parametrize(("token", "problem"), [("not-the-one", "rejected the token"), ("", "needs a token")])
async def test_a_wrong_or_missing_token_is_refused_with_the_fix(home, token, problem):
    home.env["OPENCLAW_GATEWAY_TOKEN"] = token
    with pytest.raises(AccessError, match=f"{problem}.*OPENCLAW_GATEWAY_TOKEN") as refusal:
        await Gateway.from_config(home.config).sessions()
    assert refusal.value.code == "auth"
    assert "not-the-one" not in str(refusal.value)


@pytest.mark.on("demo")
async def test_a_wrong_token_file_is_named_as_it_wins_over_the_variable(home):
    (home.folder / "token").write_text("not-the-one")
    home.configure(gateway={"token_file": "~/token"})
    with pytest.raises(AccessError, match=r"rejected the token\. Set what token_file"):
        await Gateway.from_config(home.config).sessions()


async def test_a_signature_by_another_key_is_refused(home):
    class Mismatched(Device):
        def sign(self, text):
            return Device(Ed25519PrivateKey.generate()).sign(text)

    gateway = Gateway.from_config(home.config)
    gateway.connection.device = Mismatched(gateway.connection.device.key)
    with pytest.raises(AccessError, match="signature"):
        await gateway.sessions()


async def test_a_read_only_client_sees_everything_and_changes_nothing(home, user):
    await user.say("hello")
    async with connected(home, read_only=True) as reader:
        assert reader.hello.state_dir is None
        assert (await reader.setup()).default_models["main"] == "lab/small"
        status = await reader.status(user.key)
        with pytest.raises(AccessError, match=r"missing scope: operator\.admin"):
            await reader.reset(user.key, status.session.session_id)
        with pytest.raises(AccessError, match=r"missing scope: operator\.write"):
            await start_turn(reader, Session(user.key), "hello again", "once")
    assert (await user.gateway.status(user.key)).newest_id == status.newest_id


@pytest.mark.on("demo", NEW, OLD)
async def test_a_keeper_that_began_read_only_needs_no_approval_to_do_more(home, user):
    async with connected(home, read_only=True) as reader:
        assert reader.hello.scopes == {"operator.read"}
    async with connected(home) as admin:
        assert "operator.admin" in admin.hello.scopes
    async with connected(home, read_only=True) as later:
        with pytest.raises(AccessError, match="missing scope"):
            await later.reset(user.key, "any")
    assert reader.connection.device.id != admin.connection.device.id == later.connection.device.id
    async with connected(home) as admin:
        assert "operator.admin" in admin.hello.scopes


@pytest.mark.on(OLD)
async def test_a_device_paired_for_reading_needs_approval_for_more(home):
    async with connected(home, read_only=True) as reader:
        admin = Gateway.from_config(home.config)
    admin.connection.device = reader.connection.device
    with pytest.raises(AccessError, match="openclaw devices approve"):
        await admin.sessions()


@pytest.mark.on(*VERSIONS)
async def test_a_kept_key_pairs_one_device_however_often_it_connects(home, user):
    async def paired():
        return {device["deviceId"] for device in (await user.call("device.pair.list"))["paired"]}

    before = await paired()
    for _ in range(2):
        async with connected(home) as gateway:
            assert await paired() - before == {gateway.connection.device.id}


async def test_loopback_is_reached_directly_though_a_proxy_is_set(home, monkeypatch):
    for name in ("http_proxy", "https_proxy", "ws_proxy", "all_proxy"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{free_port()}")
        monkeypatch.setenv(name.upper(), f"http://127.0.0.1:{free_port()}")
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    async with connected(home) as gateway:
        assert gateway.can.scheduled_jobs


async def test_unknown_methods_and_parameters_are_refused(user):
    with pytest.raises(RefusedError, match="unknown method"):
        await user.call("sessions.polish")
    with pytest.raises(RefusedError, match="unexpected property 'colour'"):
        await user.call("sessions.list", colour="red")
