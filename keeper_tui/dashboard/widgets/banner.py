"""A few lines that need the user's attention, and that take no room while there are none."""

from textual.notifications import SeverityLevel
from textual.widgets import Static

from keeper_tui.dashboard.widgets.spans import BOLD, content, safe


class Banner(Static):
    DEFAULT_CSS = """
    Banner {
        display: none;
        padding: 0 1;
        border-left: outer $primary;
        background: $primary 15%;
        &.-success { border-left: outer $success; background: $success 15%; }
        &.-warning { border-left: outer $warning; background: $warning 15%; }
        &.-error { border-left: outer $error; background: $error 15%; }
    }
    """
    _said: tuple[str, ...] = ()

    def say(self, headline: str = "", text: str = "", severity: SeverityLevel | str = "information") -> None:
        if (headline, text, severity) != self._said:
            self._said = headline, text, severity
            self.update(content((safe(headline), BOLD), " ", safe(text)))
            self.set_classes(f"-{severity}")
            self.display = bool(headline)
