"""What OpenClaw's config means for a session, and the smaller rules of less usual set-ups."""

import fcntl
import json
from dataclasses import replace
from types import SimpleNamespace

import pytest

from keeper_core import ConfigError, GatewayError, Outcome, Result, load_config
from keeper_core.advice.long_cache import long_cache_for
from keeper_core.base.files import write_file
from keeper_core.config import Rules
from keeper_core.gateway.activity import Activity, GenerationStart
from keeper_core.gateway.capabilities import Capabilities, is_newer_than_tested, require_supported
from keeper_core.gateway.discovery import discover
from keeper_core.gateway.sessions import Session
from keeper_core.gateway.setup import Agents, Setup
from keeper_core.gateway.tls import Pin
from keeper_core.gateway.wire import Route
from keeper_core.notify.webhook import about_session
from keeper_core.policy.assessment import assess
from keeper_core.policy.economy import Tuning
from keeper_core.policy.facts import Facts, Reading
from keeper_core.policy.limits import limits_for
from keeper_core.policy.warnings import kept_context
from keeper_core.state.manifest import Manifest, Outline
from keeper_core.state.names import Names
from keeper_core.state.overflows import Overflow, Overflows

GPT = Session("agent:main:x", provider="openai", model_name="gpt")


def setup_of(methods=("sessions.rewind",), **config):
    return Setup.of(config, Agents([]), Capabilities.of(methods))


def with_params(**params):
    return {"agents": {"defaults": {"models": {"openai/gpt": {"params": params}}}}}


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({}, 190_400),
        (with_params(responsesCompactThreshold=120_000), 120_000),
        (with_params(responsesServerCompaction=False), None),
        ({"models": {"providers": {"openai": {"baseUrl": "https://proxy.example/v1"}}}}, None),
    ],
)
def test_a_direct_openai_model_is_rolled_over_before_its_server_compacts(config, expected):
    setup = setup_of(**config)
    assert setup.provider_compacts_at(GPT, 272_000) == expected
    assert assessed(setup, replace(GPT, window=272_000)).limits.limit == (expected or 252_000)


def assessed(setup, session, turn_sizes=()):
    reading = Reading(Activity(GenerationStart("", "", 0, tokens=16_000)), Tuning(turn_sizes))
    return assess(Facts(session, Rules(managed=True), reading, setup=setup), 0)


@pytest.mark.parametrize(
    ("window", "compacts_at"), [(32_768, 24_576), (65_536, 49_152), (128_000, 108_000), (200_000, 180_000)]
)
def test_the_keeper_is_due_before_openclaw_compacts(window, compacts_at):
    found = assessed(setup_of(), Session("agent:main:x", window=window))
    assert 20_000 < found.limits.rollover < found.limits.emergency < compacts_at == found.limits.limit
    assert found.warnings == ()


def test_the_threshold_leaves_room_for_the_largest_turn_before_a_compaction():
    limits = assessed(setup_of(), Session("agent:main:x", window=128_000), (2_000, 30_000)).limits
    assert (limits.rollover, "under OpenClaw's own compaction" in limits.why) == (78_000, True)


def test_a_window_that_2026_7_compacts_when_empty_is_named_as_the_fault():
    found = assessed(setup_of(methods=(), session={"reset": {"mode": "none"}}), Session("k", window=32_768))
    (warning,) = found.warnings
    assert ("12,768 tokens" in warning.cause, "a larger window" in warning.fix) == (True, True)


@pytest.mark.parametrize(
    ("fallback", "source", "limit"),
    [(200_000, None, 180_000), (200_000, "user", 272_000), (8_000, None, 272_000)],
    ids=["smaller", "not used for the user's choice", "tiny"],
)
def test_a_smaller_fallback_lowers_the_threshold(fallback, source, limit):
    setup = replace(setup_of(), fallbacks={"main": ("lab/spare",)}, windows={"lab/spare": fallback})
    assert assessed(setup, Session("agent:main:x", window=10**6, model_source=source)).limits.limit == limit


@pytest.mark.parametrize(
    ("model", "provider", "seconds"),
    [
        ("anthropic/claude-opus-4-6", {}, 3_600),
        ("anthropic-vertex/claude-opus-4-6", {}, 3_600),
        ("amazon-bedrock/us.anthropic.claude-opus-4-6-v1", {}, 3_600),
        ("openrouter/anthropic/claude-opus-4.6", {}, 3_600),
        ("relay/claude-opus-4-6", {"api": "anthropic-messages"}, 3_600),
        ("openai/gpt-5.5", {}, 86_400),
        ("openai/gpt-5.6", {}, 1_800),
        ("openai/gpt-5.4-mini", {}, None),
        ("openai/gpt-5.5", {"baseUrl": "https://proxy.example/v1"}, None),
        ("amazon-bedrock/amazon.nova-pro-v1:0", {}, None),
        ("google/gemini-3-pro", {}, None),
    ],
)
def test_the_routes_that_have_a_longer_cache(model, provider, seconds):
    setup = setup_of(models={"providers": {model.partition("/")[0]: provider}})
    found = long_cache_for(setup, Session("agent:main:x"), model)
    assert (found and found.seconds) == seconds


