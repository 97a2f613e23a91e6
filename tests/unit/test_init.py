import io
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from keeper_core.base.errors import ConfigError
from keeper_core.base.files import write_file
from keeper_core.config import default_config_path, load_config
from keeper_core.demo import open_demo
from keeper_core.gateway.discovery import address_from
from keeper_core.setup.init.draft import Draft
from keeper_tui.cli.commands import init_gateway
from keeper_tui.cli.main import main
from tests.lab.openclaw import free_port

BILLING, SEARCH = "agent:main:billing-migration", "agent:main:project-search"
FAMILY = "agent:main:telegram:group:-1001234567890"
SCRIPT_CONFIG = {
    "workflowTaskDir": "ledger/tasks",
    "nmemBin": "~/bin/nmem",
    "thresholds": {
        "checkpointTokens": 180_000,
        "rolloverTokens": 220_000,
        "emergencyTokens": 250_000,
        "maxPhysicalAgeDays": 30,
        "minIdleSeconds": 0,
        "recentMessageCount": 8,
        "continuityContextChars": 12_000,
    },
    "sessions": {
        BILLING: {
            "label": '账单 "迁移"',
            "project": "billing",
            "query": "limit = 235k\n[gateway]",
            "thresholds": {"rolloverTokens": 200_000},
        }
    },
}


@pytest.fixture(scope="module")
def demo():
    with open_demo(live=False) as demo:
        yield demo


@pytest.fixture
def gateway(demo, monkeypatch, tmp_path):
    """Where a user's own would be found, and with no nmem on PATH."""
    monkeypatch.setenv("OPENCLAW_GATEWAY_PORT", str(demo.gateway.port))
    monkeypatch.setenv("OPENCLAW_GATEWAY_TOKEN", demo.gateway.token)
    monkeypatch.setenv("PATH", str(tmp_path))
    return demo.gateway


@pytest.fixture
def init(capsys, monkeypatch):
    def run(*arguments, status=0, typed=None):
        keyboard = io.StringIO(typed)
        keyboard.isatty = lambda: typed is not None
        monkeypatch.setattr("sys.stdin", keyboard)
        assert main(["init", *map(str, arguments)]) == status
        return "".join(capsys.readouterr())

    return run


@pytest.fixture
def imported(init, tmp_path):
    def run(content, status=0):
        source = tmp_path / "config.json"
        source.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return init("--from", source, status=status)

    return run


def test_it_writes_a_private_config_that_names_the_memory_and_holds_no_secret(gateway, init):
    init("--session", BILLING.upper(), "--session", "agent:ops:*")
    path, file = default_config_path(), load_config().file
    assert (list(file.sessions), file.memory.provider) == ([BILLING, "agent:ops:*"], "openclaw")
    assert file.gateway.url is None, "a Gateway that was found must be followed to another port"
    assert (path.stat().st_mode & 0o777, list(path.parent.iterdir())) == (0o600, [path])
    assert gateway.token not in path.read_text()


