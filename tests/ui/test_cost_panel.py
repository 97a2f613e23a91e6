import pytest
from textual.app import App
from textual.widgets import Footer, Static

from keeper_core.advice.parameters import PARAMETERS, PRICES
from keeper_core.advice.scenario import Scenario
from keeper_core.advice.thresholds import Recommendation
from keeper_tui.dashboard.cost.panel import CostPanel
from tests.lab.bills import BOOK, Talk

HISTORY = Talk("lab/tiered").grow(40).history()


class Dashboard(App):
    """Leaves the panel the room, and takes the keys, that the real one does."""

    BINDINGS = (("q", "reserved", "Quit"), ("1,2,3,r,question_mark", "reserved"))

    def __init__(self, *, read_only=False, session=True, theme="textual-dark"):
        super().__init__()
        self.panel, self.theme = CostPanel(read_only=read_only), theme
        self.applied, self.reserved_presses = [], 0
        self.panel.set_prices(BOOK)
        if session:
            self.panel.set_session("agent:main:x", "[red]账单[/] migration", "lab/tiered", HISTORY, 172_795)

    def compose(self):
        yield Static("keeper-tui\nSessions  Cost  Archive")
        yield self.panel
        yield Footer(show_command_palette=False)

    def on_mount(self):
        self.panel.focus()

    def action_reserved(self):
        self.reserved_presses += 1

    def on_cost_panel_apply_threshold(self, message):
        self.applied.append((message.key, message.rollover_tokens))


def screen_text(app):
    return "\n".join(strip.text for strip in app.screen._compositor.render_strips())


@pytest.fixture
async def pilot():
    async with Dashboard().run_test(size=(80, 24)) as pilot:
        await press(pilot, "s")  # from the session to the reference
        yield pilot


async def press(pilot, *keys):
    await pilot.press(*keys)
    await pilot.pause()
    return screen_text(pilot.app)


def value(pilot, name="rollover_total_tokens"):
    return pilot.app.panel.estimate.scenario.values[name]


async def test_everything_shows_at_80x24(pilot):
    text = screen_text(pilot.app)
    labels = [parameter.label for parameter in PARAMETERS.values()]
    for expected in (
        *labels,
        "264.65",
        "169.50",
        "-36.4%",
        "122,000",
        "178,000",
        "Cost by threshold",
        "An estimate",
    ):
        assert expected in text


async def test_keys_move_a_slider_and_the_figures_follow(pilot):
    assert "169.50" not in await press(pilot, "left", "h")
    assert value(pilot) == 225_000
    await press(pilot, "shift+right")
    assert value(pilot) == 275_000
    assert "This never rolls over" in await press(pilot, "end", "right")
    assert "Rolling over costs more" in await press(pilot, "home")


async def test_every_slider_survives_both_of_its_ends(pilot):
    for end in ("end", "home"):
        await press(pilot, *[end, "j"] * len(PARAMETERS))
        assert pilot.app.panel.estimate.scenario.price_changes.keys() == {each.name for each in PRICES}
    assert (value(pilot, "turns"), value(pilot, "input_rate")) == (1, 0)


async def test_a_typed_value_is_exact_and_its_digits_switch_no_tab(pilot):
    assert "123,321" in await press(pilot, "enter", *"123,321", "enter")
    assert (value(pilot), pilot.app.reserved_presses) == (123_321, 0)
    await press(pilot, "right", "1")
    assert (value(pilot), pilot.app.reserved_presses) == (125_000, 1)


async def test_a_bad_value_is_explained_and_escape_keeps_the_old_one(pilot):
    assert "'[b]' is not a number" in await press(pilot, "enter", *"[b]", "enter")
    assert "is not a whole number from 1 to" in await press(pilot, *"-4", "enter")
    assert "235,000" in await press(pilot, "escape")
    await press(pilot, "right")
    assert value(pilot) == 240_000


async def test_the_mouse_clicks_drags_and_opens_a_value(pilot):
    track = pilot.app.query_one("#turns Track")
    await pilot.click(track, offset=(track.size.width - 1, 0))
    await pilot.pause()
    assert value(pilot, "turns") == 1_000
    await pilot.mouse_down(track, offset=(5, 0))
    await pilot.hover(track, offset=(0, 0))
    await pilot.mouse_up(track)
    await press(pilot, "right")
    assert value(pilot, "turns") == 2
    await pilot.click("#input_rate .value")
    await press(pilot, *"0.33", "enter")
    assert value(pilot, "input_rate") == 0.33


async def test_the_best_threshold_is_applied_to_the_session_but_never_the_references(pilot):
    assert "Not applied: this is the reference's" in await press(pilot, "b", "t")
    await press(pilot, "s", "b", "t")
    assert pilot.app.applied == [("agent:main:x", Recommendation.of(HISTORY).best.rollover_total_tokens)]


@pytest.mark.parametrize(
    ("options", "keys", "said"),
    [
        ({"read_only": True}, ["t"], "Roll over at:"),
        ({"session": False}, ["t"], "Select a session first"),
        ({}, ["home", "t"], "Not applied"),
    ],
)
async def test_a_threshold_is_not_applied(options, keys, said):
    async with Dashboard(**options).run_test(size=(80, 24)) as pilot:
        assert said in await press(pilot, *keys)
        assert pilot.app.applied == []


async def test_the_sliders_drive_a_replay_of_the_session_whose_title_shows_as_typed(pilot):
    def costs():
        comparison = pilot.app.panel.estimate.comparison
        return comparison.without_keeper.totals.cost, comparison.with_keeper.totals.cost

    text = await press(pilot, "s")
    real, rolled = costs()
    assert real == pytest.approx(HISTORY.spend.main.cost)
    assert "Growth a turn" not in text
    await press(pilot, "j", "right")  # a larger restart
    assert costs()[0] == real
    assert costs()[1] > rolled
    await press(pilot, "j", "j", "j", "right")  # dearer cached input
    assert costs()[0] > real
    assert "[red]账单[/] migration" in text
    assert "lab/tiered: the keeper's config" in text


async def test_sliders_follow_the_selection_but_not_news_of_the_same_session(pilot):
    await press(pilot, "s", "enter", *"99k", "enter")
    pilot.app.panel.set_session("agent:main:x", "x", "lab/tiered", HISTORY.newest(5), 172_795)
    await pilot.pause()
    assert value(pilot) == 99_000
    pilot.app.panel.set_session("agent:main:y", "y", "ollama/llama3", None, 110_000)
    text = await press(pilot)
    assert value(pilot) == 110_000
    assert "ollama/llama3: no price known" in text
    assert "a projection" in text


async def test_a_model_keeps_the_workload_and_the_reference_restores_all(pilot):
    text = await press(pilot, "right", "p", *"openai gpt-5.4", "enter")
    assert "openai/gpt-5.4: the bundled genai-prices table" in text
    assert value(pilot) == 240_000
    assert "No price is known" in await press(pilot, "p", *"zzz", "enter")
    await press(pilot, "escape", "p", "down", "up", "enter")
    assert pilot.app.panel.scenario == Scenario()


async def test_the_other_chart_and_a_tiny_terminal(pilot):
    assert "272k┤╌" in await press(pilot, "v")
    assert "Cost so far" in await press(pilot, "v")
    await pilot.resize_terminal(40, 10)
    assert "Tier output" in await press(pilot, *["k"] * 5)
