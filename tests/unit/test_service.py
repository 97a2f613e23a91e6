"""The service managers here are stand-ins that record their arguments. The real ones are never on PATH."""

import json
import os
import plistlib
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from keeper_core.base.errors import ConfigError
from keeper_core.config import default_config_path, load_config
from keeper_core.setup.service.job import ServiceSpec
from keeper_tui.cli.commands.service import MANAGERS
from keeper_tui.cli.main import main

ANALYZE = shutil.which("systemd-analyze")
AWKWARD = "my files 100%h $HOME ${x} 'é' \"[q]\" a\\b"
HUSH = "hush-" + "0123456789"
STAND_INS = {
    "systemctl": """case "$2" in
        show) printf 'MainPID=77\\nExecMainStatus=2\\nSubState=%s\\n' "${STATE:-running}";;
        "$REFUSE") echo "Failed to connect to bus" >&2; exit 1;;
    esac""",
    "launchctl": """case "$1" in
        "$REFUSE") echo "Failed to connect to bus" >&2; exit 5;;
        bootstrap) echo yes > "$0.loaded";;
        bootout) : > "$0.loaded";;
        print) [ -s "$0.loaded" ] || exit 113
            if [ "$STATE" ]; then echo "  last exit code = 2"; else echo "  pid = 77"; fi;;
    esac""",
}
either_manager = pytest.mark.parametrize("manager", MANAGERS)


@pytest.fixture(autouse=True)
def calls(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("bin")
    (folder / "calls").touch()
    for name, script in STAND_INS.items():
        (folder / name).write_text(f'#!/bin/sh\necho "$*" >> "{folder}/calls"\n{script}\n')
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(folder))
    return lambda: [
        call for call in (folder / "calls").read_text().splitlines() if "print" not in call.split()
    ]


@pytest.fixture
def service(capsys):
    def run(action, manager, *arguments, status=0):
        assert main(["service", action, "--manager", manager, *map(str, arguments)]) == status
        return "".join(capsys.readouterr())

    return run


def configure(text="", path=None):
    path = path or default_config_path()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def file_of(manager):
    return MANAGERS[manager]("keeper-tui", os.environ).path


@either_manager
def test_from_install_to_uninstall(service, manager, monkeypatch):
    assert "not installed" in service("status", manager, status=1)
    assert "no session is managed yet" in service("install", manager)
    assert file_of(manager).read_text() == service("print", manager)
    assert "running as process 77" in service("status", manager)
    monkeypatch.setenv("STATE", "auto-restart")
    assert "last exit status 2" in service("status", manager, status=1)
    configure("a broken config")
    assert "removed" in service("uninstall", manager)
    assert not file_of(manager).exists()
    assert "not installed" in service("uninstall", manager)


def test_what_systemd_is_told(service, calls):
    service("install", "systemd", "--name", "work")
    assert (Path.home() / ".config/systemd/user/work.service").exists()
    service("uninstall", "systemd", "--name", "work")
    told = ["daemon-reload", "restart work.service", "enable work.service", "disable --now work.service"]
    assert calls() == [f"--user {call}" for call in [*told, "daemon-reload"]]


def test_launchd_drops_the_old_agent_before_it_loads_a_new_one(service, calls):
    service("install", "launchd")
    service("install", "launchd")
    load = f"bootstrap gui/{os.getuid()} {Path.home()}/Library/LaunchAgents/keeper-tui.plist"
    assert calls() == [load, f"bootout gui/{os.getuid()}/keeper-tui", load]


@pytest.mark.skipif(sys.platform != "linux", reason="systemd runs on Linux only")
def test_systemd_reads_awkward_paths_back_as_they_are(tmp_path, monkeypatch):
    assert ANALYZE, "Install systemd, whose systemd-analyze checks the unit."
    monkeypatch.setenv("OPENCLAW_HOME", AWKWARD)
    program = tmp_path / "my 100%h $venv"
    program.symlink_to(sys.executable)
    monkeypatch.setattr(sys, "executable", str(program))
    config = load_config(configure(path=tmp_path / AWKWARD / "config.toml"))
    unit = tmp_path / "keeper-tui.service"
    unit.write_text(MANAGERS["systemd"]("keeper-tui", {}).render(ServiceSpec.watching(config)))

    def verify(**env):
        env = {"HOME": str(Path.home()), "XDG_RUNTIME_DIR": str(tmp_path), "LANG": "C.UTF-8", **env}
        return subprocess.run(
            [ANALYZE, "--user", "verify", unit], env=env, capture_output=True, text=True, timeout=120
        )

    verdict = verify()
    assert (verdict.returncode, unit.name in verdict.stderr) == (0, False), verdict.stderr
    parsed = verify(SYSTEMD_LOG_LEVEL="debug").stdout
    assert f"Environment: OPENCLAW_HOME={AWKWARD}\n" in parsed
    as_glob = str(config.path.with_name("service.env")).replace("\\", "\\\\").replace("[", "\\[")
    assert f"EnvironmentFile: -{as_glob}\n" in parsed
    # It shows the command quoted for a shell, and halves each $$ only when it starts it.
    command = parsed.partition("Command Line: ")[2].partition("\n")[0]
    words = subprocess.check_output(["/bin/sh", "-c", f"printf '%s\\n' {command}"], text=True, timeout=30)
    assert words.replace("$$", "$").splitlines() == list(ServiceSpec.watching(config).command)
    assert "$$HOME" in words


