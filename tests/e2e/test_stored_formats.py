"""What a release stored opens whole in every later one. The folders in tests/stored are never rewritten."""

import re
import shutil
from pathlib import Path

import pytest

from keeper_core import Keeper, Rollover, list_archives
from keeper_core.recall.generations import Past
from keeper_core.recall.search import Recall
from keeper_core.setup.changes import standing_changes
from keeper_core.state.archive import own_archives
from keeper_core.state.store import FORMAT
from tests.lab.bills import calls_on_record

KEY = "agent:main:plan"


@pytest.fixture(params=range(1, FORMAT + 1))
def stored(request, home):
    """One rollover that ended, and one that stopped before its note was sent."""
    folder = Path(__file__).parents[1] / f"stored/format-{request.param}"
    shutil.copytree(folder, home.config_path.parent, dirs_exist_ok=True)
    home.config_path.write_text(re.sub('ws://[^"]+', home.url, home.config_path.read_text()))
    return home.config


def test_config_archives_and_history_open_whole(stored):
    keeper = Keeper(stored)
    rules = stored.rules_for(KEY)
    assert (rules.managed, rules.pinned, rules.rollover_tokens) == (True, "Answer in English.", 200_000)
    assert (stored.overrides.theme, stored.rules_for("agent:main:other").snoozed_until) == ("nord", 4e9)
    first, second = list_archives(keeper.store)
    assert first.verify() == second.verify() == []
    assert [message.text for message in first.messages()] == ["Plan the launch 发布", "Friday, then."]
    assert [(record.kind, len(record.steps)) for record in keeper.journal.history()] == [
        ("stop", 9),
        ("rollover", 9),
    ]


def test_old_archives_are_indexed_on_first_use(stored):
    store = Keeper(stored).store
    recall = Recall([Past(store, KEY, own_archives(store, KEY), None)])
    assert (recall.ask("发布")[0].text, recall.left_out) == ("Plan the launch 发布", 0)


async def test_an_unfinished_rollover_is_finished(stored, user, lab):
    def as_the_rewind_left_it(world):
        ended = list_archives(keeper.store)[-1]
        world.find_or_create(KEY).ended.append(
            (ended.manifest.session_id, [one.raw for one in ended.messages()])
        )

    async with Keeper(stored) as keeper:
        lab.demo.apply(as_the_rewind_left_it)
        assert (await Rollover(keeper, KEY).run()).action == "rollover"
    user = user.in_session(KEY)
    assert "Move it to Monday" in await user.next_context()
    assert (await user.row())["thinkingLevel"] == "high"
    await user.call("sessions.delete", key=KEY)


async def test_a_later_format_stops_its_session_and_says_to_upgrade(stored):
    async with Keeper(stored) as keeper:
        intent = keeper.store.folder(KEY) / "intent.json"
        intent.write_text(f'{{"format": {FORMAT + 1}}}')
        outcome = await Rollover(keeper, KEY).run()
    assert (outcome.error.code, intent.read_text()) == ("format", f'{{"format": {FORMAT + 1}}}')


@pytest.mark.parametrize("stored", [3, 4], indirect=True)
def test_spend_what_was_forgotten_and_the_changes_to_openclaw_open_whole(stored):
    store = Keeper(stored).store
    assert [call.prompt for call in calls_on_record(store, KEY) if call.cause != "keeper"] == [
        1_000,
        2_000,
        3_000,
    ]
    assert Recall([Past(store, KEY, own_archives(store, KEY), None)]).ask("salary") == []
    assert standing_changes(store) == ["idle servers"]


@pytest.mark.parametrize("stored", [4], indirect=True)
def test_a_budget_from_the_chat_and_the_names_open_whole(stored):
    assert (stored.budget.daily, Keeper(stored).names.of(KEY)) == (5, "Launch plan")
