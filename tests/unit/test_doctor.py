import json
import shlex
import subprocess
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from keeper_core.demo import open_demo
from keeper_core.gateway.handshake import Hello
from keeper_core.state.journal import Intent, Journal, Record
from keeper_core.state.store import Store
from keeper_tui.cli.main import main
from tests.lab.home import Home

KEY = "agent:main:billing-migration"


@pytest.fixture(scope="module")
def demo():
    with open_demo(live=False) as demo:
        yield demo


@pytest.fixture
def home(demo, tmp_path, monkeypatch):
    home = Home(tmp_path / "my home", demo.gateway.url, demo.gateway.token)
    home.configure(sessions={KEY: {}})
    home.config_path.chmod(0o644)
    for name, value in home.env.items():
        monkeypatch.setenv(name, value)
    return home


@pytest.fixture
def journal(home, demo):
    home.config.addresses.remember(demo.gateway.apply(lambda world: world.identity[:16]))
    return Journal(Store.from_config(home.config))


@pytest.fixture
def faults(capsys):
    """Each finding that is not ok, as one line. That no keeper runs here is left out."""

    def run(*arguments, status=0):
        assert main(["doctor", "--json", *arguments]) == status
        report = json.loads(capsys.readouterr().out)
        assert report["ok"] == (status == 0) == ("error" not in report)
        found = [check for check in report["checks"] if check["status"] in ("warning", "failed")]
        assert all(check["fix"] for check in found)
        found = [check for check in found if check["check"] != "watching"]
        return ["{status} {check} {keys}: {detail} -> {fix}".format_map(check) for check in found]

    return run


def test_a_sound_set_up_has_no_fault(home, faults):
    assert faults() == []


def test_the_demo_is_sound_and_touches_nothing(faults):
    assert faults("--demo") == []
    assert not any(Path.home().iterdir())


@pytest.mark.parametrize(
    ("tables", "status", "opening", "advice"),
    [
        ({"thresholds": {"rollover_tokns": 1}}, 2, "failed config", "Did you mean rollover_tokens?"),
        ({"note": {"recent_messages": "many"}}, 2, "failed config", "config.example.toml"),
        ({"gateway": {"token_env": "UNSET"}}, 2, "failed gateway", "Set UNSET"),
        ({"webhook": {"url_env": "UNSET"}}, 2, "failed webhook", "Set it"),
        ({"note": {"workflow_dir": "absent"}}, 1, "failed ledger", "workflow_dir"),
        ({"memory": {"provider": "nmem", "nmem_path": "./absent"}}, 1, "failed memory", "Install nmem-cli"),
        ({"sessions": {KEY: {}, KEY[:-1]: {}}}, 1, "failed sessions", f"Did you mean {KEY}?"),
        ({"sessions": {KEY: {}, "agent:nobody:*": {}}}, 0, "warning sessions", "keeper-tui status"),
        ({"sessions": {}}, 0, "warning sessions", "keeper-tui init"),
        (
            {"sessions": {KEY: {"rollover_tokens": "50M"}}},
            0,
            "warning thresholds",
            "Set rollover_tokens below",
        ),
        ({"gateway": {"same_machine": False}}, 0, "warning host", "on the Gateway's host"),
    ],
)
def test_a_fault_in_the_config_is_named_with_its_fix(home, faults, tables, status, opening, advice):
    home.configure(**{"sessions": {KEY: {}}} | tables)
    (fault,) = faults(status=status)
    assert fault.startswith(opening)
    assert advice in fault.partition("->")[2]


def test_with_no_config_and_no_gateway_both_are_reported(faults):
    config, gateway = faults(status=3)
    assert "keeper-tui init" in config
    assert "nothing listens there" in gateway


def test_a_wrong_token_is_not_repeated(home, faults, monkeypatch):
    monkeypatch.setenv("OPENCLAW_GATEWAY_TOKEN", "mistaken")
    (fault,) = faults(status=3)
    assert "rejected the token" in fault
    assert "mistaken" not in fault


