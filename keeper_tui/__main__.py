"""Where the program starts."""

import gc
import sys


def main() -> int:
    """Run the command line, and return its exit status."""
    # Imports make many objects and no garbage, so the collector skips them: now, later and at the exit.
    gc.disable()
    from keeper_tui import cli

    gc.freeze()
    gc.enable()
    return cli.main()


if __name__ == "__main__":
    sys.exit(main())
