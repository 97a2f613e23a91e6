"""Install the real OpenClaw versions, and a Node that runs them, into a cache outside the checkout."""

import os
import shutil
import subprocess
from pathlib import Path

from filelock import FileLock

NEW, OLD = VERSIONS = ("2026.9.6", "2026.7.1")
CODEX_PLUGIN = "2026.9.5"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "keeper-tui-tests"


def line_of(version):
    """The tested release that this one behaves like: sessions moved into SQLite with 2026.8."""
    return NEW if tuple(map(int, version.split(".")[:2])) >= (2026, 8) else OLD


def is_suitable(node):
    version = subprocess.run([node, "--version"], capture_output=True, text=True, timeout=30).stdout
    return (24, 16) <= tuple(map(int, version.lstrip("v").split(".")[:2])) < (25, 0)


def node_folder():
    """The folder of a Node that OpenClaw 2026.9 accepts: from PATH, else from conda-forge."""
    if (node := shutil.which("node")) and is_suitable(node):
        return Path(node).parent
    prefix = CACHE / "node"
    if not (prefix / "bin/node").exists():
        conda = next(filter(None, map(shutil.which, ["micromamba", "mamba", "conda"])), None)
        if conda is None:
            raise SystemExit(
                "The real Gateways need Node >=24.16 <25. Put one on PATH, or install micromamba so that "
                "it can be fetched from conda-forge. `make test` needs neither."
            )
        create = [conda, "create", "-qy", "-p", prefix, "--override-channels", "-c", "conda-forge"]
        subprocess.run([*create, "nodejs>=24.16,<25"], check=True, timeout=1800)
    return prefix / "bin"


def npm_env(folder, path):
    """OpenClaw's install script migrates the state in HOME, so it must never see the developer's own."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("OPENCLAW_")}
    if not any(name.lower() == "npm_config_userconfig" for name in env):
        env["npm_config_userconfig"] = str(Path.home() / ".npmrc")
    return {**env, "HOME": str(folder), "PATH": path}


def install(version):
    """Return the `openclaw` program of this version, and the PATH it needs."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(CACHE / "install.lock"):
        path = f"{node_folder()}{os.pathsep}{os.environ['PATH']}"
        folder = CACHE / f"openclaw-{version}"
        finished = folder / "installed"
        if not finished.exists():
            folder.mkdir(exist_ok=True)
            command = ["npm", "install", "--prefix", folder, "--no-audit", "--no-fund", f"openclaw@{version}"]
            subprocess.run(command, check=True, timeout=1800, env=npm_env(folder, path))
            finished.touch()
    return folder / "node_modules/.bin/openclaw", path


def install_codex():
    """Return an OpenClaw state folder that has the Codex plugin. One that is loaded by path is not trusted."""
    program, path = install(NEW)
    home = CACHE / f"codex-{CODEX_PLUGIN}"
    with FileLock(CACHE / "install.lock"):
        if not (home / "installed").exists():
            shutil.rmtree(
                home, ignore_errors=True
            )  # with a config there, OpenClaw would also ask a plugin hub
            home.mkdir()
            command = [program, "plugins", "install", f"npm:@openclaw/codex@{CODEX_PLUGIN}"]
            env = {**npm_env(home, path), "DO_NOT_TRACK": "1"}
            subprocess.run(command, check=True, timeout=1800, env=env, stdin=subprocess.DEVNULL)
            (home / "installed").touch()
    return home / ".openclaw"


if __name__ == "__main__":
    for wanted in VERSIONS:
        print(install(wanted)[0])
