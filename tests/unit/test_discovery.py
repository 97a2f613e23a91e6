"""Discovery only reads files and variables: nothing here opens a socket."""

import json
import stat

import pytest

from keeper_core.base.errors import ConfigError
from keeper_core.config import Config
from keeper_core.config.schema import ConfigFile, GatewayTable
from keeper_core.gateway.discovery import discover, gateway_host
from keeper_core.gateway.identity import Device

SECRET = "never-to-be-shown"
TOKEN = {"token": SECRET}
LOCAL = {"port": 4100, "auth": {"mode": "token", **TOKEN}}


class Machine:
    def __init__(self, home):
        self.home = home

    def write(self, name, text):
        (self.home / name).parent.mkdir(parents=True, exist_ok=True)
        (self.home / name).write_bytes(text.encode())

    def install(self, gateway, name=".openclaw/openclaw.json"):
        self.write(name, json.dumps({"gateway": gateway}))

    def config(self, env=(), **table):
        file = ConfigFile(gateway=GatewayTable(**table))
        return Config(self.home / "config.toml", file, env={"HOME": str(self.home), **dict(env)})

    def find(self, env=(), **table):
        endpoint = discover(self.config(env, **table))
        assert SECRET not in repr(endpoint)
        return endpoint.url, endpoint.credential

    def complaint(self, env=(), **table):
        with pytest.raises(ConfigError) as error:
            self.find(env, **table)
        assert SECRET not in str(error.value)
        return str(error.value)


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def test_with_nothing_installed_it_is_the_default_port_and_no_secret(machine):
    assert machine.find() == ("ws://127.0.0.1:18789", {})


def test_openclaws_config_is_json5(machine):
    text = f"\ufeff// mine\r\n{{gateway: {{port: 4100.0, /* ! */ auth: {{token: '{SECRET}',}},}},}}"
    machine.write(".openclaw/openclaw.json", text)
    assert machine.find() == ("ws://127.0.0.1:4100", TOKEN)


@pytest.mark.parametrize(
    "text", [f"{{gateway: {{auth: {{token: {SECRET}", "[]", "{a:" * 500 + "1" + "}" * 500]
)
def test_an_unreadable_config_is_named_and_not_quoted(machine, text):
    machine.write(".openclaw/openclaw.json", text)
    assert "openclaw.json is not a JSON5 object" in machine.complaint()


@pytest.mark.parametrize(
    ("env", "name"),
    [
        ({"OPENCLAW_PROFILE": "work"}, ".openclaw-work/openclaw.json"),
        ({"OPENCLAW_PROFILE": "Default"}, ".openclaw/openclaw.json"),
        ({"OPENCLAW_HOME": "~/other"}, "other/.openclaw/openclaw.json"),
        ({"OPENCLAW_STATE_DIR": "~/state", "OPENCLAW_PROFILE": "work"}, "state/openclaw.json"),
        ({"OPENCLAW_CONFIG_PATH": "~/claw.json5"}, "claw.json5"),
    ],
)
def test_the_environment_says_where_the_config_is(machine, env, name):
    machine.install(LOCAL, name)
    assert machine.find(env) == ("ws://127.0.0.1:4100", TOKEN)


def test_each_profile_has_a_port_of_its_own(machine):
    urls = {machine.find({"OPENCLAW_PROFILE": name})[0] for name in ("work", "play", "default")}
    assert len(urls) == 3


def test_the_port_variable_beats_the_config(machine):
    machine.install(LOCAL)
    assert machine.find({"OPENCLAW_GATEWAY_PORT": "4200"}) == ("ws://127.0.0.1:4200", TOKEN)


def test_a_local_gateways_own_token_beats_the_environments(machine):
    machine.install(LOCAL)
    assert machine.find({"OPENCLAW_GATEWAY_TOKEN": "exported"})[1] == TOKEN


def test_the_auth_mode_picks_the_secret(machine):
    machine.install({"tls": {"enabled": True}, "auth": {"mode": "password", "password": "pw", **TOKEN}})
    assert machine.find() == ("wss://127.0.0.1:18789", {"password": "pw"})
    machine.install({"auth": {"mode": "none", **TOKEN}})
    assert machine.find()[1] == {}


def test_includes_are_merged_and_keys_beside_them_win(machine):
    machine.install({"$include": ["parts/a.json5", "parts/b.json5"], "port": 4100})
    machine.write(".openclaw/parts/a.json5", "{port: 1, auth: {mode: 'token', token: 'old'}}")
    machine.write(".openclaw/parts/b.json5", f"{{auth: {{token: '{SECRET}'}}}}")
    assert machine.find() == ("ws://127.0.0.1:4100", TOKEN)


def test_an_included_file_may_include_others_beside_itself(machine):
    machine.write(".openclaw/openclaw.json", "{$include: 'parts/all.json5'}")
    machine.write(".openclaw/parts/all.json5", "{$include: 'gateway.json5'}")
    machine.write(".openclaw/parts/gateway.json5", "{gateway: {port: 4100, auth: {token: {$include: 't'}}}}")
    machine.write(".openclaw/parts/t", f"'{SECRET}'")
    assert machine.find() == ("ws://127.0.0.1:4100", TOKEN)


