"""A real Gateway for one benchmark, and the way that figures are reported."""

import asyncio
import random
import subprocess
import sys
import tempfile
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from keeper_core.gateway.client import Gateway
from tests.lab.home import Home
from tests.lab.install import NEW
from tests.lab.model import ModelServer
from tests.lab.openclaw import RealGateway
from tests.lab.user import User

# A child's peak includes its parent's, so the keeper is started by a process that is smaller than it is.
_USAGE_OF_CHILD = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3))"""
_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
_VOCABULARY = ["".join(random.Random(rank).choices(_SYLLABLES, k=1 + rank % 4)) for rank in range(20_000)]


@dataclass
class Rig:
    lab: RealGateway
    model: ModelServer
    home: Home
    gateway: Gateway

    def user(self, name):
        return User(self.gateway, self.model, f"agent:main:{name}")


@asynccontextmanager
async def real_gateway(version=NEW, model=None, config=None, env=None):
    with tempfile.TemporaryDirectory(prefix="keeper-bench-") as folder:
        model = model or ModelServer()
        lab = await asyncio.to_thread(RealGateway(version, Path(folder, "gateway"), model, config, env).start)
        gateway = Gateway.from_config(Home(Path(folder, "user"), lab.url, lab.token).config)
        try:
            await gateway.connection.open()
            yield Rig(lab, model, Home(Path(folder, "keeper"), lab.url, lab.token), gateway)
        finally:
            await gateway.connection.close()
            lab.stop()
            model.stop()


def prose(dice, chars):
    """Text that does not repeat, so that a store cannot compress it away."""
    return " ".join(dice.choices(_VOCABULARY, k=chars // 5))[:chars]


def usage_of(command, env, typed=b""):
    """A command's CPU seconds, and its peak memory in MB."""
    printed = subprocess.check_output(
        [sys.executable, "-c", _USAGE_OF_CHILD, *command], env=env, input=typed, timeout=1800
    )
    return tuple(map(float, printed.split()))


def verdict(figure, target, met):
    """Report a figure that a user can feel. Its target is never loosened to fit a result."""
    print(f"{figure} (target: {target}) {'ok' if met else 'MISSED'}", flush=True)
    return met


def guard(figure, limit, holds):
    """Report a figure that no user can feel. Its limit is a little worse than docs/benchmarks.md has it."""
    print(f"{figure} (guard: {limit}) {'ok' if holds else 'WORSE'}", flush=True)
    return holds


def run(benchmark):
    """`benchmark` returns whether each of its targets and guards holds."""
    sys.exit(not all(asyncio.run(benchmark())))