def test_it_never_replaces_a_config_even_one_that_appears_meanwhile(gateway, init, tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text("not even TOML")
    assert "never replaces" in init("--config", path, "--memory", "none", status=2)
    with pytest.raises(ConfigError, match="never replaces"):
        Draft().write(path)
    assert 'provider = "openclaw"' in init("--config", path, "--print")
    assert path.read_text() == "not even TOML"


def test_the_picker_asks_again_until_the_answer_makes_sense(gateway, init):
    shown = init(typed="99\n3-1\nagent:main:biling-migration\n1-2, agent:main:project-* 1, search  Rewrite\n")
    assert "99 is not in the list" in shown
    assert "3-1 is not in the list" in shown
    assert f"Did you mean {BILLING}?" in shown
    assert re.findall(r"^  [12] .* (\w+ \w+)$", shown, re.M) == ["Contract review", "Billing migration"]
    assert list(load_config().file.sessions) == [
        "agent:main:contract-review",
        BILLING,
        "agent:main:project-*",
        SEARCH,
    ]


@pytest.mark.parametrize("typed", ["-\n", None])
def test_nothing_is_managed_unless_it_is_chosen(gateway, init, typed):
    assert "nothing yet" in init(typed=typed)
    assert not load_config().file.sessions


@pytest.mark.parametrize(
    ("arguments", "typed", "expected"),
    [
        (["--session", "agent:main:project-serch"], None, f"Did you mean {SEARCH}?"),
        (["--session", " "], None, "it is empty"),
        (["--url", "https://gateway.example"], None, "keeper-tui: --url must look like ws://"),
        (["--token-file", "absent"], None, "keeper-tui: --token-file names no file"),
        (["--from", "absent.json"], None, "Cannot read"),
        ([], "", "No answer was given"),
    ],
)
def test_a_mistake_writes_nothing(gateway, init, arguments, typed, expected):
    assert expected in init(*arguments, typed=typed, status=2)
    assert not default_config_path().exists()


def test_without_a_gateway_it_says_so_and_writes_nothing(init):
    assert "No OpenClaw Gateway answers" in init(status=3)
    assert not default_config_path().exists()


def test_a_named_gateway_and_its_token_file_are_written_down(demo, init, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "token").write_text(demo.gateway.token)
    init("--url", demo.gateway.url, "--token-file", "token", "--memory", "none")
    file = load_config().file
    assert (file.gateway.url, file.gateway.token_file) == (demo.gateway.url, str(tmp_path / "token"))
    assert file.memory.provider == "none"


def test_nmem_is_named_by_its_full_path_and_a_dead_one_is_reported(gateway, init, tmp_path):
    (tmp_path / "nmem").write_text("#!/bin/sh\nexit 1\n")
    (tmp_path / "nmem").chmod(0o755)
    assert "No rollover will happen until this is fixed" in init("--memory", "nmem")
    memory = load_config().file.memory
    assert (memory.provider, memory.nmem_path) == ("nmem", str(tmp_path / "nmem"))


def test_the_demo_only_prints(init):
    assert f'[sessions."{BILLING}"]' in init("--demo", "--session", BILLING)
    assert not any(Path.home().iterdir())


def test_every_setting_of_the_script_arrives(gateway, imported, tmp_path):
    assert "Not carried over" not in imported(SCRIPT_CONFIG)
    config = load_config()
    rules, note = config.rules_for(BILLING), config.file.note
    assert (rules.checkpoint_tokens, rules.rollover_tokens, rules.emergency_tokens) == (
        180_000,
        200_000,
        250_000,
    )
    assert (rules.managed, rules.max_age_days, rules.min_idle_seconds) == (True, 30, 0)
    assert (rules.label, rules.project, rules.query) == ('账单 "迁移"', "billing", "limit = 235k\n[gateway]")
    assert (note.recent_messages, note.budget_chars) == (8, 12_000)
    assert note.workflow_dir == str(tmp_path / "ledger/tasks")
    assert (config.file.thresholds.rollover_tokens, config.file.memory.nmem_path) == (220_000, "~/bin/nmem")


def test_a_printed_config_is_utf_8_in_any_locale(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(SCRIPT_CONFIG))
    command = [sys.executable, "-m", "keeper_tui", "init", "--print", "--from", tmp_path / "config.json"]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"}, timeout=120)
    assert "账单" in printed.decode()


def test_what_is_left_out_is_listed_by_name_and_never_by_value(gateway, imported):
    session = {"label": "a\0b", "query": "\ud83d", "thresholds": {"recentMessageCount": 3}, "color": "hush"}
    thresholds = {"rolloverTokens": True, "continuityContextChars": 5, "minIdleSeconds": "1,200"}
    sessions = {BILLING: session, BILLING.upper(): {}, SEARCH: "hush"}
    shown = imported({"stateRoot": "hush", "unset": None, "thresholds": thresholds, "sessions": sessions})
    listed = shown.partition("Not carried over")[2].splitlines()[1:]
    assert [line.strip().partition(": ")[0] for line in listed] == [
        "stateRoot",
        "thresholds.rolloverTokens",
        "thresholds.continuityContextChars",
        *(
            f'sessions."{BILLING}".{name}'
            for name in ("label", "query", "thresholds.recentMessageCount", "color")
        ),
        f'sessions."{BILLING.upper()}"',
        f'sessions."{SEARCH}"',
    ]
    assert "hush" not in shown
    assert load_config().rules_for(BILLING).min_idle_seconds == 1200


def test_a_dot_that_may_group_thousands_is_not_guessed_at(imported):
    shown = imported(b'{"thresholds": {"rolloverTokens": 235.000, "maxPhysicalAgeDays": 1.5}}')
    assert "thresholds.rolloverTokens: it is not a number" in shown
    thresholds = load_config().file.thresholds
    assert (thresholds.rollover_tokens, thresholds.max_age_days) == (None, 1.5)


def test_thresholds_that_the_keeper_would_refuse_are_put_in_order(gateway, imported):
    sessions = {
        BILLING: {"thresholds": {"rolloverTokens": 117_500}},
        SEARCH: {"thresholds": {"rolloverTokens": 470_000}},
    }
    assert imported(SCRIPT_CONFIG | {"sessions": sessions}).count("wrong side") == 2
    assert load_config().rules_for(BILLING).checkpoint_tokens == 95_000
    assert load_config().rules_for(SEARCH).emergency_tokens == 510_000


@pytest.mark.parametrize(
    "content", [{"enabled": False, "sessions": {BILLING: {}}}, {"sessions": {BILLING: {"enabled": "no"}}}]
)
def test_what_was_switched_off_does_not_become_managed(gateway, imported, content):
    assert "managed = false" in imported(content)
    assert not load_config().rules_for(BILLING).managed


def test_an_import_needs_no_gateway_and_reads_a_windows_file(imported):
    saved = json.dumps(SCRIPT_CONFIG, indent=2).replace("\n", "\r\n").encode("utf-8-sig")
    assert "were not checked" in imported(saved)
    assert load_config().rules_for(BILLING).rollover_tokens == 200_000


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b'{\n"sessions": {,}}', "line 2"),
        (b"[]", "neither"),
        (b'{"gateway": {}}', "neither"),
        (b"[" * 200_000, "nests too deeply"),
        ("{}".encode("utf-16"), "not UTF-8"),
    ],
    ids=["broken", "a list", "another file", "deep", "UTF-16"],
)
def test_a_file_that_is_not_the_scripts_is_refused(imported, content, expected):
    assert expected in imported(content, status=2)
    assert not default_config_path().exists()


