"""The command line's fixed contract: usage, exit statuses, JSON on failure, and what it imports."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import keeper_core
from keeper_tui.cli.main import SUBCOMMANDS, main


def keeper_tui(*arguments, python_flags=()):
    command = [sys.executable, *python_flags, "-m", "keeper_tui", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, stdin=subprocess.DEVNULL)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--run-once --force", "--force needs"),
        ("--dry-run", "--dry-run needs"),
        ("--run-once --watch", "not allowed with"),
        ("--watch --session x", "takes no --session"),
        ("--run-onc", "unrecognized"),
        ("--run-once archive", "does not go with"),
        ("--demo --config x --run-once", "its own config"),
        ("--run-once --config nowhere.toml", "nowhere.toml"),
        ("undo", "KEY"),
    ],
)
def test_bad_usage_exits_2_and_names_the_cause(arguments, cause, capsys):
    assert main(arguments.split()) == 2
    out, err = capsys.readouterr()
    assert (out, cause in err) == ("", True)


@pytest.mark.parametrize(("extra", "status", "code"), [([], 3, "unreachable"), (["--force"], 2, "usage")])
def test_a_failure_still_prints_one_json_object(extra, status, code, capsys, monkeypatch):
    monkeypatch.setenv("OPENCLAW_GATEWAY_TOKEN", "hush-hush")
    assert main(["--run-once", "--json", *extra]) == status
    out, err = capsys.readouterr()
    printed = json.loads(out)
    assert printed.pop("error")["code"] == code
    assert printed == {"schema": 1, "ok": False, "dry_run": False, "sessions": []}
    assert "hush-hush" not in out + err


@pytest.mark.parametrize("command", [[], *([name] for name in SUBCOMMANDS)], ids=str)
def test_every_command_has_help(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([*command, "--help"])
    assert capsys.readouterr().out.startswith(" ".join(["usage: keeper-tui", *command]))


def test_a_json_run_imports_neither_textual_nor_rich():
    finished = keeper_tui("--demo", "--run-once", "--dry-run", "--json", python_flags=["-X", "importtime"])
    imported = {line.rpartition("|")[2].strip() for line in finished.stderr.splitlines()}
    assert "rollover" in [entry["action"] for entry in json.loads(finished.stdout)["sessions"]]
    assert "keeper_core.watch.one_pass" in imported
    assert not imported & {"textual", "rich", "httpx"}


def test_a_piped_run_prints_a_plain_table_and_leaves_the_home_folder_empty():
    finished = keeper_tui("--demo", "--run-once")
    assert finished.returncode == 0
    assert finished.stdout.split()[:4] == ["Session", "Tokens", "Managed", "Action"]
    assert "was rolled over at 241,000 tokens" in finished.stdout
    assert not re.search(r"hand over|sha256|transcript\.jsonl", finished.stdout + finished.stderr)
    verbose = keeper_tui("--demo", "rollover", "billing-migration", "--yes", "--verbose")
    assert (bool(re.search(r"9/9 hand over +done", verbose.stderr)), "sha256" in verbose.stdout) == (
        True,
        True,
    )
    assert "\x1b" not in finished.stdout + finished.stderr
    assert list(Path.home().iterdir()) == []


@pytest.mark.parametrize(
    ("redirection", "status"), [(">&-", 0), ("1</dev/null", 1)], ids=["closed", "unwritable"]
)
def test_a_stdout_that_takes_nothing_gives_no_traceback(redirection, status):
    command = ["sh", "-c", f'"$0" -m keeper_tui archive list --json {redirection}', sys.executable]
    finished = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (finished.returncode, "Cannot use standard output" in finished.stderr) == (status, bool(status))
    assert "Traceback" not in finished.stderr


def test_the_core_never_imports_a_front_end():
    sources = Path(keeper_core.__file__).parent.rglob("*.py")
    front_end = re.compile(r"^\s*(from|import) (textual|rich|keeper_tui)\b", re.M)
    assert [path for path in sources if front_end.search(path.read_text())] == []


def test_every_public_name_is_documented():
    manual = (Path(__file__).parents[2] / "docs/scripting.md").read_text()
    assert [name for name in keeper_core.__all__ if not re.search(rf"`{name}\b", manual)] == []
    assert all(hasattr(keeper_core, name) for name in keeper_core.__all__)
