"""Compaction with the note. What the model is sent afterwards is the evidence."""

import asyncio
import json
import random
import re
import shutil

import pytest

from keeper_core import Keeper, run_once
from keeper_core.setup.changes import propose_taking_back
from keeper_core.state.compaction_notes import NOTES
from keeper_core.transcript.markers import COMPACTION_OPENING
from tests.bench.rig import prose
from tests.lab.home import Home
from tests.lab.install import NEW
from tests.lab.model import text_of
from tests.lab.scene import Scene
from tests.lab.user import eventually, unique

pytestmark = [pytest.mark.on("demo", NEW), pytest.mark.gateway("compaction")]
RULE = "From now on, always answer in Dutch."


@pytest.fixture
async def home(lab):
    """One keeper for all these tests, as the companion belongs to one."""
    home = Home(lab.home / "keeper", lab.url, lab.token)
    if lab.version == "demo":
        lab.compact_with_note()
    else:
        home.config_path.with_name("service.env").write_text(f"OPENCLAW_GATEWAY_TOKEN='{lab.token}'\n")
        finished = await home.run("companion", "install", "--compaction", "--yes")
        assert finished.status == 0, finished.stderr
    return home


@pytest.fixture
def scene(home, user):
    scene = Scene(home, user)
    home.configure(sessions={user.key: {}})
    return scene


async def talk(user, turns=5, **how):
    """Turns of 7,000 tokens, of which a tail holds two or three. Returns the word that opens each."""
    dice, words = random.Random(turns), [unique("turn") for _ in range(turns)]
    for word in words:
        lines = (f"{prose(dice, 280)}." for _ in range(100))
        await user.say(f"{word} {' '.join(lines)}", f"Answer to {word}.", **how)
    return words


def note_in(context):
    return re.search(rf"{re.escape(COMPACTION_OPENING)}.*?</summary>", context, re.S)[0]


async def history(home, user):
    return [entry["kind"] for entry in (await home.run("history", user.key, "--json")).json["entries"]]


@pytest.mark.essential(NEW)
async def test_the_agent_gets_the_whole_note_and_its_newest_turns_with_no_model_call(
    scene, home, user, model, lab
):
    await user.say(f"{scene.opening} costs $1 or $&. {RULE}")
    words = await talk(user)
    session_id, asked = (await user.row())["sessionId"], len(model.requests)

    entry = scene.entry_in(await home.run("compact", user.key, "--yes", "--json"))

    assert (entry["action"], (await user.row())["sessionId"]) == ("compact", session_id)
    assert not [request for request in model.requests[asked:] if words[0] in json.dumps(request)]
    context = await user.next_context()
    note = note_in(context)
    assert f"{scene.opening} costs $1 or $&. {RULE}" in note
    # The tail has two turns. Of those before it, only the last is sure of room in the note.
    quoted = [context.count(f"Answer to {word}.") for word in words]
    assert (quoted[2:], max(quoted)) == ([1, 1, 1], 1), "no gap, and nothing twice"
    assert f"Answer to {words[2]}." in note
    assert words[-1] not in note
    if lab.version != "demo":  # which gives only the stored text
        assert scene.archives()[-1].note() in note
    assert await history(home, user) == ["compaction"]
    assert scene.opening in (await home.run("recall", user.key, scene.opening)).stdout


async def test_a_later_note_comes_from_the_whole_conversation_and_leaves_out_what_is_forgotten(
    scene, home, user
):
    await user.say(f"{scene.opening}. {RULE}")
    await user.say(f"My diagnosis is {(secret := unique('private'))}.")
    await talk(user)
    assert (await home.run("compact", user.key, "--yes")).status == 0
    assert (await home.run("forget", user.key, "1:3", "--yes")).status == 0
    await home.run("pin", user.key, pin := unique("pin"))
    await talk(user, 4)

    assert (await home.run("compact", user.key, "--yes")).status == 0

    context = await user.next_context()
    assert [words in context for words in (scene.opening, RULE, pin, secret)] == [True, True, True, False]
    assert context.count(COMPACTION_OPENING) == 1
    assert (await scene.roll()).action == "rollover"
    assert COMPACTION_OPENING not in await user.next_context()


