"""The dashboard's main job by keys alone, with the model server's record as the witness."""

import pytest

from keeper_core import Keeper
from keeper_tui.dashboard.app import KeeperApp
from keeper_tui.dashboard.dialogs.operation import Stage
from tests.lab.install import NEW
from tests.lab.user import unique
from tests.ui.driver import Driver


@pytest.fixture
async def ui(scene):
    async with Driver.running(KeeperApp(scene.keeper(), select=scene.key), size=(160, 45)) as ui:
        await ui.until(lambda: ui.table.has_focus and ui.table.selected == scene.key)
        await ui.see_in_row("▌●", "240")
        yield ui


@pytest.mark.on("demo", NEW)
async def test_o_then_y_rolls_the_session_over(scene, user, ui):
    await user.choose(model="lab/large", thinkingLevel="high", fastMode=True)
    await user.say(unique("on-the-large-model"), prompt_tokens=240_000)
    await ui.see_in_row("▌●", "*lab/large")
    await ui.see_in_row("▌●", "due")
    before = await user.row()

    await ui.preview()
    await ui.see("model lab/large, thinking high", "By rewind")
    shown = ui.app.screen.plan.note.text
    await ui.confirm()
    await ui.see("Rolled over.")
    await ui.press("escape")
    await ui.see_in_row("▌●", "tokens")

    after = await user.row()
    assert after["sessionId"] != before["sessionId"]
    assert (after["model"], after["thinkingLevel"], after["fastMode"]) == ("large", "high", True)
    assert await scene.notes() == [shown.strip()]
    await scene.assert_rolled_over_once()
    assert [record.kind for record in scene.journal.history()] == ["rollover"]


async def test_a_turn_is_seen_live_and_outdates_an_open_preview(scene, user, ui, relay):
    reply, run_id = await user.begin_turn(unique("working"), prompt_tokens=245_000)
    await ui.see_in_row("▌●", "waits for its turn")
    await ui.press("o")
    await ui.see("Not now.", "✗ a turn is running")
    await ui.press("escape")
    reply.release()
    assert await user.finish(run_id) == "ok"
    await ui.see_in_row("▌●", "245,0")
    await ui.see_in_row("▌●", "due")

    await ui.preview()
    await user.say(unique("one-more-thing"))
    await ui.reach(Stage.OUTDATED)
    await ui.press("y", "escape")
    assert relay.cutovers == []
    await scene.assert_untouched()


async def test_read_only_shows_a_session_in_full(scene):
    app = KeeperApp(Keeper(scene.home.config, read_only=True), select=scene.key)
    async with Driver.running(app) as ui:
        await ui.see("READ-ONLY", "╌ threshold", "2 model calls", scene.last_request)
        assert app.services.keeper.gateway.hello.scopes == {"operator.read"}