@pytest.mark.parametrize(("arguments", "typed"), [([], "\n"), (["--yes"], None)])
def test_the_advice_manages_what_is_large_with_economy_where_it_pays(gateway, init, arguments, typed):
    shown = init(*arguments, typed=typed)

    assert re.search(r"The last 7 days cost \$\d+\.\d\d\. The changes below would have saved \$\d+", shown)
    sessions = load_config().file.sessions
    assert (sessions[BILLING].economy, sessions[FAMILY].economy) == (True, None)
    assert not [key for key in sessions if "cron" in key or "scratch" in key]
    assert gateway.requests["config.patch"] == 0


def test_run_again_it_keeps_what_the_user_wrote(gateway, init):
    written = f'# Mine.\n[sessions."{BILLING}"]\nmanaged = false\n[sessions."{SEARCH}"]\nlabel = "Search"\n'
    write_file(default_config_path(), written.encode())

    assert "With --yes, it would manage" in init()
    assert not load_config().choices
    init("--yes")

    config = load_config()
    assert default_config_path().read_text() == written
    assert (config.rules_for(BILLING).managed, config.rules_for(SEARCH).economy) == (False, True)


@pytest.mark.parametrize("has_manager", [True, False])
def test_enter_finishes_the_set_up_and_a_step_that_fails_leaves_the_others(
    init, monkeypatch, tmp_path, has_manager
):
    monkeypatch.setattr("keeper_core.setup.service.manager.Manager.is_available", lambda _: has_manager)
    with open_demo(live=False) as demo:
        monkeypatch.setenv("OPENCLAW_GATEWAY_PORT", str(demo.gateway.port))
        monkeypatch.setenv("OPENCLAW_GATEWAY_TOKEN", demo.gateway.token)
        monkeypatch.setenv("PATH", str(tmp_path))
        demo.gateway.apply(lambda world: world.config.update(session={"reset": {"mode": "daily"}}))

        shown = init(typed="\n" + "\n" * has_manager + "n\n\n\n")

        config = demo.gateway.apply(lambda world: world.config)
    assert ("That failed." in shown, "service install" in shown) == (has_manager, False)
    assert re.search(r"Keeper    not running[^:]*:\s+keeper-tui\s+--watch", shown)
    assert (config["session"], list(config["mcp"]["servers"])) == ({"reset": {"mode": "none"}}, ["keeper"])


@pytest.fixture
def tokens(monkeypatch):
    """What is typed where it is not shown."""
    typed = []
    monkeypatch.setattr("getpass.getpass", lambda prompt: typed.pop(0))
    monkeypatch.setattr(init_gateway, "_USUAL_ADDRESS", f"ws://127.0.0.1:{free_port()}")
    monkeypatch.delenv("OPENCLAW_GATEWAY_PORT")
    return typed


def test_it_asks_for_a_gateway_that_it_cannot_find_until_it_gets_in(
    demo, init, tokens, monkeypatch, tmp_path
):
    monkeypatch.setenv("PATH", str(tmp_path))
    tokens += ["wrong", f' "{demo.gateway.token}" ']
    addresses = f"no such thing\n127.0.0.1:{free_port()}\nhttp://127.0.0.1:{demo.gateway.port}/\n"

    shown = init(typed=addresses + "-\nn\nn\nn\n")

    for words in ("must look like", "nothing listens there", "rejected the token", "Found OpenClaw"):
        assert words in shown
    config = load_config()
    stored = config.locate(config.file.gateway.token_file)
    assert (config.file.gateway.url, stored.read_text().strip()) == (demo.gateway.url, demo.gateway.token)
    assert stored.stat().st_mode & 0o777 == 0o600
    assert demo.gateway.token not in shown + config.path.read_text()


def test_a_token_is_not_sent_unencrypted_unasked_and_giving_up_writes_nothing(init, tokens, monkeypatch):
    monkeypatch.setenv("OPENCLAW_GATEWAY_TOKEN", "hush")
    shown = init(typed="ws://gateway.invalid\n\n\n", status=3)
    assert ("unencrypted" in shown, "nothing was written" in shown) == (True, True)
    assert not default_config_path().parent.exists()


@pytest.mark.parametrize(
    ("typed", "url"),
    [
        ("localhost:1", "ws://localhost:1"),
        ("a.example", "wss://a.example"),
        ("HTTPS://a.example/", "wss://a.example"),
        ("http://localhost:1/chat/main?x=1", "ws://localhost:1"),
        ("https://chat/claw/#token=hush", "wss://chat/claw"),
    ],
)
def test_an_address_is_read_as_people_know_it(typed, url):
    assert address_from(typed) == url