def test_a_file_that_includes_itself_is_an_error(machine):
    machine.write(".openclaw/openclaw.json", "{$include: 'openclaw.json'}")
    assert "$include" in machine.complaint()


@pytest.mark.parametrize(
    "reference", ["${CLAW}", "$CLAW", {"source": "env", "provider": "default", "id": "CLAW"}]
)
def test_a_reference_is_resolved_or_names_the_variable_to_set(machine, reference):
    machine.install({"auth": {"token": reference}})
    assert machine.find({"CLAW": SECRET})[1] == TOKEN
    assert "Set CLAW " in machine.complaint()


def test_a_reference_to_a_program_is_never_run(machine):
    machine.install({"auth": {"token": {"source": "exec", "provider": "vault", "id": "gateway"}}})
    assert "Set OPENCLAW_GATEWAY_TOKEN" in machine.complaint()
    assert machine.find({"OPENCLAW_GATEWAY_TOKEN": SECRET})[1] == TOKEN


@pytest.mark.parametrize("line", ["CLAW={}", "export CLAW = '{}'", 'CLAW="{}" # mine', "# a\r\nCLAW={}\r\n"])
def test_the_env_file_stands_behind_the_environment(machine, line):
    machine.install({"auth": {"token": "${CLAW}"}})
    machine.write(".openclaw/.env", line.format(SECRET))
    assert machine.find()[1] == TOKEN
    assert machine.find({"CLAW": "exported"})[1] == {"token": "exported"}


@pytest.mark.parametrize("url", ["ws://127.0.0.1:4101", "ws://127.0.0.2:4100", "wss://gateway.invalid:4100"])
def test_a_discovered_token_goes_to_no_other_gateway(machine, url):
    machine.install(LOCAL)
    machine.write(".openclaw/.env", f"OPENCLAW_GATEWAY_TOKEN={SECRET}")
    assert machine.find(url=url) == (url, {})
    assert machine.find({"OPENCLAW_GATEWAY_URL": url}) == (url, {})
    assert machine.find(url="ws://localhost:4100/")[1] == TOKEN


def test_a_remote_gateway_gets_the_remote_token_and_never_the_local_one(machine):
    url = "wss://gateway.invalid"
    machine.install({**LOCAL, "mode": "remote", "remote": {"url": url}})
    assert machine.find() == (url, {})
    machine.install({**LOCAL, "mode": "remote", "remote": {"url": url, "token": "theirs"}})
    assert machine.find() == (url, {"token": "theirs"})


def test_no_secret_goes_unencrypted_to_another_host_unless_allowed(machine):
    env, url = {"OPENCLAW_GATEWAY_TOKEN": SECRET}, "ws://gateway.invalid:4100"
    assert "allow_plaintext" in machine.complaint(env, url=url)
    assert "allow_plaintext" in machine.complaint(env, url="ws://127.0.0.1.gateway.invalid")
    assert machine.find(env, url=url, allow_plaintext=True) == (url, TOKEN)


@pytest.mark.parametrize(
    "url",
    [
        "http://a.invalid",
        "a.invalid:1",
        "ws://",
        "ws://a:port",
        f"wss://u:{SECRET}@a",
        f"wss://a?token={SECRET}",
    ],
)
def test_a_bad_url_is_named_and_not_quoted(machine, url):
    assert "gateway.url" in machine.complaint(url=url)


def test_the_keepers_config_may_name_a_variable_or_a_file(machine):
    env = {"MINE": SECRET, "OPENCLAW_GATEWAY_TOKEN": "other"}
    machine.write("token", f"{SECRET}\n")
    assert machine.find(env, token_env="MINE")[1] == TOKEN
    assert machine.find(env, token_file="~/token")[1] == TOKEN
    assert machine.find(env, password_env="MINE")[1] == {"password": SECRET}
    assert "Set UNSET" in machine.complaint(token_env="UNSET")


@pytest.mark.parametrize("text", ["", "\n", f"# the Gateway's\n{SECRET}\n", "\0".join(SECRET)])
def test_a_token_file_holds_one_line(machine, text):
    machine.write("token", text)
    assert "on one line" in machine.complaint(token_file="token")


def test_a_secret_pasted_in_place_of_its_source_is_not_repeated(machine):
    assert "token_env" in machine.complaint(token_env=SECRET)
    assert "token_file" in machine.complaint(token_file=SECRET)


def test_the_first_release_filed_state_by_host_and_not_by_port(machine):
    tables = [{}, {"url": "ws://[::1]:1"}, {"url": "wss://A.invalid:2"}]
    assert [gateway_host(machine.config(**table)) for table in tables] == [
        "localhost",
        "localhost",
        "a.invalid",
    ]


def test_the_device_key_is_private_and_kept_and_never_silently_replaced(tmp_path):
    path = tmp_path / "state/device.key"
    assert Device.kept_in(path).id == Device.kept_in(path).id
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    path.write_text("damaged")
    with pytest.raises(ConfigError, match="damaged"):
        Device.kept_in(path)