def test_an_interpreter_that_systemd_cannot_run_is_refused():
    job = replace(ServiceSpec.watching(load_config()), command=("/o'brien/python",))
    with pytest.raises(ConfigError, match="another folder"):
        MANAGERS["systemd"]("keeper-tui", {}).render(job)


def test_the_launchd_agent_gets_awkward_paths_and_the_saved_secret(service, tmp_path, monkeypatch):
    program = tmp_path / AWKWARD / "python"
    config = configure(path=program.with_name("config.toml"))
    program.write_text('#!/bin/sh\nprintf "%s\\n" "$@" "$OPENCLAW_GATEWAY_TOKEN"\n')
    program.chmod(0o755)
    program.with_name("service.env").write_text(f"OPENCLAW_GATEWAY_TOKEN='{HUSH}'\n")
    monkeypatch.setattr(sys, "executable", str(program))
    service("install", "launchd", "--config", config)
    agent = plistlib.loads(file_of("launchd").read_bytes())
    got = subprocess.check_output(
        agent["ProgramArguments"], env=agent["EnvironmentVariables"], text=True, timeout=30
    )
    assert got.splitlines() == ["-m", "keeper_tui", "--watch", "--config", str(config), HUSH]
    assert (agent["RunAtLoad"], agent["KeepAlive"]) == (True, {"SuccessfulExit": False})
    assert Path(agent["StandardOutPath"]).parent.is_dir()


@either_manager
@pytest.mark.parametrize(
    ("variable", "config"),
    [
        ("OPENCLAW_GATEWAY_TOKEN", ""),
        ("MY_GATEWAY", '[gateway]\npassword_env = "MY_GATEWAY"'),
        ("KEEPER_TUI_WEBHOOK_URL", ""),
    ],
)
def test_a_secret_from_the_shell_stays_out_and_the_advice_works(
    service, manager, monkeypatch, variable, config
):
    configure(config)
    monkeypatch.setenv(variable, f"https://hooks.example/{HUSH}")
    refusal = service("install", manager, status=2)
    assert f"{variable} is set only in this shell" in refusal
    assert not file_of(manager).exists()
    assert HUSH not in refusal + service("print", manager)
    subprocess.run(
        ["/bin/sh", "-c", refusal.splitlines()[-1]],
        env=os.environ | {"PATH": os.defpath},
        check=True,
        timeout=30,
    )
    assert default_config_path().with_name("service.env").stat().st_mode & 0o777 == 0o600
    assert HUSH not in service("install", manager) + file_of(manager).read_text()


def test_a_token_that_openclaws_config_holds_too_needs_no_saving(service, monkeypatch):
    monkeypatch.setenv("OPENCLAW_GATEWAY_TOKEN", HUSH)
    configure(json.dumps({"gateway": {"auth": {"token": HUSH}}}), Path.home() / ".openclaw/openclaw.json")
    service("install", "systemd")
    assert HUSH not in file_of("systemd").read_text()


def test_a_url_with_a_secret_never_reaches_the_file(service, monkeypatch):
    configure('[gateway]\nname = "work"')
    monkeypatch.setenv("OPENCLAW_GATEWAY_URL", f"wss://gateway.example/?key={HUSH}")
    assert HUSH not in service("print", "systemd", status=2)


@pytest.mark.parametrize(("manager", "step"), [("systemd", "restart"), ("launchd", "bootstrap")])
def test_a_refused_install_leaves_the_file_as_it_was(service, manager, step, monkeypatch):
    with monkeypatch.context() as refusing:
        refusing.setenv("REFUSE", step)
        assert "Failed to connect to bus. Without a service manager" in service("install", manager, status=1)
    assert not file_of(manager).exists()
    service("install", manager)
    before = file_of(manager).read_text()
    monkeypatch.setenv("REFUSE", step)
    service("install", manager, "--config", configure(), status=1)
    assert file_of(manager).read_text() == before


def test_without_a_service_manager_it_points_to_cron(service, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "from cron" in service("install", "systemd", status=1)
    assert not file_of("systemd").exists()


@either_manager
@pytest.mark.parametrize("action", ["install", "uninstall"])
def test_a_file_that_the_user_wrote_is_left_alone(service, manager, action, calls):
    configure("my own", file_of(manager))
    assert "did not write" in service(action, manager, status=2)
    assert (file_of(manager).read_text(), calls()) == ("my own", [])


def test_nothing_can_add_a_line_to_the_unit(service, tmp_path):
    assert "letters, digits" in service("install", "systemd", "--name", "../x", status=2)
    config = configure(path=tmp_path / "a\nExecStartPre=b/config.toml")
    assert "unprintable" in service("install", "systemd", "--config", config, status=2)


@either_manager
def test_the_demo_touches_neither_files_nor_the_manager(service, manager, calls):
    assert "Nothing was installed" in service("install", manager, "--demo")
    service("status", manager, "--demo", status=1)
    service("uninstall", manager, "--demo")
    assert (list(Path.home().iterdir()), calls()) == ([], [])