def test_no_longer_cache_is_offered_where_it_is_set_or_would_do_harm():
    claude, session = "anthropic/claude-opus-4-6", Session("agent:main:x")
    assert not long_cache_for(
        setup_of(agents={"defaults": {"params": {"cacheRetention": "long"}}}), session, claude
    )
    assert not long_cache_for(setup_of(), replace(session, runtime="claude-cli"), claude)
    assert not long_cache_for(setup_of(methods=()), session, claude), "listing it would bar the other models"


def test_an_interval_that_openclaw_fills_in_is_not_the_users_choice():
    config = {"agents": {"defaults": {"heartbeat": {"every": "30m"}}}}
    assert not setup_of(**config).is_heartbeat_interval_chosen("main")
    assert replace(setup_of(**config), written=config).is_heartbeat_interval_chosen("main")


ONE, TWO = ({"telegram": {"dmPolicy": "allowlist", "allowFrom": ids}} for ids in ([11], [11, "tg:22"]))
NAMED = {"ownerAllowFrom": ["telegram:11"]}


@pytest.mark.parametrize(
    ("config", "owner_id", "alerts_go_to"),
    [
        ({"channels": ONE}, "11", "11"),
        ({"channels": TWO}, "", None),
        ({"channels": TWO, "commands": NAMED}, "11", "11"),
        ({"channels": {"telegram": {"dmPolicy": "open", "allowFrom": [11]}}}, "", None),
        ({"channels": ONE | {"whatsapp": {"allowFrom": ["+15550101"]}}}, "", None),
        ({"commands": {"ownerAllowFrom": ["discord:7"]}}, "7", "user:7"),
        ({"commands": {"ownerAllowFrom": ["tg:22"]}}, "22", "telegram:22"),
        ({"commands": {"ownerAllowFrom": ["matrix:@ada:22"]}}, "@ada:22", "@ada:22"),
        ({"channels": {"telegram": {"dmPolicy": "pairing"}, "whatsapp": {"allowFrom": ["+1999"]}}}, "", None),
    ],
    ids=[
        "one allowed",
        "two allowed",
        "named",
        "open",
        "one on each channel",
        "on another channel",
        "short prefix",
        "colon in the id",
        "paired",
    ],
)
def test_who_the_owner_is_when_somebody_else_wrote_last(config, owner_id, alerts_go_to):
    owners = setup_of(**config).owners
    session = Session("agent:main:main", route=Route("telegram", "telegram:22"))
    route = owners.route_for(session)
    assert (owners.id_in(session), route and route.to) == (owner_id, alerts_go_to)


@pytest.mark.parametrize(
    ("name", "turns"),
    [
        ("slack:channel:c1", 20),
        ("slack:direct:u1", 5),
        ("slack:direct:u2", None),
        ("slack:work:direct:u1", 9),
        ("main", None),
    ],
)
def test_a_history_limit_goes_by_channel_account_and_person(name, turns):
    slack = {"historyLimit": 20, "dmHistoryLimit": 5, "dms": {"u2": {"historyLimit": 0}}}
    setup = setup_of(channels={"slack": {**slack, "accounts": {"work": {"dmHistoryLimit": 9}}}})
    assert setup.history_limit(Session(f"agent:main:{name}")) == turns


def test_a_sandbox_for_other_sessions_spares_the_main_one():
    setup = setup_of(agents={"defaults": {"sandbox": {"mode": "non-main"}}})
    assert [setup.is_sandboxed(Session(f"agent:main:{name}")) for name in ("main", "side")] == [False, True]


@pytest.mark.parametrize(
    ("before", "conversation", "after", "is_reported"),
    [
        pytest.param(240_000, 0, 200_000, True, id="hardly smaller"),
        pytest.param(240_000, 0, 190_000, False, id="a fifth smaller"),
        pytest.param(30_000, 0, 31_000, False, id="mostly system prompt"),
        pytest.param(22_000, 6_000, 19_000, False, id="on a small window"),
        pytest.param(240_000, 0, 236_000, False, id="starts too high"),
        pytest.param(60_000, 40_000, 67_000, True, id="small, and larger by its note"),
        pytest.param(240_000, 200_000, 247_000, True, id="due, and larger by its note"),
    ],
)
def test_which_rollovers_did_not_help(before, conversation, after, is_reported):
    ended = Manifest("k", "rollover", 1, 0, "", "", before, 0, "", Outline(context_chars=4 * conversation))
    assert (
        bool(
            kept_context(
                ended, after, limits_for(Rules(), None, 32_768 if before < 25_000 else None), Setup()
            )
        )
        is is_reported
    )


