"""Install the keeper as users do, from a wheel and from a git URL, and use it away from the checkout."""

import json
import os
import pty
import re
import select
import socket
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
PACKAGES = ("keeper_core", "keeper_tui")
PIP = ("-m", "pip", "--quiet", "--disable-pip-version-check")
ESCAPES = re.compile(r"\x1b\[[0-9;?<>=$ ]*[a-zA-Z]")
PATIENCE_SECONDS = 120
OLDEST_PYTHON = (3, 10)
# What the dashboard must show, and the key to press then.
TOUR = (("billing", b"3"), ("Cached input", b"q"))


def run(*command: str | Path, **options) -> str:
    return subprocess.run(
        command, check=True, stdout=subprocess.PIPE, text=True, timeout=900, **options
    ).stdout


def require(condition: object, complaint: str) -> None:
    if not condition:
        sys.exit(complaint)


def build_wheel(folder: Path) -> Path:
    run(sys.executable, *PIP, "wheel", "--no-deps", "--wheel-dir", folder, CHECKOUT)
    (wheel,) = folder.glob("*.whl")
    with zipfile.ZipFile(wheel) as packed:
        missing = set(run("git", "ls-files", *PACKAGES, cwd=CHECKOUT).splitlines()) - set(packed.namelist())
    require(not missing, f"The wheel lacks {', '.join(sorted(missing))}.")
    return wheel


def oldest_libraries() -> list[str]:
    """Each library at the lowest version that pyproject.toml allows. A later Python has no wheels of some."""
    if sys.version_info[:2] != OLDEST_PYTHON:
        return []
    needed = [line for line in metadata.requires("keeper-tui") or () if "extra ==" not in line]
    return [line.replace(">=", "==") for line in needed]


def install(requirements: list[str], venv: Path) -> Path:
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    run(sys.executable, *PIP, "--python", venv / "bin/python", "install", "--no-compile", *requirements)
    return venv / "bin/keeper-tui"


def use(program: Path, home: Path) -> None:
    with socket.socket() as closed:  # bound but not listening: no Gateway of the user's can be reached
        closed.bind(("127.0.0.1", 0))
        env = {"HOME": str(home), "PATH": os.defpath, "OPENCLAW_GATEWAY_PORT": str(closed.getsockname()[1])}

        def keeper(*arguments: str) -> str:
            return run(program, *arguments, env=env, cwd=home)

        require(keeper("--version").startswith("keeper-tui "), "--version names no version.")
        sessions = json.loads(keeper("--demo", "--run-once", "--json"))["sessions"]
        require(any(one["action"] == "rollover" for one in sessions), "The demo rolled nothing over.")
        pricing = json.loads(keeper("cost", "--model", "openai/gpt-5", "--json"))["pricing"]
        require("bundled" in pricing["source"], "The bundled price table was not used.")
        require(json.loads(keeper("--demo", "doctor", "--json"))["ok"], "doctor finds fault with the demo.")
        outlive_a_dead_keeper(program, env, home)
        tour_dashboard(program, env, home)


def outlive_a_dead_keeper(program: Path, env: Mapping[str, str], home: Path) -> None:
    """Its sign of life cannot be read, and old versions of msgspec raise another kind of error for that."""
    signs = home / ".local/state/keeper-tui/running"
    signs.mkdir(parents=True, exist_ok=True)
    (signs / "dead.sign").touch()
    status = subprocess.run(
        [program, "status"], env=env, cwd=home, capture_output=True, text=True, timeout=60
    )
    require("No keeper is running" in status.stdout, f"status trips over a dead keeper:\n{status.stderr}")


def tour_dashboard(program: Path, env: Mapping[str, str], home: Path) -> None:
    screen, terminal = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    env = {**env, "TERM": "xterm-256color", "LANG": "C.UTF-8", "COLUMNS": "140", "LINES": "42"}
    process = subprocess.Popen([program, "--demo"], env=env, cwd=home, start_new_session=True, **streams)
    shown, deadline = b"", time.monotonic() + PATIENCE_SECONDS

    def text() -> str:
        return ESCAPES.sub("", shown.decode(errors="replace"))

    def read_on() -> bool:
        nonlocal shown
        if select.select([screen], [], [], 0.2)[0]:
            shown += os.read(screen, 2**16)
        return process.poll() is None and time.monotonic() < deadline

    try:
        for expected, key in TOUR:
            while expected not in text():
                require(read_on(), f"The dashboard never showed {expected!r}:\n{text()[-3000:]}")
            os.write(screen, key)
        while read_on():
            pass
        require(process.poll() == 0, f"The dashboard did not end well on q:\n{text()[-3000:]}")
    finally:
        process.kill()
        process.wait()
        os.close(screen)
        os.close(terminal)


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="keeper-install-") as scratch:
        folder = Path(scratch)
        ways = {"wheel": [str(build_wheel(folder)), *oldest_libraries()], "git": [f"git+{CHECKOUT.as_uri()}"]}
        for name, requirements in ways.items():
            home = folder / f"{name} home"
            home.mkdir()
            use(install(requirements, folder / name), home)
            print(f"ok: installed {' '.join(requirements)}")


if __name__ == "__main__":
    main()
