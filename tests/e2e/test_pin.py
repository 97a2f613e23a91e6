"""`keeper-tui pin`."""

import pytest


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