async def test_a_compaction_is_recorded_after_a_new_and_a_rollover(scene, home, user):
    await user.say("hello")
    await user.clear()
    assert (await home.run("compact", user.key, "--yes")).status == 1
    await talk(user, 6)
    await home.run("--run-once")
    assert (await scene.roll()).action == "rollover"
    await talk(user, 2)

    assert (await home.run("compact", user.key, "--yes")).status == 0

    assert (await history(home, user))[0] == "compaction"
    assert "stop" not in await history(home, user)


@pytest.mark.on(NEW)
async def test_forgotten_words_stay_away_after_openclaws_compaction_and_after_forgetting_all(home, user):
    words = await talk(user, 5)
    places = [f"1:{2 * number + 1}" for number in range(3)]
    assert (await home.run("forget", user.key, *places, "--yes")).status == 0
    assert (await home.run("compact", user.key, "--yes")).status == 0
    openings = [f"{word} " for word in words[:3]]

    assert (await home.run("forget", user.key, "--all", "--yes")).status == 0

    context = await user.next_context()
    assert (COMPACTION_OPENING in context, any(opening in context for opening in openings)) == (True, False)
    await talk(user, 3)
    await user.call("sessions.compact", key=user.key)
    context = await user.next_context()
    assert (COMPACTION_OPENING in context, any(opening in context for opening in openings)) == (True, False)


async def test_a_working_session_is_left_alone_and_a_dry_run_changes_nothing(scene, home, user):
    await user.say(scene.opening)
    await talk(user, 4)
    dry = scene.entry_in(await home.run("compact", user.key, "--dry-run", "--json"))
    assert (dry["note"].startswith(COMPACTION_OPENING), scene.archives()) == (True, [])
    reply, run_id = await user.begin_turn(unique("work"))

    refused = await home.run("compact", user.key, "--yes")

    reply.release()
    await user.finish(run_id)
    assert (refused.status, "compaction was deferred" in refused.stderr) == (4, True)
    assert COMPACTION_OPENING not in await user.next_context()


async def test_economy_compacts_once_the_cache_has_expired_and_only_once(scene, home, user):
    home.configure(sessions={user.key: {"economy": True}})
    await user.say(scene.opening, prompt_tokens=15_000)
    for size in range(1, 6):
        await talk(user, 1, prompt_tokens=15_000 * size + 5_000, cached_tokens=15_000 * size - 10_000)

    async def action_after(seconds):
        async with Keeper(home.config, clock=lambda: user.gateway.now() + seconds) as keeper:
            return (await run_once(keeper, only=user.key))[0].outcome

    assert "waiting for its cache to expire" in (await action_after(0)).reason
    assert [(await action_after(301)).action for _ in range(2)] == ["compact", "none"]
    await user.say("one", prompt_tokens=35_000)
    await user.say("two", prompt_tokens=36_000)
    assert (await action_after(301)).action == "none"
    assert (await home.run("spend", user.key, "--json")).json["sessions"][0]["saved"] > 0


@pytest.mark.on(NEW)
async def test_openclaws_own_compaction_uses_the_note_only_in_a_managed_session(scene, home, user):
    other = user.in_session(unique("agent:main:unmanaged"))
    await user.say(f"{scene.opening}. {RULE}")
    words, _ = await talk(user), await talk(other)

    await asyncio.gather(
        user.call("sessions.compact", key=user.key), user.call("sessions.compact", key=other.key)
    )

    context = await user.next_context()
    assert (RULE in note_in(context), len(note_in(context)) > 16_000) == (True, True)
    assert [context.count(f"Answer to {word}.") for word in words[1:]] == [1] * 4
    assert COMPACTION_OPENING not in await other.next_context()
    await scene.run_once()
    assert await history(home, user) == ["compaction"]


