"""`keeper-tui rollover` and `keeper-tui forget`, which both show what they will do, and ask."""

import pytest

from tests.lab.install import NEW
from tests.lab.user import unique
from tests.lab.webhook import webhook_for


@pytest.mark.parametrize(("flags", "typing"), [([], None), (["--dry-run"], None), ([], b"\n")])
async def test_without_a_yes_nothing_is_rolled_over(scene, flags, typing):
    finished = await scene.home.run("rollover", scene.key, *flags, typing=typing)
    assert (finished.status, "240,000" in finished.stdout + finished.stderr) == (0, True)
    await scene.assert_untouched()


@pytest.mark.parametrize(("flags", "typing"), [(["--yes"], None), ([], b"y\n")])
async def test_with_a_yes_it_says_what_happened_and_how_to_go_back(scene, flags, typing):
    finished = await scene.home.run("rollover", scene.key, *flags, typing=typing)
    assert f"keeper-tui undo {scene.user.name}" in finished.stdout
    assert scene.archives()[0].sha256 not in finished.stdout + finished.stderr
    await scene.assert_rolled_over_once()


@pytest.mark.parametrize(("flags", "typing"), [(["--yes"], None), ([], b"y\n")])
async def test_the_webhook_hears_of_it_once(scene, flags, typing):
    with webhook_for(scene.home) as posts:
        await scene.home.run("rollover", scene.key, *flags, typing=typing)
        await scene.run_once()
    assert [(post["event"], post["key"], post["tokens"]) for post in posts] == [
        ("rollover", scene.key, 240_000)
    ]


@pytest.mark.on("demo", NEW)
async def test_its_json_and_status_are_those_of_a_forced_pass(scene, user):
    reply, run = await user.begin_turn(unique("work"))
    busy = await scene.home.run("rollover", scene.key, "--yes", "--json")
    reply.release()
    await user.finish(run)
    done = await scene.home.run("rollover", scene.key, "--yes", "--json")
    assert [(each.status, each.json["sessions"][0]["action"]) for each in (busy, done)] == [
        (4, "deferred"),
        (0, "rollover"),
    ]


@pytest.mark.on("demo", NEW)
async def test_a_forgotten_message_is_in_no_later_note_or_recall(scene, home, user):
    scene.configure({"note": {}})
    await user.say("My test result was positive for zebrafever.")
    await user.say("Now the roof.")
    await scene.roll()
    [found, *_] = (await home.run("recall", user.key, "zebrafever", "--json")).json["passages"]

    unasked = await home.run("forget", user.key, found["place"])
    assert "zebrafever" in (await home.run("recall", user.key, "zebrafever")).stdout
    forgotten = await home.run("forget", user.key, found["place"], "--yes")
    await user.say("And the gutter.")
    await scene.roll()

    assert ("Add --yes" in unasked.stderr, "The exact archive still has it" in forgotten.stdout) == (
        True,
        True,
    )
    assert ["zebrafever" in note or "roof" not in note for note in await scene.notes()] == [False]
    assert "zebrafever" not in (await home.run("recall", user.key, "zebrafever", "--cleared")).stdout

    await home.run("forget", user.key, "--all", "--yes")
    assert not [path for path in scene.store.root.rglob("*.*") if b"zebrafever" in path.read_bytes()]
