import pytest

from keeper_core.base.errors import ConfigError
from keeper_core.bill.breakdown import month_projected
from keeper_core.bill.budget import alerts, misses_most, standings
from keeper_core.bill.ledger import Account
from keeper_core.bill.recent import Budgeted, RecentSpend, days_before, midnight
from keeper_core.config import Rules, load_config
from keeper_core.config.schema import BudgetTable
from keeper_core.gateway.sessions import Session
from keeper_core.prices.charges import Bill, Spend
from keeper_core.state.names import Names
from tests.lab.bills import Talk

HOUR = 500_000


def spender(key, by_hour):
    return RecentSpend(Account(key, Spend(), "USD", None, name=key), budgeted=Budgeted(by_hour=by_hour))


def test_an_hour_that_costs_several_times_the_usual_names_its_cause():
    usual = spender("agent:main:main", {HOUR - age: 1.0 for age in range(30)})

    def told(cost):
        return [
            alert.text for alert in alerts(BudgetTable(), [usual, spender("loop", {HOUR: cost})], HOUR * 3600)
        ]

    assert told(2) == []
    assert told(9) == ["One hour cost $10.00, and a busy one usually costs $1.00. loop spent the most."]


def test_a_jobs_name_in_an_alert_is_plain_masked_text_that_calls_nobody():
    fake = "sk-" + "ant-api03-" + "a1B2" * 8
    job, names = Session("agent:main:cron:1", label=f"Cron: \x1b[31m@everyone [a](b) `c` {fake}"), Names()
    names.learn(job, Rules())
    account = Account(job.key, Spend(), "USD", None, name=names.of(job.key))
    usual = spender("agent:main:main", {HOUR - age: 1.0 for age in range(30)})
    (alert,) = alerts(
        BudgetTable(), [usual, RecentSpend(account, budgeted=Budgeted(by_hour={HOUR: 9}))], HOUR * 3600
    )
    assert [sign for sign in ("\x1b", "@everyone", "[a](b)", "`", "a1B2") if sign in alert.text] == []
    assert "everyone" in alert.text


@pytest.mark.parametrize(("today", "days"), [("2027-04-01", 30), ("2027-04-02", 1), ("2027-04-20", 19)])
def test_a_steady_month_is_projected_as_it_will_end_whatever_the_hour(today, days):
    by_day = {days_before(today, age): 10 for age in range(1, days + 1)} | {today: 10 / 3}
    bill = Bill("USD", by_day=by_day, first_at=midnight(min(by_day)))
    assert month_projected(bill, midnight(today) + 8 * 3_600) == pytest.approx(
        300, abs=2
    )  # clocks may change


@pytest.mark.parametrize(
    ("unit", "figures"),
    [("credits", "2.05 credits of 4.00 credits (51%)"), ("tokens", "26k tokens of 4 tokens (637500%)")],
)
def test_a_budget_counts_in_its_own_unit_and_says_when_that_is_nothing(unit, figures):
    history = Talk("lab/credits").turn(20_000).history()

    def recent(unit):
        return [
            RecentSpend(Account("k", history.spend, "credits", None), budgeted=Budgeted.of(history, 0, unit))
        ]

    budget = BudgetTable(daily=4, unit=unit)
    [standing] = standings(budget, recent(unit), history.calls[0].at)
    assert (standing.figures, misses_most(budget, recent(unit))) == (figures, None)
    assert 'Set unit = "credits"' in misses_most(BudgetTable(daily=4), recent("USD"))


def test_a_budget_from_the_chat_in_an_unknown_unit_is_an_error_and_not_one_that_counts_nothing(tmp_path):
    (tmp_path / "config.toml").touch()
    (tmp_path / "overrides.toml").write_text('[budgets."config.toml x"]\nunit = "USD."\ndaily = 5')
    with pytest.raises(ConfigError, match="Write one of: USD, tokens"):
        load_config(tmp_path / "config.toml")
