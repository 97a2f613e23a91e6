"""Forgetting and pruning lose nothing silently, and bring nothing back."""

import errno
import json
import os
import shutil
from pathlib import Path

import pytest

from keeper_core import load_config
from keeper_core.actions.forget import forget, forget_all
from keeper_core.actions.prune import prune
from keeper_core.base.errors import KeeperError
from keeper_core.note.conversation import RequestFate
from keeper_core.note.earlier import EARLIER, damage_beside
from keeper_core.recall.generations import Past
from keeper_core.recall.search import Recall
from keeper_core.state.archive import own_archives
from keeper_core.state.forgotten import FORGOTTEN, add_forgotten, forgotten_ids
from keeper_core.state.store import Store
from keeper_core.transcript.messages import Message
from tests.lab.archives import Lineage
from tests.lab.bills import calls_on_record
from tests.lab.notes import KEY, Desk, answered, asked, used

RULE = "from now on, invoices go to the Lisbon office"


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


@pytest.fixture
def store(desk):
    return Store(desk.folder / "state")


def named(name, row):
    return Message({**row.raw, "__openclaw": {"id": name}})


def three_generations(desk):
    billed = {"usage": {"input": 1_000}, "provider": "lab", "model": "small"}
    return desk.archive(*([asked(text), answered("Noted.", **billed)] for text in (RULE, "And?", "So?")))


@pytest.mark.parametrize("is_archived", [False, True], ids=["live", "archived"])
async def test_a_forgotten_request_takes_its_fate_with_it(desk, store, is_archived):
    rows = [asked("Transfer 500 euros"), answered("Sent."), asked("oops", id="oops")]
    place = {"earlier": desk.archive(rows)} if is_archived else {"messages": rows}
    assert RequestFate.UNANSWERED.sentence in await desk.text(**place)

    await forget(store, None, KEY, ["oops"])

    text = await desk.text(**place, forgotten=forgotten_ids(store, KEY))
    assert (RequestFate.ANSWERED.sentence in text, "Transfer 500 euros" in text) == (True, True)


@pytest.mark.parametrize("forgotten", ["call", "result"])
@pytest.mark.parametrize("was_quoted", [False, True], ids=["unread", "kept for pruned archives"])
async def test_a_forgotten_write_takes_its_path_and_its_result_with_it(desk, store, forgotten, was_quoted):
    call, result = used("write", path="divorce-plan.md", output="Wrote divorce-plan.md")
    rows = [asked("Save it"), named("call", call), named("result", result), *used("write", path="list.md")]
    earlier = desk.archive([asked("Hello")], [*rows, answered("Saved.")])
    if was_quoted:
        prune(store, KEY, keep=1, made_before=99, delete=True)
        earlier = earlier[:1]
        assert "divorce-plan.md" in await desk.text(earlier=earlier)

    await forget(store, None, KEY, [forgotten])

    text = await desk.text(earlier=earlier, forgotten=forgotten_ids(store, KEY))
    assert ("divorce" in text, "list.md" in text) == (False, True)
    assert Recall([Past(store, KEY, own_archives(store, KEY), None)]).ask("divorce plan") == []
    assert "divorce" not in (earlier[0].folder / EARLIER).read_text()


@pytest.mark.parametrize("lost", [b"L", b"{"], ids=["in a word", "in its structure"])
async def test_the_only_copy_of_pruned_words_is_reported_when_damaged_and_never_overwritten(
    desk, store, lost
):
    newest, *_ = three_generations(desk)
    prune(store, KEY, keep=1, made_before=99, delete=True)
    assert RULE in await desk.text(earlier=(newest,))
    path = newest.folder / EARLIER
    path.write_bytes(damaged := path.read_bytes().replace(lost, b"", 1))

    with pytest.raises(KeeperError, match=r"earlier\.json is damaged"):
        await desk.text(earlier=(newest,))
    await forget(store, None, KEY, ["any"])

    assert (len(damage_beside(newest)), path.read_bytes()) == (1, damaged)


def test_a_record_survives_other_line_endings_but_not_a_lost_byte(store):
    add_forgotten(store, KEY, ["abc"])
    path = store.folder(KEY) / FORGOTTEN
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert forgotten_ids(store, KEY) == {"abc"}
    path.write_bytes(path.read_bytes().replace(b'"abc"', b'"ab"'))
    with pytest.raises(KeeperError, match="is damaged"):
        forgotten_ids(store, KEY)


async def test_the_words_that_format_3_kept_open_with_their_fate(desk, store):
    newest, *_ = three_generations(desk)
    said = {"kind": "request", "speaker": "user", "text": "Look at /tmp/a.png，密码：882431", "place": "1:1"}
    (newest.folder / EARLIER).write_text(json.dumps({"said": [said], "fate": "failed"}))
    text = await desk.text(earlier=(newest,))
    assert (RequestFate.FAILED.sentence in text, "Look at </tmp/a.png>，密码：[masked:password]" in text) == (
        True,
        True,
    )


async def test_pruning_frees_a_full_disk_and_keeps_the_words_and_the_bill(desk, store, monkeypatch):
    newest, _, oldest = three_generations(desk)
    sync = os.fsync

    def unless_full(descriptor):
        if oldest.folder.exists():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        sync(descriptor)

    monkeypatch.setattr(os, "fsync", unless_full)

    assert len(prune(store, KEY, keep=1, made_before=99, delete=True)) == 2

    assert own_archives(store, KEY) == [newest]
    assert RULE in await desk.text(earlier=(newest,))
    assert len(calls_on_record(store, KEY)) == 3


def test_a_disk_that_stays_full_is_reported_with_what_was_deleted(desk, store, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    three_generations(desk)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(KeeperError, match="after 2 archives went to make room"):
        prune(store, KEY, keep=1, made_before=99, delete=True)


async def test_forgetting_keeps_the_last_good_copy_of_pruned_words(desk, store):
    newest, middle, _ = three_generations(desk)
    prune(store, KEY, keep=2, made_before=99, delete=True)
    await desk.text(earlier=(newest, middle))
    (middle.folder / EARLIER).write_text("{")
    await forget(store, None, KEY, ["any"])
    assert RULE in await desk.text(earlier=(newest, middle))


async def test_the_forgotten_stay_so_wherever_forgetting_all_is_killed(monkeypatch):
    config = load_config()
    store = Store.from_config(config)
    Lineage(store, KEY).add([asked("Hello")])
    add_forgotten(store, KEY, ["live"])
    seen = []

    def watched(delete):
        def after_each(*arguments, **options):
            delete(*arguments, **options)
            seen.append(forgotten_ids(store, KEY))

        return after_each

    monkeypatch.setattr(shutil, "rmtree", watched(shutil.rmtree))
    monkeypatch.setattr(Path, "unlink", watched(Path.unlink))

    await forget_all(config, None, KEY)

    assert set(seen) == {frozenset({"live"})}
    assert own_archives(store, KEY) == []
