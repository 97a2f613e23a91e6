"""Input that could hang the keeper or exhaust its memory. It is so large that quadratic work would time out."""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from keeper_core import ConfigError, load_config
from keeper_core.base import files
from keeper_core.gateway.installation import Installation
from keeper_core.note.quotes import harmless, shortened
from keeper_core.transcript.messages import Message
from keeper_core.transcript.speech import is_clearing, speaker_of, words_of
from keeper_tui.cli.main import main
from tests.lab.notes import Desk, answered, asked

LONG = 400_000


@pytest.fixture
def config(tmp_path):
    return tmp_path / "config.toml"


def in_bash(arguments):
    """With half a gigabyte, so that a regression costs a test and not the machine."""
    command = ["bash", "-c", f'ulimit -v 500000; "$0" -m keeper_tui {arguments}', sys.executable]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def test_a_dotted_key_of_80_kb_is_refused(config):
    config.write_text("a." * 40_000 + "a = 1")
    finished = in_bash(f"archive list --config {config}")
    assert (finished.returncode, "nests too deeply" in finished.stderr) == (2, True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[" + '"a" . ' * 2000 + "a]", "nests too deeply"),
        ('x = {a = """a"""", ' + "b." * 2000 + 'b = "", b = 1}', "nests too deeply"),
        ("".join(f"[t{number}.a.b]\n" for number in range(40_000)), "over 100,000 tables"),
        ("x = " + '\\"' * LONG, "not valid TOML"),
        ("x = " + '\\"""\n' * LONG, "not valid TOML"),
        ("x" * LONG + " = 1", "not a known key"),
        ('state_dir = "a\\u0000b"', "must be text"),
        (f'[sessions."{"[" * LONG}"]', "500 characters"),
        ("".join(f'[sessions."{number}*"]\n' for number in range(251)), "250 globs"),
    ],
    ids=lambda value: value[:20],
)
def test_an_outlandish_config_is_refused_in_few_words(config, text, cause):
    config.write_text(text)
    with pytest.raises(ConfigError, match=cause) as refusal:
        load_config(config)
    assert len(str(refusal.value)) < 800


def test_dots_in_text_many_sessions_and_a_glob_of_many_stars_are_read(config):
    listed = "".join(f'[sessions."s{number}"]\n' for number in range(3000))
    config.write_text(f"{listed}[sessions.'{'*a' * 200}*b']  # {'.' * 99}\npinned = '''{'.' * 99}''''")
    rules_for = load_config(config).rules_for
    assert not rules_for("a" * 5000).managed
    assert rules_for("a" * 5000 + "b").pinned == "." * 99 + "'"


@pytest.mark.parametrize("path", ["/dev/null", "<(sleep 1; echo '[sessions.x]')"])
def test_a_config_may_come_from_a_device_or_a_command(path):
    finished = in_bash(f"archive list --json --config {path}")
    assert (finished.returncode, json.loads(finished.stdout)["archives"]) == (0, [])


def test_a_pipe_is_read_whole_and_an_endless_file_is_not():
    reading, writing = os.pipe()
    os.write(writing, b"\xef\xbb\xbfone\r\ntwo\r")
    os.close(writing)
    assert files.read_typed_file(Path(f"/dev/fd/{reading}")) == "one\ntwo\n"
    os.close(reading)
    with pytest.raises(ConfigError, match="larger than 4 MiB"):
        files.read_typed_file(Path("/dev/zero"))


@pytest.mark.parametrize(
    ("name", "gateway"),
    [
        ("config.toml", ""),
        ("overrides.toml", ""),
        ("token", 'token_file = "token"'),
        ("ca.pem", 'ca_file = "ca.pem"\nurl = "wss://127.0.0.1:{port}"'),
        (".openclaw/openclaw.json", ""),
        (".openclaw/.env", ""),
        (".openclaw/included.json", ""),
        ("imported.json", ""),
    ],
)
def test_a_fifo_that_nobody_writes_is_refused_by_name(name, gateway, monkeypatch, capsys):
    monkeypatch.setattr(files, "PIPE_SECONDS", 0)
    monkeypatch.chdir(Path.home())
    Path(".openclaw").mkdir()
    Path(".openclaw/openclaw.json").write_text('{$include: "included.json"}')
    Path(".openclaw/included.json").write_text("{}")
    Path("config.toml").write_text("[gateway]\n" + gateway.format(port=os.environ["OPENCLAW_GATEWAY_PORT"]))
    Path(name).unlink(missing_ok=True)
    os.mkfifo(name)
    command = ["init", "--print", "--from", name] if name == "imported.json" else ["--run-once"]
    assert main([*command, "--config", "config.toml"]) == 2
    assert name in capsys.readouterr().err


def installation(folder, **texts):
    for name, text in texts.items():
        (folder / {"main": "openclaw.json", "env": ".env"}.get(name, name)).write_text(text)
    return Installation.find({"HOME": str(folder), "OPENCLAW_STATE_DIR": str(folder)})


def including(*names):
    return json.dumps({"$include": names})


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        ({f"f{n}": including(*[f"f{n + 1}"] * 30) for n in range(8)} | {"f8": "{}"}, "200 files"),
        ({"f0": including(*["f1"] * 9), "f1": "{}" + " " * 2**20}, "8 MiB"),
        ({"f0": including("a\0b")}, "No file can be named"),
    ],
    ids=["fan-out", "size", "NUL"],
)
def test_includes_without_bounds_are_refused(tmp_path, texts, cause):
    with pytest.raises(ConfigError, match=cause):
        installation(tmp_path, main=including("f0"), **texts).setting("gateway", "port")


def test_a_dotenv_of_long_gaps_is_read_and_no_secret_multiplies_it(tmp_path):
    gap = " " * LONG
    main = json.dumps({"gateway": {"auth": {"token": "${A}" * 100}}})
    found = installation(tmp_path, main=main, env=f"A=a{gap}b # why\nB='b #'{gap}\nC=\"{gap}c")
    assert [found.env[name] for name in "ABC"] == [f"a{gap}b", "b #", f'"{gap}c']
    with pytest.raises(ConfigError, match="cannot read"):
        found.secret("auth", "token")


@pytest.mark.parametrize(
    "unit",
    [
        *(" ", "@a", "`...", "a/", "```a\n", "[[reply_to:", "(untrusted, ", "Sender x\n```json\n{"),
        *("<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>\n", "eyJaaaaaaaa-", "token=", "://a:", "sk-", "\U0001f1e6"),
        "-----BEGIN PRIVATE KEY-----",
    ],
    ids=ascii,
)
def test_a_message_that_invites_backtracking_is_quoted(unit, tmp_path):
    message = Message({"role": "user", "content": "start " + unit * (LONG // 2 // len(unit)) + " end"})
    note = asyncio.run(
        Desk(tmp_path).text([asked("see notes.md " + message.text), answered(message.text), message])
    )
    quote = shortened(harmless(words_of(message)), 500)
    assert (quote[:5], quote[-3:], len(quote) <= 500) == ("start", "end", True)
    assert (speaker_of(message), is_clearing(message)) == ("user", False)
    assert "- notes.md (named)" in note
