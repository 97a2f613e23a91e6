"""Where the program starts."""

import atexit
import gc
import os
import sys
from typing import NoReturn


def main() -> int:
    # Imports make many objects and no garbage, so the collector skips them: now, later and at the exit.
    gc.disable()
    from keeper_tui import cli

    gc.freeze()
    gc.enable()
    return cli.main()


def program() -> NoReturn:
    """All is written and closed by now, so Python need not take its modules apart, a twentieth of a short run."""
    statuses: list[int] = []
    atexit.register(lambda: statuses and os._exit(statuses[0]))  # the first to register is the last to run
    statuses.append(main())
    sys.exit(statuses[0])


if __name__ == "__main__":
    program()
