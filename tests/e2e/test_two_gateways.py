"""State belongs to one Gateway: two on one machine share nothing, and one that moves loses nothing."""

import shutil
from contextlib import suppress
from itertools import count
from pathlib import Path

import pytest

from keeper_core import GatewayError, Keeper, Step, list_archives, load_config
from keeper_core.state.archive import own_archives
from tests.lab.crash import kill_after
from tests.lab.install import NEW, OLD
from tests.lab.openclaw import free_port
from tests.lab.profiles import two_profiles
from tests.lab.relay import Relay
from tests.lab.user import unique


@pytest.fixture
async def profiles(lab, second_lab, model, tmp_path):
    async with two_profiles(lab, second_lab, model, tmp_path) as both:
        for profile in both:
            await profile.fill()
        yield both


async def listed(profile, *command):
    finished = await profile.home.run("archive", *command, "--json")
    return [Path(archive["path"]).read_text() for archive in finished.json["archives"]]


async def found(profile, text):
    return (await profile.home.run("archive", "search", profile.key, text, "--json")).json.get("matches", [])


@pytest.mark.soak_on(NEW, OLD)
async def test_two_profiles_with_one_key_and_no_config_share_nothing(profiles):
    work, family = profiles
    work.home.config_path.unlink()
    await work.roll()
    await work.user.say(secret := unique("secret"))
    assert await kill_after(Step.CUT_OVER, work.key, work.home.env)
    async with work.keeper() as keeper:
        keeper.choose(work.key, managed=True)
    assert (await work.home.run("pin", work.key, secret)).status == 0

    entry = await family.run_once()
    assert (entry["action"], entry["managed"]) == ("none", False)
    with work.store.lock(work.key):
        assert (await family.roll()).action == "rollover"

    assert secret not in await family.user.next_context()
    assert [family.opening in text for text in await listed(family, "list")] == [True]
    assert (await listed(family, "prune", "--keep", "1"), await found(family, secret)) == ([], [])
    assert (await work.run_once())["action"] == "rollover"
    assert secret in await work.user.next_context()


@pytest.mark.on("demo", NEW)
@pytest.mark.essential(NEW)
async def test_a_gateway_on_another_port_keeps_its_state(lab, scene):
    assert await kill_after(Step.CUT_OVER, scene.key, scene.home.env)
    scene.home.url = f"ws://127.0.0.1:{free_port()}"
    scene.configure()
    assert len(await listed(scene, "list")) == 1  # while it is down

    async with Relay(lab.url) as moved:
        scene.home.url = moved.url.replace("127.0.0.1", "localhost")
        scene.configure()
        shutil.rmtree(scene.home.config.addresses.folder)
        assert len(await listed(scene, "list")) == 1
        assert (await scene.run_once())["action"] == "rollover"
    await scene.assert_rolled_over_once()


async def test_a_running_keeper_refuses_another_gateway_on_its_port(profiles, second_lab):
    work, _ = profiles
    async with work.keeper() as keeper:
        await keeper.close()
        work.relay.gateway_url = second_lab.url
        keeper.gateway.connection.endpoint.credential["token"] = second_lab.token
        with pytest.raises(GatewayError, match="Another Gateway"):
            await keeper.examine(work.key)


async def test_two_configs_in_one_folder_keep_their_own_choices_and_the_old_ones(home):
    work, family = (
        shutil.copy(home.config_path, home.config_path.with_name(name)) for name in ("a.toml", "b.toml")
    )
    home.config.overrides_path.write_text('[sessions."agent:main:old"]\nmanaged = true\nheld = true\n')
    async with Keeper(load_config(work, home.env)) as keeper:
        keeper.choose("agent:main:new", managed=True)
        keeper.choose("agent:main:old", held=None)

    def choices(path):
        old, new = (load_config(path, home.env).rules_for(f"agent:main:{name}") for name in ("old", "new"))
        return old.managed, old.held, new.managed

    assert (choices(work), choices(family)) == ((True, False, True), (True, True, False))


