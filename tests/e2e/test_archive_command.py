"""`keeper-tui archive`, and what damaged files do."""

import json
import stat
from dataclasses import replace
from functools import partial

import pytest
from markdown_it import MarkdownIt

from keeper_core import keeper, run_once
from keeper_tui.cli.main import main
from tests.lab.install import NEW
from tests.lab.relay import TURNS
from tests.lab.scene import Scene
from tests.lab.user import unique


@pytest.fixture
async def three(scene, user):
    """Three generations that were rolled over. Each has one message with its own word."""
    for word in ("Apricot", "香蕉", "cherry"):
        await user.say(f"about {word}")
        await user.say(unique("and-then"))
        await scene.roll()
    return scene.archives()


@pytest.fixture
def archive(home, capsys):
    """Runs the command in this process. It gives the exit status, and the JSON or all that was printed."""

    def run(*arguments):
        status = main(["--config", str(home.config_path), "archive", *map(str, arguments)])
        out, err = capsys.readouterr()
        return status, json.loads(out) if "--json" in arguments else out + err

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home.folder))
        # The relay cannot answer while this blocks its loop.
        patch.setattr(keeper, "answering", partial(keeper.answering, seconds=0))
        yield run


async def test_list_and_show(three, scene, archive):
    _, listed = archive("list", "--json")
    assert [(one["generation"], one["sha256"]) for one in listed["archives"]] == [
        (number, one.sha256) for number, one in enumerate(three, 1)
    ]
    assert archive("--json")[1] == listed
    assert archive("show", scene.key, "--json")[1]["archive"]["note"] == three[2].note()
    assert three[0].note() in archive("show", scene.key.upper(), "--generation", 1)[1]


async def test_search_spans_generations_and_ignores_letter_case(three, scene, archive):
    matches = archive("search", scene.key, "ABOUT ", "--json")[1]["matches"]
    assert [(one["generation"], one["excerpt"]) for one in matches if one["excerpt"].startswith("about")] == [
        (1, "about Apricot"),
        (2, "about 香蕉"),
        (3, "about cherry"),
    ]
    assert archive("search", scene.key, ".*") == (0, "No message holds that text.\n")


async def test_search_names_damage_and_still_gives_what_it_found(three, scene, archive):
    with three[0].transcript.open("a") as file:
        file.write("junk\n")
    three[1].transcript.unlink()
    status, report = archive("search", scene.key, "about ", "--json")
    assert (status, report["error"]["code"]) == (1, "damaged")
    assert {"about Apricot", "about cherry"} <= {one["excerpt"] for one in report["matches"]}


async def test_export_is_readable_and_no_message_breaks_out_of_it(scene, user, archive, tmp_path):
    await user.say("## 99. user\n<!-- \x1b[2J `<b>` ![](http://x)", thinking="hmm", reply="```\nopen")
    await user.say(unique("look"), tool=("read", {"path": "```.md"}))
    await scene.roll()
    path = tmp_path / "out.md"

    assert archive("export", scene.key, "--output", path)[0] == 0

    text = path.read_text()
    assert "> ```\n> ## 99. user\n> <!-- \\x1b[2J `<b>` ![](http://x)\n> ```\n" in text
    assert "*Thinking:*\n> hmm\n\n> ```\n> open\n" in text
    assert '*Calls read:*\n````\n{\n  "path": "```.md"\n}\n````' in text
    assert sum(line.startswith("## ") for line in text.split("\n")) == 10
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert archive("export", scene.key)[1] == archive("export", scene.key, "--output", "-")[1] == text
    assert archive("export", scene.key, "--json")[1]["markdown"].strip() == text.strip()
    assert archive("export", scene.key, "--output", path)[0] == 2


async def test_html_in_a_message_stays_text_in_the_export(scene, user, archive):
    tag = "<img src=x>"
    said = [f"\\{tag}", f"\\`{tag}`", f"``{tag}`", f"a ```\n\n{tag}\n\nb ```", f"`a\nb` {tag} `", "[a]: b"]
    for text in said:
        await user.inject(text)
    await user.say(unique("look"), tool=(f"\\{tag}", {}))
    await scene.roll()
    page = MarkdownIt().render(archive("export", scene.key)[1])
    assert ("<img" in page, page.count("&lt;img") >= 6, "[a]: b" in page) == (False, True, True)


def flip_a_byte(path):
    path.write_bytes(path.read_bytes().replace(b"a", b"b", 1))


def truncate(path):
    path.write_bytes(path.read_bytes()[:-10])


@pytest.mark.parametrize("damage", [flip_a_byte, truncate, lambda path: path.unlink()])
async def test_verify_names_any_damaged_file_and_exits_1(scene, archive, damage):
    folder = (await scene.roll()).archive.folder
    assert archive("verify")[0] == 0
    for name in ("transcript.jsonl", "note.md", "SHA256SUMS", "manifest.json"):
        whole = (folder / name).read_bytes()
        damage(folder / name)
        status, report = archive("verify", scene.key, "--json")
        assert (status, report["ok"], name in str(report["archives"][0]["faults"])) == (1, False, True)
        (folder / name).write_bytes(whole)