@pytest.mark.on(NEW)
async def test_where_the_keeper_fails_the_summary_runs_and_the_history_says_so(scene, home, user):
    await talk(user)
    home.config_path.write_text("not toml")

    assert (await user.call("sessions.compact", key=user.key))["compacted"]

    home.configure(sessions={user.key: {}})
    assert COMPACTION_OPENING not in await user.next_context()
    for _ in range(2):
        await scene.run_once()
    assert await history(home, user) == ["summary"]


@pytest.mark.on(NEW)
async def test_the_stored_text_stands_by_itself_when_the_whole_note_is_gone(scene, home, user):
    await user.say(f"{scene.opening}. {RULE}")
    await talk(user)
    await home.run("compact", user.key, "--yes")
    handle = re.search(r"--handle (\w+)", note_in(await user.next_context()))[1]
    assert scene.opening in (await home.run("recall", "--handle", handle, scene.opening)).stdout

    shutil.rmtree(scene.store.root / NOTES)

    note = note_in(await user.next_context())
    assert [words in note for words in (scene.opening, RULE, "End of the keeper's")] == [True] * 3


@pytest.mark.on(NEW)
async def test_a_compaction_inside_a_turn_keeps_the_open_request(scene, home, user, model, lab):
    await user.choose(model="lab/narrow")
    await user.say(f"{scene.opening}. {RULE}")
    task, dice = unique("Read all the files"), random.Random(1)
    for _ in range(14):
        path = lab.home / f".openclaw/workspace/{unique('file')}.txt"
        path.write_text(prose(dice, 28_000).replace(" b", "\n"))
        model.when("", tool=("read", {"path": str(path)}))
    model.when("", text=(done := unique("done")))
    asked = len(model.requests)

    await user.say(task)

    assert any(done in row.text for row in await user.messages())
    contexts = ["\n".join(map(text_of, request["messages"])) for request in model.requests[asked:]]
    notes = [note_in(context) for context in contexts if COMPACTION_OPENING in context]
    assert notes
    assert all(
        task in note and RULE in note and "still working on the last request" in note for note in notes
    )


@pytest.mark.on(NEW)
async def test_the_chat_command_compacts_and_reports(scene, user):
    await talk(user)
    await user.send("/keeper compact")

    async def reported():
        return [
            row.text for row in await user.messages() if row.text.startswith("keeper-tui: Compacted from")
        ]

    await eventually(reported)
    assert COMPACTION_OPENING in await user.next_context()


@pytest.mark.on(NEW)
async def test_the_set_up_changes_no_prompt_and_can_be_taken_back(home, user, model):
    async def system_prompt():
        await user.say(word := unique("hello"))
        request = model.requests_for(word)[-1]
        return request["messages"][0], request["tools"]

    with_note = await system_prompt()
    async with Keeper(home.config) as keeper:
        await (await propose_taking_back(keeper, "compaction")).apply(keeper)

    assert await system_prompt() == with_note
    refused = await home.run("compact", user.key, "--yes")
    assert (refused.status, "companion install --compaction" in refused.stderr) == (1, True)
    home.configure(sessions={user.key: {}})
    assert "in place of a paid summary" in (await home.run("doctor", "--fix", "--yes")).stdout
    assert (await home.run("compact", user.key, "--dry-run")).status == 0


@pytest.mark.on("demo")
@pytest.mark.parametrize(
    "theirs",
    [
        {"plugins": {"slots": {"contextEngine": "other"}}},
        {"agents": {"defaults": {"compaction": {"provider": "other"}}}},
    ],
)
async def test_another_plugins_compaction_is_never_displaced(home, lab, theirs):
    before = lab.demo.apply(lambda world: dict(world.config))
    lab.demo.apply(lambda world: world.config.update(theirs))

    refused = await home.run("companion", "install", "--compaction", "--yes")

    after = lab.demo.apply(lambda world: world.config)
    lab.demo.apply(lambda world: setattr(world, "config", before))
    assert (refused.status, "The plugin other already compacts" in refused.stderr) == (1, True)
    assert after == before | theirs
