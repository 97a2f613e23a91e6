"""Real Codex, which is OpenClaw's default runtime for OpenAI's models."""

import pytest

from keeper_core.note.conversation import RequestFate
from keeper_core.note.parts import FOOTER
from keeper_core.rollover import plan
from keeper_core.transcript.markers import NOTE_OPENING
from tests.lab.codex import take_a_working_turn
from tests.lab.install import NEW
from tests.lab.scene import Scene
from tests.lab.user import unique

pytestmark = [pytest.mark.on(NEW), pytest.mark.gateway("codex")]


@pytest.fixture
def user(user, lab):
    user.model = lab.codex
    return user


async def grown(home, user):
    """A session of which most is conversation, and whose note is far longer than 6,000 characters."""
    scene = Scene(home, user)
    for turn in range(3):
        await user.say(" ".join(f"word{turn}x{number}" for number in range(1_000)))
    await user.say("ballast " * 20_000)
    await user.say(scene.last_request)
    home.configure(sessions={user.key: {}})
    return scene


async def test_a_rollover_resets_the_thread_and_the_next_turn_has_the_whole_note(home, user):
    outcome = await (await grown(home, user)).roll()

    context = await user.next_context()
    assert (outcome.action, outcome.cutover, outcome.warnings) == ("rollover", "reset", ())
    assert (outcome.note.text.strip() in context, "ballast " * 5_000 in context) == (True, False)


async def test_a_cutover_that_leaves_the_old_thread_is_a_failure_with_its_fix(home, user, monkeypatch):
    monkeypatch.setattr(plan, "choose_cutover", lambda *_: ("rewind", ""))
    scene = await grown(home, user)

    failed = await home.run("rollover", user.key, "--yes")

    assert failed.status == 1
    assert ["did not make this session smaller" in failed.stderr, 'cutover = "reset"' in failed.stderr] == [
        True
    ] * 2
    assert (await scene.run_once())["state"] == "kept its context"


async def test_spend_and_the_note_read_a_turn_of_several_calls(home, user):
    await take_a_working_turn(user, word := unique("Fix the sum"))
    home.configure(prices={"openai/gpt-5.5": {"input": 5, "cached_input": 0.5, "output": 30}})

    (spent,) = (await home.run("spend", user.key, "--json")).json["totals"]
    note = (await home.run("rollover", user.key, "--dry-run")).stdout

    assert spent["cost"] == pytest.approx(sum(user.model.bill_for(word)))
    assert ("sum.py (written" in note, "echo ran-it; exit 3 → FAILED" in note) == (True, True)


async def test_the_companion_names_the_new_thread_and_the_agent_keeps_a_note(lab, home, user):
    home.config_path.with_name("service.env").write_text(f"OPENCLAW_GATEWAY_TOKEN='{lab.token}'\n")
    scene = await grown(home, user)
    await scene.roll()

    installed = await home.run("companion", "install", "--yes")
    try:
        assert (installed.status, "Codex starts a new thread" in installed.stdout) == (0, True)
        shortened = await user.next_context()
        assert "[truncated" in shortened
        for words in (NOTE_OPENING, scene.last_request, RequestFate.ANSWERED.sentence):
            assert words in shortened

        assert (await scene.roll()).action == "rollover"
        assert FOOTER in await user.next_context()
    finally:
        await home.run("companion", "uninstall", "--yes")


async def test_compaction_is_not_set_up_beside_it(lab, home):
    """That change reloads every plugin, and a thread's next turn then fails."""
    config = lab.home / ".openclaw/openclaw.json"
    home.config_path.with_name("service.env").write_text(f"OPENCLAW_GATEWAY_TOKEN='{lab.token}'\n")
    try:
        refused = await home.run("companion", "install", "--compaction", "--yes")

        assert (refused.status, "This Gateway runs Codex" in refused.stderr) == (1, True)
        assert '"compaction"' not in config.read_text()
    finally:
        await home.run("companion", "uninstall", "--yes")