def test_the_smallest_overflow_stands_for_thirty_days():
    known = Overflows({"m": Overflow(90_000, 0)})
    known.add("m", Overflow(120_000, 1))
    assert [known.limit("m", days * 86_400) for days in (29, 31)] == [90_000, None]
    assert known.limit("another", 0) is None


def test_an_overflow_never_lowers_a_limit_to_where_every_turn_would_roll_over():
    limits = (limits_for(Rules(), None, None, start, overflowed_at=9_000) for start in (None, 40_000))
    assert [one.limit for one in limits] == [32_000, 80_000]


def test_a_reset_is_fenced_only_where_the_gateway_takes_that():
    releases = ("2026.8.2", "2026.9.2", "2026.9.6", "2026.10.1")
    assert [Capabilities.of(["sessions.rewind"], one).fences_reset for one in releases] == [
        False,
        False,
        True,
        True,
    ]


def test_releases_are_compared_by_number():
    with pytest.raises(GatewayError, match=r"too old: the keeper needs 2026\.7\.1"):
        require_supported("2026.6.35")
    for release in ("2026.7.1", "2026.10.1-beta.2", "dev"):
        require_supported(release)
    assert [is_newer_than_tested(one) for one in ("2026.9.6", "2026.10.1", "dev")] == [False, True, False]


@pytest.mark.parametrize(
    "typed", ["AB" * 32, f"sha256:{'ab' * 32}", f"sha256 Fingerprint={':'.join(['AB'] * 32)} "]
)
def test_a_fingerprint_is_read_as_tools_print_it(typed):
    assert Pin.typed(typed, "x").sha256 == "ab" * 32
    with pytest.raises(ConfigError, match="64 hex digits"):
        Pin.typed(typed.strip()[:-1], "x")


def test_an_unset_variable_in_the_remote_url_is_named(tmp_path):
    remote = {"gateway": {"mode": "remote", "remote": {"url": "wss://${GATEWAY_HOST}"}}}
    write_file(tmp_path / ".openclaw/openclaw.json", json.dumps(remote).encode())
    with pytest.raises(ConfigError, match="Set GATEWAY_HOST"):
        discover(load_config(env={"HOME": str(tmp_path)}))


def test_one_gateways_token_does_not_go_to_another(tmp_path):
    (path := tmp_path / "config.toml").write_text(
        "[gateway]\nurl = 'wss://own.example'\n[gateways.other]\nurl = 'wss://other.example'"
    )
    config = load_config(path, {"HOME": str(tmp_path), "OPENCLAW_GATEWAY_TOKEN": "mine"})
    sent = {one.label: discover(one.reloaded()).credential for one in config.every_gateway}
    assert sent == {"default": {"token": "mine"}, "other": {}}


@pytest.mark.parametrize(
    ("table", "words"),
    [("", "neither a url nor a profile"), ("profile = 'wrok'", "no OpenClaw profile.* It has: work")],
)
def test_a_listed_gateway_never_falls_back_to_another(tmp_path, table, words):
    write_file(tmp_path / ".openclaw-work/openclaw.json", b"{}")
    (path := tmp_path / "config.toml").write_text(f"[gateways.work]\n{table}")
    with pytest.raises(ConfigError, match=words):
        discover(load_config(path, {"HOME": str(tmp_path)}))


def test_a_config_pasted_with_its_fence_is_told_so(tmp_path):
    (path := tmp_path / "config.toml").write_text("```toml\n[thresholds]\neconomy = true\n```\n")
    with pytest.raises(ConfigError, match="Markdown fence"):
        load_config(path)


def test_a_webhook_suits_slack_and_discord_and_mentions_nobody():
    keeper = SimpleNamespace(config=SimpleNamespace(label=""), names=Names(), clock=lambda: 0)
    key = "agent:main:@everyone <!channel> <@123> @here" + "x" * 3_000

    payload = about_session(keeper, Result(None, Outcome(key, "rollover", "")), "rollover")

    assert (payload["key"], payload["allowed_mentions"]) == (key, {"parse": []})
    assert 0 < len(payload["content"]) <= 2_000
    assert [
        sign for sign in ("@everyone", "@here", "<@123>") if sign in payload["content"] + payload["text"]
    ] == []
    assert "<" not in payload["text"]


def test_where_the_system_has_a_full_sync_files_and_their_folders_get_it(tmp_path, monkeypatch):
    commands = []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda descriptor, command: commands.append(command))
    write_file(tmp_path / "file", b"x")
    assert commands == [51, 51]
