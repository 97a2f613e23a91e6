import pytest

from tests.ui.test_cost_panel import Dashboard


@pytest.mark.parametrize(
    ("size", "theme", "keys"),
    [
        pytest.param((80, 24), "textual-dark", [], id="reference"),
        pytest.param((80, 24), "textual-dark", ["home"], id="costs-more"),
        pytest.param((140, 45), "textual-light", ["s"], id="session"),
    ],
)
def test_cost_tab(snap_compare, size, theme, keys):
    assert snap_compare(Dashboard(theme=theme), terminal_size=size, press=keys)
