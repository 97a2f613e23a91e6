"""Run the contract and the main end-to-end tests on each OpenClaw release that is named, such as `latest`."""

import asyncio
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from keeper_core.base.errors import KeeperError
from keeper_core.gateway.capabilities import require_supported
from tests.lab.home import Home
from tests.lab.install import CACHE, install, node_folder, npm_env
from tests.lab.model import ModelServer
from tests.lab.openclaw import RealGateway

MAIN = ("rollover", "running_work", "settings", "undo")
TESTS = ["tests/contract", *(f"tests/e2e/test_{name}.py" for name in MAIN)]
CRASHES = "tests/e2e/test_faults.py"


def resolved(name):
    env = npm_env(CACHE, f"{node_folder()}{os.pathsep}{os.environ['PATH']}")
    command = ["npm", "view", "--loglevel=error", f"openclaw@{name}", "version"]
    return subprocess.run(
        command, env=env, check=True, stdout=subprocess.PIPE, text=True, timeout=120
    ).stdout.strip()


def is_refused_clearly(release):
    with tempfile.TemporaryDirectory() as folder:
        gateway = RealGateway(release, Path(folder, "gateway"), ModelServer()).start()
        try:
            home = Home(Path(folder, "keeper"), gateway.url, gateway.token)
            finished = asyncio.run(home.run("--run-once", "--json"))
        finally:
            gateway.stop()
    print(finished.stderr, end="")
    return (finished.status, finished.json.get("error", {}).get("code")) == (3, "too_old")


def passes(release):
    install(release)
    try:
        require_supported(release)
    except KeeperError:
        return is_refused_clearly(release)
    command = [sys.executable, "-m", "pytest", "-q", "-n2", "-mreal", f"--release={release}", *TESTS, CRASHES]
    return subprocess.run(command, timeout=7200).returncode == 0


if __name__ == "__main__":
    results = {release: passes(release) for release in dict.fromkeys(map(resolved, sys.argv[1:]))}
    for release, passed in results.items():
        print(release, "as expected" if passed else "FAILED")
    sys.exit(not all(results.values()))
