"""One name for a session: how it is chosen, and that it leads back to that session alone."""

from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keeper_core import Outcome, Result
from keeper_core.bill.budget import alerts
from keeper_core.bill.ledger import Account
from keeper_core.bill.recent import Budgeted, RecentSpend
from keeper_core.config import Config, normal_key
from keeper_core.config.schema import BudgetTable
from keeper_core.gateway.sessions import Session
from keeper_core.notify.webhook import about_alert, about_session
from keeper_core.prices.charges import Spend, day_of
from keeper_core.sessions.names import named
from keeper_core.state.names import Names

CONFIG = Config(Path("config.toml"))


def names_for(*sessions, default_agent="main"):
    names = Names(default_agent)
    names.learn_all(sessions, CONFIG)
    return names


@pytest.mark.parametrize(
    ("session", "name"),
    [
        (Session("agent:main:main", display_name="Owner id:5550101"), "main"),
        (Session("agent:main:telegram:direct:7", display_name="Ada id:7"), "Ada"),
        (Session("agent:ops:family", display_name="family"), "ops:family"),
        (Session("agent:ops:main", label="main"), "ops:main"),
        (Session("agent:ops:main", label="main 3fa9"), "ops:main"),
        (Session("agent:main:main", label="Home"), "Home"),
        (Session("agent:main:other", label="Main"), "Main (other)"),
        (Session("agent:ops:telegram:group:-100", display_name="Family"), "Family"),
        (Session("agent:main:cron:7", label="Cron: backup"), "Job: backup"),
        (Session("agent:ops:main:heartbeat", display_name="Owner id:1"), "Heartbeats of ops"),
        (Session("global:ops", display_name="Owner id:1"), "global:ops"),
        (Session("agent:main:x", label="agent:main:main"), "x"),
        (Session("agent:main:x", label="--yes\n\x1b[2J"), "yes \\x1b[2J"),
    ],
)
def test_the_name_of_a_session(session, name):
    assert names_for(session).of(session.key) == name


def test_a_name_holds_no_secret():
    fake = "sk-" + "a1B2" * 10
    assert fake not in names_for(Session("agent:main:x", label=f"key {fake}")).of("agent:main:x")


def test_equal_labels_get_the_agent_and_then_the_end_of_the_key():
    keys = ["agent:main:a", "agent:ops:a", "agent:web:a", "agent:web:b"]
    names = names_for(*(Session(key, display_name="Family") for key in keys))
    assert list(map(names.of, keys)) == ["Family", "Family (ops)", "Family (a)", "Family (b)"]


def test_main_is_the_default_agents_and_never_anothers():
    sessions = [Session("agent:main:main", label="main"), Session("agent:work:main", label="Home")]
    names = names_for(*sessions, default_agent="work")
    assert [(match.key, match.name) for match in named("main", sessions, CONFIG, names)] == [
        ("agent:work:main", "Home")
    ]
    assert names.of("agent:main:main") == "main:main"
    assert named("main", sessions[:1], CONFIG, names) == []


WORDS = st.sampled_from(
    ["", "main", "Main", "a", "ops:a", "A  b", "a b (ops)", "-a", "*", "global", "é" * 70]
)
KEYS = st.builds(
    "agent:{}:{}".format, st.sampled_from(["main", "ops"]), st.sampled_from(["main", "a", "b:a"])
)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.builds(Session, KEYS, label=WORDS, display_name=WORDS), unique_by=lambda each: each.key))
def test_every_name_as_it_is_shown_leads_to_its_own_session(sessions):
    names = names_for(*sessions)
    for session in sessions:
        typed = normal_key(names.of(session.key))
        assert [match.key for match in named(typed, sessions, CONFIG, names)] == [session.key]


def test_the_webhook_gets_no_name_that_may_quote_the_conversation():
    chat = Session("agent:main:dashboard:7", display_name="Divorce papers")
    keeper = SimpleNamespace(config=CONFIG, names=names_for(chat), clock=lambda: 0)
    spender = RecentSpend(
        Account(chat.key, Spend(), "USD", None, name="Divorce papers"),
        budgeted=Budgeted(by_day={day_of(0): 9}),
    )
    (alert,) = alerts(BudgetTable(daily=5), [spender], 0)

    assert alert.for_owner.endswith("Divorce papers spent the most.")
    assert about_alert(keeper, alert)["content"].endswith("dashboard:7 spent the most.")
    assert "Divorce" not in str(
        about_session(keeper, Result(None, Outcome(chat.key, "rollover", "")), "rollover")
    )


def test_a_title_cannot_take_over_what_led_to_another_session():
    sessions = [Session("agent:ops:billing"), Session("agent:main:telegram:group:-1", display_name="Billing")]
    assert len(named("billing", sessions, CONFIG, names_for(*sessions))) == 2
