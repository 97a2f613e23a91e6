"""A stock OpenClaw Gateway in a home folder and on a port of its own."""

import json
import os
import secrets
import signal
import socket
import subprocess
import time

import httpx

from tests.lab.install import NEW, install, line_of

QUIET = ["DO_NOT_TRACK", "OPENCLAW_NO_AUTO_UPDATE", "OPENCLAW_DISABLE_BONJOUR", "OPENCLAW_SKIP_CHANNELS"]
FEWER_COLLECTIONS = "--max-semi-space-size=64"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def merged(base, changes):
    result = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        result[key] = merged(base[key], value) if both_tables else value
    return result


def lab_model(name, **changes):
    prices = {"input": 5, "output": 30, "cacheRead": 0.5, "cacheWrite": 0}
    model = {"id": name, "name": name, "reasoning": True, "input": ["text", "image"], "cost": prices}
    return merged({**model, "contextWindow": 1_000_000, "maxTokens": 8000}, changes)


class RealGateway:
    """`config` is merged over the lab's openclaw.json, and `env` over its environment.

    `version` is the tested release that `release` is expected to behave like.
    """

    def __init__(self, version, home, model, config=None, env=None):
        self.release, self.version, self.home, self.model = version, line_of(version), home, model
        self.port, self.token = free_port(), secrets.token_hex(16)
        self.url = f"ws://127.0.0.1:{self.port}"
        self.program, path = install(version)
        quiet = dict.fromkeys([*QUIET, "OPENCLAW_NO_RESPAWN"], "1")
        self.env = {
            "HOME": str(home),
            "PATH": path,
            "NODE_OPTIONS": FEWER_COLLECTIONS,
            **quiet,
            **(env or {}),
        }
        self.process = None
        (home / ".openclaw").mkdir(parents=True, exist_ok=True)
        (home / "argparse.py").write_text(
            "raise SystemExit('The keeper imported from where the Gateway runs.')"
        )
        (home / ".openclaw/openclaw.json").write_text(json.dumps(merged(self._config(), config or {})))

    def _config(self):
        """OpenClaw as it comes, with the lab's models and without what would leave the machine."""
        provider = {"baseUrl": self.model.url, "apiKey": "none", "api": "openai-completions"}
        models = [lab_model("small"), lab_model("large")]
        auth = {"mode": "token", "token": self.token}
        common = {
            "gateway": {"mode": "local", "bind": "loopback", "port": self.port, "auth": auth},
            "update": {"checkOnStart": False},
            "discovery": {"mdns": {"mode": "off"}},
            "models": {"mode": "replace", "providers": {"lab": {**provider, "models": models}}},
            "agents": {"defaults": {"model": {"primary": "lab/small"}}},
        }
        if self.version == NEW:
            models.append(lab_model("coder", compat={"codeMode": "preferred"}))
            offline = {
                "memory": {"search": {"provider": "none"}},
                "models": {"catalogRefresh": {"enabled": False}},
            }
            return merged(common, offline)
        no_embeddings = {"defaults": {"memorySearch": {"enabled": False}}}
        # Its daily reset, at 04:00 by default, would drop the note of a test that runs across that hour.
        session = {"reset": {"mode": "daily", "atHour": time.localtime().tm_hour}}
        return merged(
            common, {"agents": no_embeddings, "session": session, "models": {"pricing": {"enabled": False}}}
        )

    def launch(self):
        with (self.home / "gateway.log").open("ab") as log:
            self.process = subprocess.Popen(
                [self.program, "gateway", "run"],
                env=self.env,
                cwd=self.home,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def is_ready(self):
        return httpx.get(f"http://127.0.0.1:{self.port}/readyz", trust_env=False, verify=False).is_success

    def wait_until_ready(self):
        deadline = time.monotonic() + 300
        while time.monotonic() < deadline and self.process.poll() is None:
            try:
                if self.is_ready():
                    return
            except httpx.TransportError:
                pass
            time.sleep(0.3)
        self.stop()
        log = (self.home / "gateway.log").read_text()[-3000:]
        raise RuntimeError(f"OpenClaw {self.version} did not start:\n{log}")

    def start(self):
        self.launch()
        self.wait_until_ready()
        return self

    def stop(self):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGTERM)
            try:
                self.process.wait(20)
            except subprocess.TimeoutExpired:
                os.killpg(self.process.pid, signal.SIGKILL)
                self.process.wait()

    def openclaw(self, *arguments):
        """Run its command line as its owner would, in a shell on its host."""
        done = subprocess.run(
            [self.program, *arguments], env=self.env, capture_output=True, text=True, timeout=240
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def restart(self):
        self.stop()
        self.start()


class CompactingGateway(RealGateway):
    """It also has a model with a narrow window, which it compacts inside a turn."""

    def _config(self):
        config = super()._config()
        config["models"]["providers"]["lab"]["models"].append(lab_model("narrow", contextTokens=100_000))
        compaction = {"midTurnPrecheck": {"enabled": True}, "memoryFlush": {"enabled": False}}
        return merged(config, {"agents": {"defaults": {"compaction": compaction}}})


CLAUDE = "claude-opus-4-5"


def on_anthropic(model, **changes):
    """The config of a user with an Anthropic API key, for whom OpenClaw fills in defaults of its own."""
    provider = {
        "baseUrl": model.url.removesuffix("/v1"),
        "apiKey": "none",
        "api": "anthropic-messages",
        "models": [lab_model(CLAUDE, **merged({"cost": {"cacheWrite": 6.25}}, changes))],
    }
    return {
        "models": {"providers": {"anthropic": provider}},
        "auth": {"profiles": {"anthropic:default": {"provider": "anthropic", "mode": "api_key"}}},
        "agents": {"defaults": {"model": {"primary": f"anthropic/{CLAUDE}"}}},
    }