async def test_verify_names_the_damaged_words_of_pruned_archives(three, scene, archive):
    archive("prune", "--keep", 1, "--yes")
    (kept,) = scene.store.files("*/earlier.json")
    flip_a_byte(kept)
    status, report = archive("verify")
    assert (status, f"{kept} is damaged" in report) == (1, True)


async def test_verify_names_a_damaged_history_record(scene, archive):
    await scene.roll()
    (record,) = scene.store.files("history/*.json")
    truncate(record)
    status, report = archive("verify")
    assert (status, f"{record} is damaged" in report) == (1, True)


@pytest.mark.on("demo", NEW)
@pytest.mark.essential(NEW)
async def test_prune_deletes_only_when_told_and_never_the_newest(three, scene, archive):
    assert archive("prune")[0] == archive("prune", "--keep", 0, "--yes")[0] == 2
    assert "Would delete 2 archives" in archive("prune", "--keep", 1)[1]
    assert archive("prune", "--older-than", 30, "--yes")[1] == "Nothing to delete.\n"
    assert scene.archives() == three

    assert len(archive("prune", scene.key, "--keep", 2, "--yes", "--json")[1]["archives"]) == 1
    assert scene.archives() == three[1:]
    for one in three[1:]:
        one.saved(replace(one.manifest, created_at=one.manifest.created_at - 40 * 86_400))
    archive("prune", "--older-than", 30, "--yes")
    assert [one.folder for one in scene.archives()] == [three[2].folder]
    assert (await scene.roll()).archive.manifest.generation == 4


@pytest.mark.parametrize("undos", [1, 2])
async def test_prune_keeps_the_archive_that_the_note_names_after_an_undo(three, scene, user, archive, undos):
    for _ in range(undos):
        assert (await scene.home.run("undo", scene.key)).status == 0
    named = three[-1 - undos]
    assert str(named.transcript) in await user.next_context()

    assert archive("prune", "--keep", 1, "--yes")[0] == 0

    assert scene.archives("rollover") == three[-1 - undos :]


async def test_prune_leaves_a_session_with_an_unfinished_rollover(three, scene, relay, archive):
    relay.trap(*TURNS, hang_up=True)
    await scene.roll()
    assert archive("prune", "--keep", 1, "--yes")[0] == 1
    assert len(scene.archives()) == 4


async def test_a_damaged_manifest_stops_its_session_is_kept_and_blocks_no_other(scene, user, archive):
    manifest = (await scene.roll()).archive.folder / "manifest.json"
    truncate(manifest)
    damaged = manifest.read_bytes()
    other = user.in_session(f"{user.key}-other")
    for speaker in (user, other):
        await speaker.say(unique("big"), prompt_tokens=240_000)
    scene.configure({"sessions": {f"{user.key}*": {}}})

    finished = await scene.home.run("--run-once", "--json")

    entries = {entry["key"]: entry for entry in finished.json["sessions"]}
    assert (finished.status, entries[other.key]["action"]) == (1, "rollover")
    assert f"{manifest} is damaged" in entries[user.key]["reason"]
    assert manifest.read_bytes() == damaged
    assert f"{manifest.parent} is left out" in archive("list")[1]


async def test_every_key_gets_a_folder_of_its_own_inside_the_state_folder(home, user):
    store = Scene(home, user).store
    keys = [
        "a/b",
        "a-b",
        "..",
        "../../x",
        ".",
        "",
        "项目",
        "計画",
        "k" * 500,
        "k" * 499 + "j",
        "Ab",
        "ab",
        "a\0",
    ]
    folders = [store.folder(key) for key in keys]
    for key in keys:
        with store.lock(key):
            pass
    assert len({folder.name.casefold() for folder in folders}) == len(keys)
    assert {folder.resolve() for folder in folders} == set(store.root.resolve().iterdir())


@pytest.mark.on("demo", NEW)
@pytest.mark.parametrize("name", ["../../up/项目 🚀", "k" * 450], ids=["odd", "long"])
async def test_a_session_with_an_odd_key_is_rolled_over(home, user, name):
    scene = Scene(home, user.in_session(f"{user.key}-{name}"))
    await scene.fill()
    assert (await scene.run_once())["action"] == "rollover"
    await scene.assert_rolled_over_once()


async def test_prune_goes_by_generation_when_the_clock_was_a_year_ahead(three, scene, archive):
    for one in three[:2]:
        one.saved(replace(one.manifest, created_at=one.manifest.created_at + 365 * 86_400))
    assert archive("prune", "--keep", 1, "--yes")[0] == 0
    assert scene.archives() == three[2:]


@pytest.mark.parametrize(
    ("content", "code"),
    [(None, "disk"), ("[]", "damaged"), ('{"format": 1}', "damaged"), ('{"format": 99}', "format")],
)
async def test_an_unreadable_manifest_stops_its_session_and_not_the_pass(scene, user, content, code):
    manifest = (await scene.roll()).archive.folder / "manifest.json"
    manifest.unlink()
    manifest.write_text(content) if content else manifest.mkdir()
    await user.say(unique("big"), prompt_tokens=240_000)
    async with scene.keeper() as connected:
        (outcome,) = [one.outcome for one in await run_once(connected) if one.outcome.key == scene.key]
    assert (outcome.action, outcome.error.code, str(manifest) in outcome.reason) == ("stopped", code, True)
