import pytest

from keeper_core.advice.payback import payback
from keeper_core.prices.rates import Pricing, Rates, Tier

FLAT = Pricing(Rates(5, 0.5, 30))
TIERED = Pricing(FLAT.base, (Tier(272_000, Rates(10, 1, 45)),))


def test_the_handover_is_earned_back_from_cheaper_requests():
    result = payback(FLAT, 240_000, 48_000)
    assert result.next_request == pytest.approx(0.12 + 0.04 + 0.06)
    assert result.next_request_after == pytest.approx(0.024 + 0.04 + 0.06)
    assert result.handover == pytest.approx(0.24 + 0.003)
    assert result.turns == 3


def test_a_tier_ahead_shortens_the_wait():
    assert payback(TIERED, 270_000, 48_000).turns == 1
    assert payback(FLAT, 270_000, 48_000).turns == 3


@pytest.mark.parametrize(
    ("pricing", "prompt"),
    [(FLAT, 48_000), (FLAT, 20_000), (Pricing(Rates(5, 0, 30)), 240_000), (Pricing(Rates(0, 0, 0)), 240_000)],
)
def test_a_rollover_that_saves_nothing_never_pays(pricing, prompt):
    assert payback(pricing, prompt, 48_000).turns is None
