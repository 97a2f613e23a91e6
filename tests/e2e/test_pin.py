"""`keeper-tui pin`."""

import asyncio

import pytest

from tests.lab.user import unique


async def test_pins_are_listed_added_once_masked_and_removed(home, user):
    home.configure(sessions={user.key: {"pinned": "From the config"}})

    async def pins(*arguments):
        return [pin["text"] for pin in (await home.run("pin", user.key, *arguments, "--json")).json["pins"]]

    await pins(" 用中文\r\n[b]回答 ")
    await pins("用中文\n[b]回答")
    secret = "token=[masked:named-secret]"
    assert await pins("token=" + "hunter2" * 2) == ["From the config", "用中文\n[b]回答", secret]
    assert await pins("--remove", "2") == ["From the config", secret]
    assert (await home.run("pin", user.key)).stdout == f" 1  From the config\n 2  {secret}\n"


@pytest.mark.parametrize(
    ("arguments", "fix"),
    [
        ([" "], "no text"),
        (["x" * 4001], "Shorten it"),
        (["--remove", "0"], "has 1 pin"),
        (["--remove", "1"], "Remove `pinned` there"),
    ],
    ids=["blank", "long", "unknown", "configured"],
)
async def test_a_mistake_is_refused_and_saves_nothing(home, user, arguments, fix):
    home.configure(sessions={user.key: {"pinned": "From the config"}})
    run = await home.run("pin", user.key, *arguments)
    assert (run.status, fix in run.stderr) == (2, True)
    assert not home.config.overrides_path.exists()


async def test_a_mistyped_name_is_refused_with_the_likely_one(scene, home):
    for typed in (scene.key[:-1], scene.key.removeprefix("agent:main:")[1:], "agent:nobody:*"):
        refused = await home.run("pin", typed, "Be brief.")
        meant = scene.key if typed.startswith("agent:") else scene.user.name
    assert (
        refused.status,
        f"Did you mean {meant}?" in refused.stderr,
    ) == (1, "*" not in typed)
    assert home.config.choices == {}


async def test_a_glob_pins_for_all_that_match(scene, home):
    assert (await home.run("pin", "agent:*", pin := unique("Be brief"))).status == 0
    assert pin in (await scene.roll()).note.text
    assert "all of agent:*" in (await home.run("pin", scene.key, "--remove", "1")).stderr
    assert (await home.run("pin", "agent:*", "--remove", "1", "--json")).json["pins"] == []


async def test_pins_that_are_made_at_once_are_all_kept(scene, home):
    await asyncio.gather(*(home.run_as_child("pin", scene.key, f"pin {number}") for number in range(8)))
    assert len((await home.run("pin", scene.key, "--json")).json["pins"]) == 8
