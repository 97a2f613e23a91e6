import sys

from keeper_tui.cli import main

sys.exit(main())
