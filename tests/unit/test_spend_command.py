"""`spend` and `advise` on the demo, and the ledger behind them."""

import asyncio
import json
import os
import time

import pytest

from keeper_core import Keeper, Rollover
from keeper_core.demo import open_demo
from keeper_core.state.ledger_file import LEDGER
from keeper_core.state.store import Store
from keeper_tui.cli.main import main

BILLING, SCRATCH = "agent:main:billing-migration", "agent:research:scratch"


@pytest.fixture
def demo(monkeypatch):
    with open_demo(live=False) as demo:
        monkeypatch.setenv("OPENCLAW_GATEWAY_TOKEN", demo.gateway.token)
        yield demo


@pytest.fixture
def run(demo, capsys):
    def run(*arguments, status=0):
        assert main(["--config", str(demo.config.path), *arguments]) == status
        out, err = capsys.readouterr()
        return json.loads(out) if "--json" in arguments else out + err

    return run


def roll_over(demo):
    async def roll():
        async with Keeper(demo.config) as keeper:
            return (await Rollover(keeper, BILLING).run()).archive

    return asyncio.run(roll())


def test_sessions_come_dearest_first_and_a_second_run_reads_only_what_is_new(demo, run):
    first = run("spend", "--json")
    *priced, unpriced = first["sessions"]
    costs = [one["cost"] for one in priced]
    assert costs == sorted(costs, reverse=True)
    assert first["totals"][0]["cost"] == pytest.approx(sum(costs))
    assert (unpriced["key"], unpriced["cost"], unpriced["unpriced_requests"]) == (SCRATCH, None, 4)
    demo.gateway.say(BILLING, "One more.", tokens=242_000)
    reads = demo.gateway.requests["sessions.get"]
    second = {one["key"]: one for one in run("spend", "--json")["sessions"]}
    assert second[BILLING]["requests"] == 71
    assert demo.gateway.requests["sessions.get"] - reads <= 3  # that session, and the subagent at work


def test_since_takes_a_span_or_a_date(run):
    [whole] = run("spend", BILLING, "--json")["sessions"]
    day = time.strftime("%Y-%m-%d", time.localtime(time.time() - 5 * 86_400))
    [part] = run("spend", BILLING, "--since", day, "--json")["sessions"]
    assert part["cost"] == pytest.approx(sum(cost for on, cost in whole["by_day"].items() if on >= day))
    assert 0 < run("spend", BILLING, "--since", " 1D ", "--json")["sessions"][0]["cost"] < part["cost"]
    assert "in that time" in run("spend", "--since", "2999-01-01")
    assert "nor a day like" in run("spend", "--since", "recent", status=2)
    assert "no session" in run("spend", "agent:main:nobody", status=1)


def test_a_deleted_session_keeps_its_spend(demo, run):
    roll_over(demo)
    [before] = run("spend", BILLING, "--json")["sessions"]
    demo.gateway.apply(lambda world: world.sessions.pop(BILLING))
    assert before | {"name": "billing-migration"} in run("spend", "--json")["sessions"]
    assert "Saved is an estimate" in run("spend", BILLING)


def test_damage_is_named_and_costs_only_its_own_line(demo, run):
    archive = roll_over(demo)
    archive.transcript.write_bytes(b"not json\n[]\n" + archive.transcript.read_bytes())
    for _ in range(2):
        found = run("spend", BILLING, "--json")
        assert found["sessions"][0]["requests"] == 71
        assert "Line 1 of" in found["warnings"][0]


DAMAGE = {
    "the header": lambda whole: b"x" * len(whole),
    "the tables": lambda whole: whole[:4096].ljust(len(whole), b"x"),
    "a name": lambda whole: whole.replace(b"demo/large", b"demo/\xffarge"),
    "emptied": lambda whole: b"",
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_ledger_is_set_aside_and_rebuilt_and_says_what_it_may_lack(demo, run, damage):
    roll_over(demo)
    [before] = run("spend", BILLING, "--json")["sessions"]
    ledger = Store.from_config(demo.config).root / LEDGER
    damaged = damage(ledger.read_bytes())
    ledger.write_bytes(damaged)
    os.utime(ledger, (0, 0))
    assert run("--run-once", "--dry-run", "--json")["ok"]

    found = run("spend", BILLING, "--json")

    assert found["sessions"] == [before]
    [kept] = ledger.parent.glob("*.damaged-*")
    assert kept.read_bytes() == damaged
    assert "could not be recovered: those of pruned archives" in found["warnings"][0]
    kept.unlink()
    assert run("spend", "--json")["warnings"] == []


def test_forgetting_all_leaves_the_bill_whole_and_says_so(demo, run):
    roll_over(demo)
    assert "What it cost stays" in " ".join(run("forget", BILLING, "--all", "--yes").split())
    demo.gateway.apply(lambda world: world.sessions.pop(BILLING))
    assert run("spend", BILLING, "--json")["sessions"][0]["requests"] == 70


def test_a_dry_run_stores_no_request(demo, run):
    run("--run-once", "--dry-run")
    assert not list(demo.config.state_dir.rglob(LEDGER))


def test_advise_gives_the_candidates_and_the_threshold_in_force(run):
    found = run("advise", BILLING, "--json")
    never = {
        "rollover_tokens": None,
        "rollovers": 0,
        "cost": pytest.approx(found["actual_cost"]),
        "saving_percent": 0,
    }
    assert found["candidates"][0] == never
    assert found["recommended"] in found["candidates"]
    assert f"{found['recommended']['rollover_tokens']:,}  ← advised" in run("advise", BILLING)
    assert found["in_force"]["rollover_tokens"] == 235_000
    assert run("advise", SCRATCH, "--json")["recommended"] is None


def test_the_replay_of_cost_uses_earlier_generations(demo, run):
    roll_over(demo)
    assert "A replay of 70 model calls" in run("cost", "--session", BILLING)
