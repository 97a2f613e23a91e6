"""What nobody expected: a task that dies, the one line that says so, and the log."""

import json
import logging
import stat
import sys
import tempfile
from concurrent.futures import wait
from functools import partialmethod

import pytest

from keeper_core.demo import DemoGateway, open_demo
from keeper_tui.cli import log
from keeper_tui.cli.main import main
from keeper_tui.dashboard.app import KeeperApp

PRIVATE = "what the user said"


def fail(*_, **__):
    raise ZeroDivisionError(PRIVATE)


async def fail_later(*_, **__):
    fail()


@pytest.fixture
def config(monkeypatch):
    with open_demo(live=False) as demo:
        monkeypatch.setenv("OPENCLAW_GATEWAY_TOKEN", demo.gateway.token)
        yield demo.config


def assert_reported(capsys, folder):
    """Gives what went to stdout."""
    out, err = capsys.readouterr()
    path = folder / log.LOG_FILE
    assert (
        err
        == f"keeper-tui: An unexpected ZeroDivisionError ended the keeper. Please report it, with the log: {path}\n"
    )
    assert "in fail\n" in path.read_text()
    assert PRIVATE not in path.read_text() + out
    return out


@pytest.mark.parametrize(
    ("mode", "dying", "fault"),
    [
        ("--watch", "watch.monitor.Monitor._keep_time", fail_later),
        ("--watch", "watch.monitor.Monitor._look", fail_later),
        ("--watch", "watch.monitor.Monitor._on_event", fail),
        ("--watch", "watch.external_changes.catch_up", fail_later),
        ("--watch", "watch.watcher.follow_policy", fail_later),
        ("--watch", "watch.watcher.tell_results", fail_later),
        ("--run-once", "actions.rollovers.follow_policy", fail_later),
    ],
)
def test_a_task_that_dies_ends_the_program_with_one_line_and_json(
    config, mode, dying, fault, monkeypatch, capsys
):
    monkeypatch.setattr(f"keeper_core.{dying}", fault)
    assert main([mode, "--json", "--config", str(config.path)]) == 1
    last = json.loads(assert_reported(capsys, config.state_dir).splitlines()[-1])
    assert (last["ok"], last["error"]["code"]) == (False, "internal")


@pytest.mark.parametrize("dying", ["watch.monitor.Monitor._look", "watch.external_changes.catch_up"])
def test_a_task_that_dies_ends_the_dashboard(config, dying, monkeypatch, capsys):
    monkeypatch.setattr(f"keeper_core.{dying}", fail_later)
    monkeypatch.setattr(KeeperApp, "run_async", partialmethod(KeeperApp.run_async, headless=True))
    monkeypatch.setattr("keeper_tui.cli.commands.dashboard.calm_for_frames", lambda: None)
    for stream in (sys.stdin, sys.stdout):
        monkeypatch.setattr(stream, "isatty", lambda: True)
    assert main(["--config", str(config.path)]) == 1
    assert assert_reported(capsys, config.state_dir) == ""


def test_one_of_the_demos_people_who_dies_ends_the_demo(monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr("keeper_core.demo.playback.Playback._carry_on", fail_later)
    assert main(["--demo", "--watch"]) == 1
    (kept,) = tmp_path.iterdir()
    assert_reported(capsys, kept)


def test_a_demo_whose_people_fail_before_it_has_opened_is_a_crash_and_no_interruption(monkeypatch):
    def submit_and_wait(gateway, work):
        wait([future := submit(gateway, work)])
        return future

    submit = DemoGateway.submit
    monkeypatch.setattr(DemoGateway, "submit", submit_and_wait)
    monkeypatch.setattr("keeper_core.demo.playback.Playback.play", fail_later)
    with pytest.raises(ZeroDivisionError), open_demo():
        pass


def test_the_log_is_private_and_capped(tmp_path):
    log.log_to(tmp_path, logging.INFO)
    for _ in range(50):
        logging.getLogger("keeper_core.any").info("\x1b" + "x" * 100_000)
    logging.getLogger("websockets.client").error(PRIVATE)
    log.stop_logging()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["keeper.log", "keeper.log.1"]
    for path in tmp_path.iterdir():
        assert (stat.S_IMODE(path.stat().st_mode), path.stat().st_size <= 2**20) == (0o600, True)
        assert not any(text in path.read_text() for text in ("\x1b", PRIVATE))
