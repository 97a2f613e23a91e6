"""What fills a prompt, why a turn was dear, and the quota. The model's own record is the evidence."""

import json
from collections import Counter

import pytest

from keeper_core.demo import cast
from tests.lab.install import NEW
from tests.lab.model import text_of
from tests.lab.subscriber import AGENTS_CHARS, plan
from tests.lab.user import unique

pytestmark = pytest.mark.gateway("subscriber")
MADE_UP = "sk-ant-api03-" + "Zq7x" * 12


def times_asked(lab):
    if lab.version == "demo":
        return lab.demo.requests["usage.status"]
    return (lab.home / "quota.log").read_text().count("asked")


async def turns_of(home, key, *options):
    return (await home.run("spend", key, "--by", "turn", "--json", *options)).json["totals"][0]["groups"]


@pytest.mark.on(NEW)
@pytest.mark.essential(NEW)
async def test_the_parts_of_a_context_are_those_that_the_model_was_sent(lab, home, user, model):
    (lab.home / ".openclaw/workspace/big.txt").write_text("One line of a large file.\n" * 1_200)
    await user.say(unique("read-it"), tool=("read", {"path": "big.txt"}))
    await user.say(probe := unique("go-on"))
    request = model.requests_for(probe)[-1]

    found = (await home.run("context", user.key, "--json")).json

    parts, by_kind = {part["name"]: part["tokens"] for part in found["parts"]}, Counter()
    for part in found["parts"]:
        by_kind[part["kind"]] += part["tokens"]
    assert by_kind.total() == found["tokens"] == (await user.row())["totalTokens"]
    assert list(parts.values()) == sorted(parts.values(), reverse=True)
    sent = Counter()
    for message in request["messages"]:
        sent[message["role"]] += len(text_of(message)) / 4
    system = by_kind["system"] + by_kind["workspace_file"] + by_kind["skills"]
    assert system == pytest.approx(sent["system"] + sent["developer"], rel=0.15)
    assert parts["AGENTS.md"] == pytest.approx(AGENTS_CHARS / 4, rel=0.15)
    assert parts["read big.txt"] == pytest.approx(sent["tool"], rel=0.15)
    assert by_kind["tools"] == pytest.approx(len(json.dumps(request["tools"])) / 4, rel=0.25)
    calls = await user.calls()
    paid_for_input = sum(5 * call.uncached for call in calls) / 1e6
    assert sum(part["cost"] for part in found["parts"]) == pytest.approx(paid_for_input, rel=0.1)


@pytest.mark.on(NEW)
async def test_advice_names_a_large_workspace_file(home, user):
    for _ in range(6):
        await user.say(unique("hello"))
    causes = (await home.run("advise", "--json")).json["causes"]
    assert [cause["kind"] for cause in causes if "AGENTS.md adds 4,500" in cause["summary"]] == [
        "workspace_file"
    ]
    assert not [cause for cause in causes if cause["kind"] in ("tools", "skills")], "they are stock"


@pytest.mark.on("demo", NEW)
async def test_the_dearest_turns_have_their_prompts_and_reasons(home, user, model):
    await user.say(plain := unique("plain"), prompt_tokens=20_000)
    await user.say(warm := unique("warm"), prompt_tokens=21_000, cached_tokens=20_000)
    model.when(broken := unique("broken"), tool=("read", {"path": "none"}), prompt_tokens=120_000)
    model.when(broken, prompt_tokens=160_000, cached_tokens=120_000)
    await user.say(f"{broken} with {MADE_UP}")

    turns = await turns_of(home, user.key, "--since", "today")

    assert [(turn["name"].split()[0], turn["calls"], turn["reasons"]) for turn in turns] == [
        (broken, 2, ["cache_broken", "large_output", "large_context"]),
        (plain, 1, []),
        (warm, 1, []),
    ]
    assert sum(turn["cost"] for turn in turns) == pytest.approx(sum(model.bill_for(plain)))
    assert MADE_UP not in json.dumps(turns)
    assert not (await home.run("spend", user.key, "--until", "yesterday", "--json")).json["totals"]

    assert (await home.run("forget", user.key, turns[1]["place"], "--yes")).status == 0
    assert (await home.run("rollover", user.key, "--yes")).status == 0
    names = json.dumps(await turns_of(home, user.key))
    assert [word in names for word in (plain, warm, broken)] == [False, True, True]
    await user.clear()
    assert warm not in json.dumps(await turns_of(home, user.key))


@pytest.mark.on("demo", NEW)
async def test_the_quota_is_shown_and_seldom_asked_for(lab, home, user):
    if lab.version == "demo":
        lab.demo.apply(lambda world: setattr(world, "plans", [{"provider": "lab", **plan()}]))
    await user.say(unique("hello"), prompt_tokens=9_000_000)

    finished = await home.run("status", "--json")
    asked = times_asked(lab)
    again = await home.run("status")

    short, long = finished.json["gateways"][0]["quota"]
    assert [short[name] for name in ("provider", "plan", "window", "used_percent")] == [
        "lab",
        "Max",
        "5h",
        85,
    ]
    assert (long["window"], short["sessions"][0]) == (
        "Week",
        {"key": user.key, "name": user.name, "tokens": 9_000_010},
    )
    assert "▰▰▰▱▱▱▱▱▱▱ lab Max Week: 30% used, resets in 1h" in again.stdout
    assert again.stderr.count("alert: The quota") == again.stderr.count("5h is 85% used") == 1
    assert asked == times_asked(lab) > 0


@pytest.mark.on(NEW)
async def test_a_turn_that_fails_for_lack_of_quota_says_so(home, user, model):
    await user.say("hello")
    words = "You exceeded your current quota, please check your plan and billing details."
    for _ in range(20):
        model.when(prompt := f"{user.key} again", text=words, status=402)
    await user.say(prompt)
    assert "failing: out of quota" in (await home.run("status", user.key)).stdout


async def test_after_a_compaction_the_context_has_the_note_and_only_the_tail(lab, home, user):
    lab.compact_with_note()
    lab.demo.apply(lambda world: setattr(world, "prompt_report", cast.PROMPT_REPORT))
    for number in range(8):
        await user.say(f"Turn {number}. " + "Many words. " * 2_000, prompt_tokens=20_000 + 6_000 * number)
    assert (await home.run("compact", user.key, "--yes")).status == 0
    await user.say("Go on.", prompt_tokens=30_000)

    parts = {
        part["kind"]: part["tokens"] for part in (await home.run("context", user.key, "--json")).json["parts"]
    }

    assert parts["note"] > 500
    assert parts["conversation"] == pytest.approx(12_000, rel=0.15)


async def test_the_parts_never_cost_more_than_the_session_has(home, user):
    for number in range(1, 11):
        await user.say("A few words.", prompt_tokens=100 * number)
    await user.say("An image.", prompt_tokens=60_000)
    parts = (await home.run("context", user.key, "--json")).json["parts"]
    assert sum(part["cost"] for part in parts) == pytest.approx(5 * 65_500 / 1e6, rel=0.1)