async def test_a_moved_state_folder_opens_and_the_next_note_names_it(scene, tmp_path):
    await scene.roll()
    old = scene.home.config.state_dir
    old.rename(tmp_path / "moved")
    scene.configure({"state_dir": str(tmp_path / "moved")})
    assert scene.archives()[0].verify() == []
    await scene.user.say(unique("more"))
    note = (await scene.roll()).note.text
    assert (str(tmp_path / "moved") in note, str(old) in note) == (True, False)


@pytest.mark.on("demo", NEW)
@pytest.mark.parametrize("name", ["signal:group:AbC+dEf={}", "matrix:channel:!AbCd{}:example.org"])
async def test_the_letter_case_of_an_opaque_id_is_part_of_the_key(lab, scene, name):
    key = "agent:main:" + name.format(unique(""))
    user, twin = scene.user.in_session(key), scene.user.in_session(key.lower())
    for one in (user, twin):
        await one.say(unique("due"), prompt_tokens=240_000)
    scene.home.configure(sessions={key.replace("agent:main", "Agent:Main"): {}})

    actions = {
        one["key"]: one["action"] for one in (await scene.home.run("--run-once", "--json")).json["sessions"]
    }

    assert (actions[key], actions[key.lower()]) == ("rollover", "none")
    if user.gateway.can.rewind:
        assert (await scene.home.run("undo", key)).status == 0
        assert [scene.home.config.rules_for(one).held for one in (key, key.lower())] == [True, False]


@pytest.fixture
async def mixed(profiles):
    """As the first release leaves them: one folder for both, and the work profile's rollover unfinished."""
    work, family = profiles
    work.configure({"gateway": {"name": "localhost"}})
    await family.roll()
    work.journal.forget_generation(work.key)
    await work.roll()
    await work.user.say(unique("second"))
    assert await kill_after(Step.CUT_OVER, work.key, work.home.env)
    work.configure()
    shutil.rmtree(work.home.config.addresses.folder)
    return profiles


@pytest.mark.soak_on(NEW, OLD)
async def test_a_shared_folder_is_sorted_out_by_evidence(mixed):
    work, family = mixed
    old_paths = [archive.transcript for archive in list_archives(work.store)]

    assert (await family.run_once())["action"] == "none"
    assert len(await listed(family, "list")) == 3
    assert (len(await found(family, family.opening)), await found(family, work.opening)) == (1, [])
    assert await listed(family, "prune", "--keep", "1") == []

    assert (await work.run_once())["action"] == "rollover"
    assert [len(await listed(one, "list")) for one in mixed] == [2, 1]
    assert [len(one.journal.history()) for one in mixed] == [2, 1]
    assert all(path.exists() for path in old_paths)  # the live notes name them
    assert work.opening not in await family.user.next_context()


async def test_what_no_gateway_vouches_for_can_be_read_and_claimed_by_hand(mixed):
    work, family = mixed
    await family.user.delete()
    await work.run_once()
    assert family.opening in (await family.home.run("archive", "export", family.key)).stdout
    assert "archive claim" in (await family.home.run("doctor")).stdout
    assert await found(family, family.opening) == []
    assert len(await listed(family, "claim", family.key)) == 1
    assert len(await found(family, family.opening)) == 1


async def test_the_sorting_out_survives_a_kill_at_any_point(mixed, monkeypatch, tmp_path):
    class Killed(BaseException):
        pass

    def dying(change, last):
        def changed(*arguments, **options):
            if next(changes) >= last:
                raise Killed
            return change(*arguments, **options)

        return changed

    work, _ = mixed
    state = work.home.config.state_dir
    shutil.copytree(state, tmp_path / "before")
    for last in count():
        shutil.rmtree(state)
        shutil.copytree(tmp_path / "before", state)
        changes = count()
        with monkeypatch.context() as patch, suppress(Killed):
            for name in ("rename", "symlink_to", "mkdir"):
                patch.setattr(Path, name, dying(getattr(Path, name), last))
            async with work.keeper():
                break
        async with work.keeper() as keeper:
            assert [one.verify() for one in list_archives(keeper.store)] == [[], [], []]
            assert (len(own_archives(keeper.store)), len(keeper.journal.history())) == (2, 2)
            assert keeper.journal.is_unfinished(work.key)
    assert last > 8