def test_the_commands_given_for_open_files_close_them(home, journal, faults):
    token = home.config_path.with_name("token")
    token.write_text(home.env["OPENCLAW_GATEWAY_TOKEN"])
    home.configure(gateway={"token_file": "token"}, sessions={KEY: {}})
    journal.record(Record(KEY, 0, "checkpoint", ""))
    for path, mode in [(token, 0o640), (home.config_path, 0o666), (journal.store.root.parent, 0o755)]:
        path.chmod(mode)
    found = faults(status=1)
    assert len(found) == 3
    for fault in found:
        subprocess.run(shlex.split(fault.partition("->")[2]), check=True, timeout=30)
    assert faults() == []


@pytest.mark.parametrize(("free", "status", "opening"), [(5e7, 1, "failed disk"), (5e8, 0, "warning disk")])
def test_a_full_disk(home, faults, monkeypatch, free, status, opening):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=free))
    (fault,) = faults(status=status)
    assert fault.startswith(opening)


def test_a_state_folder_that_cannot_be_made(home, faults):
    home.configure(state_dir="config.toml/state")
    assert "is not a writable folder" in faults(status=2)[0]


def test_an_unfinished_rollover_fails_unless_a_keeper_is_at_it(journal, faults):
    journal.save(Intent(KEY, "", "rewind", "", "", "", "", "", error="The socket dropped."))
    (fault,) = faults(status=1)
    assert "The socket dropped." in fault
    assert f"keeper-tui abandon {KEY}" in fault
    with journal.store.lock(KEY):
        assert faults() == []
    (journal.store.folder(KEY) / "intent.json").write_text("{")
    assert "is damaged" in faults(status=1)[0]


def test_a_session_that_the_policy_is_not_protecting(home, journal, faults):
    cause, fix = "The archive would be incomplete.", "Accept that."
    journal.record(Record(KEY, 0, "stop", f"{cause} {fix}", cause=cause, fix=fix))
    assert faults()[0].endswith("stopped: The archive would be incomplete. -> Accept that.")
    home.config.with_override(KEY, held=True)
    assert "undo --release" in faults()[0]


@pytest.mark.parametrize(
    ("hello", "status", "expected"),
    [
        ({"version": "2026.10.1"}, 0, "is newer than the releases"),
        ({"version": "2026.6.35"}, 3, "failed version"),
        ({"version": "unknown"}, 0, "warning version"),
        ({"scopes": frozenset({"operator.read"})}, 1, "missing: operator.write, operator.admin"),
    ],
)
def test_what_the_gateway_says_of_itself(home, faults, monkeypatch, hello, status, expected):
    read = Hello.from_wire
    monkeypatch.setattr(Hello, "from_wire", lambda wire: replace(read(wire), **hello))
    (fault,) = faults(status=status)
    assert expected in fault


@pytest.mark.parametrize(
    ("body", "expected"),
    [('{"ready": false, "failing": ["telegram"]}', "Failing: telegram."), ("<html>", "no answer at /readyz")],
)
def test_a_gateway_that_is_not_ready_is_still_checked(faults, monkeypatch, body, expected):
    def probe(socket, request):
        return socket.respond(503, body) if request.path == "/readyz" else None

    monkeypatch.setattr("keeper_core.demo.server._answer_probe", probe)
    (fault,) = faults("--demo")
    assert expected in fault


def test_people_get_the_fix_under_the_fault(home, capsys):
    home.configure(sessions={KEY: {}, "[bold]agent\x1b": {}})
    assert main(["doctor"]) == 0
    *_, fault, fix, _, _, _, _, _, summary, _ = capsys.readouterr().out.splitlines()
    assert fault.split()[:3] == ["warning", "sessions", r"[bold]agent\x1b"]
    assert fix.split()[:4] == ["fix", "List", "the", "sessions"]
    assert summary.endswith("2 warnings, 0 failed.")


def test_without_a_service_manager_it_names_watch_and_offers_no_service(home, capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    main(["doctor", "--fix"])
    shown = "".join(capsys.readouterr())
    assert ("keeper-tui --watch" in shown, "as a service" in shown) == (True, False)
