"""Where the program starts."""

import gc
import sys


def main() -> int:
    """Run the command line, and return its exit status."""
    # Imports make many objects and no garbage, so the collector skips them: now, later and at the exit.
    gc.disable()
    from keeper_tui.cli import main as command_line

    gc.freeze()
    gc.set_threshold(50_000)  # a year of model calls is as many objects, and none is garbage
    gc.enable()
    return command_line.main()


if __name__ == "__main__":
    sys.exit(main())
