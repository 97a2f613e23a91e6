"""A demo in which nothing moves by itself, and nothing on screen depends on the machine."""

import itertools
import time
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import pytest

from keeper_core.demo.launch import open_demo


class Clock:
    now = 1_790_000_000.0

    def __call__(self):
        return self.now


@contextmanager
def still_demo(clock, **options):
    """In UTC, with markers that count up, and with paths that are relative to the demo's folder."""
    markers = (f"keeper-handover-{number:x}" for number in itertools.count(0x5F3A9C1E7B2D4860))
    with pytest.MonkeyPatch.context() as patch, ExitStack() as running:
        patch.setattr("keeper_core.rollover.plan.new_marker", lambda: next(markers))
        patch.setattr("keeper_core.gateway.client.Gateway.now", lambda _: clock())
        demo = running.enter_context(open_demo(clock=clock, live=False, **options))
        patch.chdir(demo.config.path.parent)
        demo.gateway.apply(lambda world: setattr(world, "home", Path()))
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield replace(demo, config=replace(demo.config, path=Path(demo.config.path.name)))
    time.tzset()
