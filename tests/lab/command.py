"""Running `keeper-tui` to its end: in the test's own process, or as a child, which costs ten times as much."""

import asyncio
import io
import json
import logging
import os
import pty
import sys
import threading
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from subprocess import DEVNULL, PIPE
from unittest import mock

from keeper_tui.cli import main as command_line

PATIENCE = 300
_running = threading.Lock()


@dataclass
class Finished:
    status: int
    stdout: str
    stderr: str

    def __post_init__(self):
        assert "Traceback" not in self.stderr, self.stderr

    @property
    def json(self):
        return json.loads(self.stdout)


async def start_child(arguments, env):
    command = [sys.executable, "-m", "keeper_tui", *arguments]
    return await asyncio.create_subprocess_exec(*command, env=env, stdin=DEVNULL, stdout=PIPE, stderr=PIPE)


async def run_child(arguments, env):
    process = await start_child(arguments, env)
    stdout, stderr = await asyncio.wait_for(process.communicate(), PATIENCE)
    return Finished(process.returncode, stdout.decode(), stderr.decode())


async def run_here(arguments, env, stdin):
    """Run it on a thread, as the test's event loop must go on serving its relay."""
    stdout, stderr, status = io.StringIO(), io.StringIO(), Future()

    def main():
        try:
            status.set_result(command_line.main([os.fspath(word) for word in arguments]))
        except SystemExit as leaving:  # as --help does
            status.set_result(leaving.code)
        except BaseException as error:
            status.set_exception(error)

    with _process_lent(env, stdin=stdin, stdout=stdout, stderr=stderr):
        threading.Thread(target=main, daemon=True).start()
        code = await asyncio.wait_for(asyncio.wrap_future(status), PATIENCE)
    return Finished(code, stdout.getvalue(), stderr.getvalue())


@contextmanager
def _process_lent(env, **streams):
    """Give the command what a child has to itself."""
    assert _running.acquire(blocking=False), "Commands that overlap need processes: use `run_as_child`."
    with ExitStack() as lent:
        lent.callback(_running.release)
        lent.enter_context(mock.patch.dict(os.environ, env, clear=True))
        lent.enter_context(mock.patch.multiple(sys, **streams))
        # Without pytest's handlers, a task that dies unseen leaves its traceback on stderr.
        lent.enter_context(mock.patch.object(logging.root, "handlers", []))
        # Only the main thread may handle signals.
        lent.enter_context(mock.patch.object(asyncio.SelectorEventLoop, "add_signal_handler"))
        yield


@contextmanager
def terminal_with(typing):
    """A terminal at which these bytes have been typed."""
    keyboard, terminal = pty.openpty()
    with os.fdopen(keyboard, "wb", buffering=0) as keys, os.fdopen(terminal) as stdin:
        keys.write(typing)
        yield stdin


def pipe_with(content):
    return io.TextIOWrapper(io.BytesIO(content))
