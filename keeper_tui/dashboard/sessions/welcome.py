"""What stands in the table's place while there are no sessions to list, and says what to do."""

from textual.content import Content
from textual.widgets import Static

from keeper_core.base.errors import AccessError
from keeper_core.watch.monitor import Monitor
from keeper_tui.dashboard.widgets.spans import ALARM, BOLD, CALM, MUTED, content, safe_line

_KEY = f"bold {CALM}"
_DEMO = content(("d", _KEY), "  look around with made-up sessions ", ("(keeper-tui --demo)", MUTED))
_RETRY = content(("r", _KEY), "  try again now ", ("(keeper-tui doctor checks the whole set-up)", MUTED))


class Welcome(Static, can_focus=True):
    def describe(self, monitor: Monitor) -> None:
        if monitor.error:
            refused = isinstance(monitor.error, AccessError)
            headline = (
                "The Gateway does not let the keeper in" if refused else "No Gateway",
                f"bold {ALARM}",
            )
            text, offers = safe_line(str(monitor.error)), [_RETRY, _DEMO]
        elif monitor.link == "live":
            headline = ("No sessions yet", BOLD)
            text, offers = "Say something to one of your agents, and its session appears here.", [_DEMO]
        else:
            headline, offers = ("Connecting…", BOLD), []
            text = "The Gateway is slow to list its sessions." if monitor.link == "slow" else ""
        self.update(Content("\n").join([content(headline), content(), content(text), content(), *offers]))
