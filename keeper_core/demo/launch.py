"""The demo from start to end: a folder, a Gateway with its sessions, and a config that points at both."""

import random
import shutil
import tempfile
import time
from _thread import interrupt_main
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from keeper_core.base.files import make_folder, write_file
from keeper_core.config import Config, load_config
from keeper_core.demo import cast
from keeper_core.demo.playback import ROLLED_AFTER, Playback, earlier_chapters
from keeper_core.demo.server import DemoGateway
from keeper_core.keeper import Keeper
from keeper_core.watch.one_pass import run_once


@dataclass(frozen=True)
class Demo:
    config: Config
    gateway: DemoGateway


@contextmanager
def open_demo(
    *,
    clock: Callable[[], float] = time.time,
    live: bool = True,
    folder: Path | None = None,
    extra_sessions: int = 0,
    with_past: bool = False,
) -> Iterator[Demo]:
    """Everything lives in `folder`, which must be new or empty, and is removed afterwards.

    Unless `live`, nothing moves by itself, the agent answers at once, and ids are the same in every run.
    `with_past` first plays a week of earlier generations, which the keeper really rolls over.
    """
    with ExitStack() as cleanup:
        home = _empty_folder(folder)
        cleanup.callback(shutil.rmtree, home)
        playback = Playback(home, clock, random.Random(None if live else 0), live=live)
        gateway = DemoGateway(playback.world)
        cleanup.callback(gateway.close)
        gateway.start()
        write_file(home / "config.toml", cast.CONFIG.format(url=gateway.url).encode())
        config = load_config(
            home / "config.toml", {"HOME": str(home), "OPENCLAW_GATEWAY_TOKEN": gateway.token}
        )
        now = clock()
        if with_past:
            gateway.submit(_play_past(playback, config, now)).result()
        gateway.apply(lambda _: playback.write_history(extra_sessions, now, with_past=with_past))
        gateway.apply(lambda _: playback.begin())
        # A failure on the Gateway's thread ends the program as Ctrl+C would, and is raised on the way out.
        people = gateway.submit(playback.play())
        cleanup.callback(lambda: people.cancel() or people.result())  # first, as they may have failed already
        people.add_done_callback(lambda _: None if people.cancelled() else interrupt_main())
        yield Demo(config, gateway)


async def _play_past(playback: Playback, config: Config, now: float) -> None:
    """Play and roll over the earlier generations, on the Gateway's thread and with its clock turned back."""
    world, clock = playback.world, playback.world.clock
    async with Keeper(config, clock=lambda: world.clock()) as keeper:
        for chapter in earlier_chapters(now):
            playback.write_generation(chapter)
            world.clock = partial(float, chapter.ended + ROLLED_AFTER)
            (result,) = await run_once(keeper, only=chapter.story.key)
            if result.outcome.error:
                raise result.outcome.error
    world.clock = clock


@contextmanager
def running_demo(**options: Any) -> Iterator[Config]:
    """`open_demo`, for those who need only the config."""
    with open_demo(**options) as demo:
        yield demo.config


def _empty_folder(folder: Path | None) -> Path:
    if folder is None:
        return Path(tempfile.mkdtemp(prefix="keeper-demo-"))
    make_folder(folder)
    if any(folder.iterdir()):
        raise FileExistsError(f"{folder} is not empty, and the demo would remove it.")
    return folder.absolute()
