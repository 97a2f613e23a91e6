"""Memory providers. nmem is the real client, talking to a stand-in for its server."""

import psutil
import pytest

from keeper_core.base.errors import KeeperError
from keeper_core.config import Rules, load_config
from keeper_core.gateway.setup import Setup
from keeper_core.note.memory import provider_for
from tests.lab.nmem import PROGRAM, NmemServer
from tests.lab.notes import Desk, asked, quotes_in

FOUND = {"results": [{"path": "MEMORY.md", "startLine": 3, "snippet": "Priya signs off"}]}


@pytest.fixture
def nmem():
    with NmemServer() as server:
        yield server


@pytest.fixture
def desk(tmp_path, nmem):
    desk = Desk(tmp_path)
    desk.env |= {"PATH": str(PROGRAM.parent), **nmem.env_for(tmp_path)}
    desk.tables = {"memory": {"provider": "nmem"}}
    return desk


async def failure_of(desk):
    with pytest.raises(KeeperError, match='provider = "none"') as raised:
        await desk.note()
    assert (raised.value.exit_status, raised.value.code) == (1, "memory")
    return str(raised.value)


def pretend_nmem(desk, script):
    program = desk.folder / "wrapper"
    program.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o700)
    desk.tables = {"memory": {"provider": "nmem", "nmem_path": "~/wrapper"}}


async def test_auto_takes_the_gateways_own_and_never_nmem(desk):
    desk.answers["memory.search"] = FOUND
    assert (await desk.note()).memory_provider == "nmem"
    desk.tables = {}
    note = await desk.note()
    assert (note.memory_provider, quotes_in(note.text)) == (
        "openclaw",
        [("memory: MEMORY.md:3", "Priya signs off")],
    )
    del desk.answers["memory.search"]
    assert (await desk.note()).memory_provider == "none"


async def test_none_asks_nobody(desk, nmem):
    desk.tables = {"memory": {"provider": "none"}}
    assert ((await desk.note()).memory_hits, nmem.searches) == (0, [])


async def test_hits_are_quoted_and_the_query_arrives_as_typed(desk, nmem):
    nmem.memories = {"决定": "Invoice numbers never change", "Second": "b", "Third": "c"}
    desk.tables = {"memory": {"provider": "nmem", "results": 2}}
    query = "--help $(id) 'a' & 账单"
    note = await desk.note(rules=Rules(query=query))
    assert quotes_in(note.text) == [("memory: 决定", "Invoice numbers never change"), ("memory: Second", "b")]
    assert (note.memory_hits, nmem.searches) == (2, [(query, 2)])


async def test_the_default_query_is_the_label_and_the_request_masked_and_bounded(desk, nmem):
    await desk.note([asked("Use " + "ghp_" + "a1" * 18 + " now\0" + " and then" * 50_000)])
    ((query, _),) = nmem.searches
    assert query.startswith("Billing Use [masked:api-key] now")
    assert len(query) <= 300


async def test_no_results_is_no_failure(desk):
    note = await desk.note()
    assert (note.memory_provider, note.memory_hits, quotes_in(note.text)) == ("nmem", 0, [])


@pytest.mark.parametrize("health", [{"status": "degraded"}, {"database_connected": False}])
async def test_a_degraded_nmem_stops_the_note(desk, nmem, health):
    nmem.health |= health
    assert "nmem is degraded" in await failure_of(desk)


async def test_a_failing_search_does_not_fall_back_to_another_provider(desk, nmem):
    nmem.search_status, desk.answers["memory.search"] = 500, FOUND
    assert "returned 500" in await failure_of(desk)


async def test_a_server_that_is_down_stops_the_note(desk):
    with NmemServer() as stopped:
        desk.env |= stopped.env_for(desk.folder)
    assert "nmem status" in await failure_of(desk)


async def test_a_slow_nmem_is_stopped(desk, nmem):
    nmem.answering.clear()
    desk.tables = {"memory": {"provider": "nmem", "timeout_seconds": 0.5}}
    assert "no answer within 0.5 s" in await failure_of(desk)
    assert "nmem" not in [child.name() for child in psutil.Process().children()]


async def test_a_chosen_provider_must_be_there(desk):
    desk.tables = {"memory": {"provider": "nmem", "nmem_path": "~/missing"}}
    assert "Install nmem-cli" in await failure_of(desk)
    desk.tables = {"memory": {"provider": "openclaw"}}
    assert "not offered by this Gateway" in await failure_of(desk)


async def test_a_stale_index_on_the_gateway_stops_the_note(desk):
    desk.tables = {"memory": {"provider": "openclaw"}}
    desk.answers["memory.search"] = FOUND | {"stale": True, "warning": "Memory index is stale: disk full."}
    assert "disk full" in await failure_of(desk)


@pytest.mark.parametrize(
    "copy",
    [
        {"path": "sessions/main/a.jsonl", "source": "sessions"},
        {"path": "memory/dreaming/light/2026-12-30.md"},
        {"path": "memory/.dreams/session-corpus/2026-12-30.txt"},
        {"path": "DREAMS.md"},
        {"path": "memory/2026-12-30-0915.md"},
        {"path": "memory/2026-12-30-a-secret.md", "snippet": "user: Between us"},
        {
            "path": "MEMORY.md",
            "snippet": "- Between us [score=0.9 source=memory/.dreams/session-corpus/a.txt:1-1]",
        },
    ],
    ids=lambda copy: copy["path"],
)
async def test_no_copy_of_a_conversation_is_memory(desk, copy):
    desk.tables = {"memory": {"provider": "openclaw", "results": 1}}
    private = {"startLine": 1, "snippet": "Between us"} | copy
    desk.answers["memory.search"] = {"results": [private, *FOUND["results"]]}
    assert quotes_in(await desk.text()) == [("memory: MEMORY.md:3", "Priya signs off")]


async def test_what_the_agent_wrote_down_is_memory_even_if_it_names_a_user(desk):
    desk.answers["memory.search"] = {
        "results": [{"path": "MEMORY.md", "startLine": 1, "snippet": "nas\nuser: admin"}]
    }
    desk.tables = {"memory": {"provider": "openclaw"}}
    assert "user: admin" in await desk.text()


async def test_another_program_of_the_same_name_is_recognised(desk):
    pretend_nmem(desk, "echo usage: nmem")
    assert "is from nmem-cli" in await failure_of(desk)


async def test_nmem_does_not_get_the_gateways_token(desk):
    desk.env["OPENCLAW_GATEWAY_TOKEN"] = "private"
    pretend_nmem(desk, 'echo "got ${OPENCLAW_GATEWAY_TOKEN:-nothing}" >&2; exit 1')
    assert "got nothing" in await failure_of(desk)


def test_nmem_reaches_a_further_gateway_only_if_it_is_chosen_for_that_one(tmp_path):
    (path := tmp_path / "config.toml").write_text(
        '[memory]\nprovider = "nmem"\n[gateways.default]\n[gateways.work]\nprofile = "work"\n'
        '[gateways.lab]\nprofile = "lab"\nmemory = "nmem"\n'
    )
    configs = load_config(path, {"HOME": str(tmp_path)}).every_gateway
    providers = {config.label: provider_for(config, Setup()) for config in configs}
    assert providers == {"default": "nmem", "work": "none", "lab": "nmem"}
