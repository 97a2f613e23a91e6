from keeper_core.bill.breakdown import month_projected
from keeper_core.bill.budget import alerts
from keeper_core.bill.ledger import Account
from keeper_core.bill.recent import RecentSpend
from keeper_core.config.schema import BudgetTable
from keeper_core.prices.charges import Bill, Spend

HOUR = 500_000


def spender(key, by_hour):
    return RecentSpend(Account(key, Spend(), "USD", None), by_hour=by_hour)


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
    account = Account("agent:main:cron:1", Spend(), "USD", None, job=f"\x1b[31m@everyone [a](b) `c` {fake}")
    usual = spender("agent:main:main", {HOUR - age: 1.0 for age in range(30)})
    (alert,) = alerts(BudgetTable(), [usual, RecentSpend(account, by_hour={HOUR: 9})], HOUR * 3600)
    assert [sign for sign in ("\x1b", "@everyone", "[a](b)", "`", "a1B2") if sign in alert.text] == []
    assert "everyone" in alert.text


def test_the_month_is_projected_at_the_pace_of_the_last_week():
    days = {"2026-10-31": 50, "2026-11-01": 30, **{f"2026-11-{day:02}": 2 for day in range(4, 11)}}
    assert month_projected(Bill("USD", by_day=days), "2026-11-10") == 30 + 14 + 20 * 2
    assert month_projected(Bill("USD", by_day={"2026-11-10": 3}), "2026-11-10") == 3 + 20 * 3
