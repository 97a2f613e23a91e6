"""The dashboard beside other keepers, and with several Gateways."""

import asyncio
from contextlib import closing

import pytest
import tomli_w

from keeper_core import Keeper, Monitor, Rollover, Watcher, load_config
from keeper_core.demo.launch import open_demo
from keeper_core.demo.model import Answer
from keeper_core.demo.turns import start_turn
from keeper_core.state.presence import Beacon, KeeperStatus
from keeper_tui.dashboard.app import KeeperApp
from tests.lab.openclaw import free_port
from tests.lab.relay import TURNS
from tests.ui.driver import BILLING, MAIN, Driver, notes_in


@pytest.fixture
def second(clock):
    with open_demo(clock=clock, live=False) as demo:
        yield demo.gateway


@pytest.fixture
def several(gateway, second, clock, tmp_path):
    tables = {
        "home": {"url": gateway.url, "token_env": "HOME_TOKEN"},
        "work": {"url": second.url, "token_env": "WORK_TOKEN", "sessions": {BILLING: {}}},
        "attic": {"url": f"ws://127.0.0.1:{free_port()}"},
    }
    (path := tmp_path / "config.toml").write_text(tomli_w.dumps({"gateways": tables}))
    config = load_config(
        path, {"HOME": str(tmp_path), "HOME_TOKEN": gateway.token, "WORK_TOKEN": second.token}
    )
    return KeeperApp(*(Keeper(one, clock=clock) for one in config.every_gateway))


async def test_gateways_show_together_or_alone_and_an_action_reaches_only_its_own(several, gateway, second):
    async with Driver.running(several) as ui:
        await ui.see("24 sessions", "● home  ● work  ✗ attic", "attic is offline.", "nobody is watching work")
        await ui.until(lambda: ui.table.has_focus)
        await ui.select(f"work {BILLING}")

        await ui.roll_over()

        assert (len(notes_in(second, BILLING)), notes_in(gateway, BILLING)) == (1, [])
        await ui.press("2")
        await ui.see_in_row("rollover  ", "Billing migration on work")
        await ui.press("w")
        await ui.see("12 sessions", "Nothing yet.")
        await ui.press("1")
        assert all(row.startswith("home ") for row in ui.table.keys)


async def test_the_header_says_whether_another_keeper_is_watching(ui, demo, clock):
    await ui.see("nobody is watching")
    other = Keeper(demo.config, clock=clock)
    monitor = Monitor(other)
    tasks = [asyncio.ensure_future(work) for work in (monitor.run(), Watcher(monitor, lambda _: None).run())]
    await ui.see("✓ --watch is running")
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)
    await other.close()
    await ui.see("! nobody is watching")


async def test_a_gateway_that_is_down_still_has_its_managed_sessions(demo, new_app, clock):
    demo.config.path.write_text(
        demo.config.path.read_text().replace(demo.gateway.url, f"ws://127.0.0.1:{free_port()}")
    )
    async with Driver.running(new_app()) as ui:
        await ui.see("offline", "! nobody is watching")
        with closing(Beacon(demo.config)) as beacon:
            beacon.show(
                KeeperStatus.of(
                    ui.monitor.keeper.config,
                    ui.monitor.keeper.store,
                    "--watch",
                    ui.monitor.keeper.clock(),
                    is_connected=False,
                )
            )
            await ui.see("! --watch is cut off")


async def test_another_keepers_rollover_shows_its_step_and_is_not_called_unfinished(relay, ui, demo, clock):
    release = asyncio.Event()
    relay.trap(*TURNS, before=release.wait)
    async with Keeper(demo.config.reloaded(), clock=clock) as other:
        rolling = asyncio.ensure_future(Rollover(other, BILLING).run())
        await ui.see_in_row("Billing migration", "9/9 hand over")
        assert "unfinished" not in ui.text
        await ui.press("o")
        await ui.hear("already working on it")
        release.set()
        await rolling
    await ui.lose_sight_of("9/9")


async def test_a_session_that_begins_to_fail_is_announced_with_the_key_that_helps(ui, gateway):
    async def refuse(prompt):
        return Answer(error="503 unavailable")

    gateway.apply(lambda world: start_turn(world, world.existing(MAIN), "hello", model=refuse))

    await ui.see("failing: press o", "1 failing")
    await ui.hear("Its last turn failed")


@pytest.mark.parametrize(
    ("width", "shown", "gone"),
    [(80, "Idle", "Model"), (125, "Agent", "Channel"), (210, "provider/a-rather-long-model-name", "…")],
)
async def test_columns_give_way_by_importance(new_app, gateway, width, shown, gone):
    def with_long_name(world):
        world.models["provider/a-rather-long-model-name"] = world.models["demo/large"]
        world.existing(BILLING).model_override = "provider/a-rather-long-model-name"

    gateway.apply(with_long_name)
    async with Driver.running(new_app(), size=(width, 24)) as ui:
        await ui.listed()
        await ui.settled()
        top = ui.row("Tokens") + ui.row("Billing migration")
        assert ("Next" in top, shown in top, gone in top) == (True, True, False)
