from datetime import date

import pytest
from genai_prices import Usage
from genai_prices.data import providers

from keeper_core.config.schema import PriceTable, TierTable
from keeper_core.gateway.capabilities import Capabilities
from keeper_core.gateway.setup import Agents, ModelCost, Setup
from keeper_core.prices.book import PriceBook
from keeper_core.prices.rates import Pricing, Rates, Tier, money
from keeper_core.prices.table import price_list
from scripts.update_prices import build, dearest_prices, entry_of

BUNDLED = PriceBook({}, {})


def flat(price):
    return Rates(price, price / 10, price * 5)


def test_cached_tokens_count_towards_the_tier():
    pricing = Pricing(flat(3), (Tier(200_000, flat(6)),))
    assert pricing.request_cost(200_001, 100_001, 0) == pytest.approx(0.1 * 6 + 0.100001 * 0.6)
    assert pricing.request_cost(200_000, 100_000, 0) == pytest.approx(0.1 * 3 + 0.1 * 0.3)


def test_the_third_of_four_tiers_prices_the_whole_request():
    pricing = Pricing(flat(1), (Tier(32_000, flat(2)), Tier(128_000, flat(4)), Tier(256_000, flat(8))))
    assert pricing.request_cost(200_000, 0, 1_000) == pytest.approx(0.2 * 4 + 0.001 * 20)


@pytest.mark.parametrize(
    "model",
    [
        "acme/secret-1",
        "ollama/gpt-oss-120b",
        "lmstudio/openai/gpt-oss-120b",
        "vllm/deepseek-chat",
        "anthropic/claude-opus-4-6-turbo",
        "openrouter/deepseek-chat:free",
        "gpt-4o",
        "",
    ],
)
def test_an_unknown_or_local_model_has_no_price(model):
    assert BUNDLED.lookup(model) is None


def test_the_keepers_config_beats_the_gateways_which_beats_the_table():
    from_gateway = {"OpenAI/GPT-4o": ModelCost(7, 7, 7)}
    configured = {"openai/gpt-4o": PriceTable(9, 90, unit="credits")}
    assert "genai-prices table of 20" in BUNDLED.lookup("openai/gpt-4o").source
    assert PriceBook({}, from_gateway).lookup("openai/gpt-4o").base.input == 7
    assert PriceBook(configured, from_gateway).lookup(" OPENAI/gpt-4o") == Pricing(
        Rates(9, 9, 90), unit="credits", source="the keeper's config"
    )


def test_configured_tiers_are_sorted_and_inherit_cache_prices_in_proportion():
    tiers = (TierTable(500_000, 12, 60, cached_input=5), TierTable(200_000, 8, 30))
    pricing = PriceBook({"a/b": PriceTable(4, 20, 0.5, 5, tiers=tiers)}, {}).lookup("a/b")
    assert pricing.tiers == (Tier(200_000, Rates(8, 1, 30, 10)), Tier(500_000, Rates(12, 5, 60, 15)))


def test_a_gateways_range_includes_its_start():
    def band(price, *edges):
        return {"input": price, "output": price, "cacheRead": 0, "cacheWrite": 0, "range": list(edges)}

    model = {"id": "m", "cost": {"tieredPricing": [band(1, 0, 200_000), band(2, 200_000)]}}
    setup = Setup.of({"models": {"providers": {"p": {"models": [model]}}}}, Agents([]), Capabilities.of([]))
    pricing = PriceBook({}, setup.prices).lookup("p/m")
    assert [pricing.rates_at(prompt).input for prompt in (199_999, 200_000)] == [1, 2]


@pytest.mark.parametrize(
    ("model", "listed_as"),
    [
        ("openai-codex/gpt-5.4", "openai/gpt-5.4"),
        ("claude-cli/claude-opus-4.6", "anthropic/claude-opus-4-6"),
        ("anthropic/claude-sonnet-4-5-20250929", "anthropic/claude-sonnet-4-5"),
        ("openrouter/anthropic/claude-sonnet-4-5", "openrouter/anthropic/claude-sonnet-4.5"),
        ("xai/grok-4.3", "x-ai/grok-4.3"),
        ("amazon-bedrock/us.anthropic.claude-opus-4-6-v1:0", "aws/regional.anthropic.claude-opus-4-6-v1:0"),
    ],
)
def test_other_spellings_find_the_model_and_say_so(model, listed_as):
    found = BUNDLED.lookup(model)
    assert found.base == BUNDLED.lookup(listed_as).base
    assert found.source.endswith(f"as {listed_as}")


def test_search_puts_the_users_models_first_and_resellers_last():
    found = PriceBook({"work/sonnet-4-5": PriceTable(1, 2)}, {}).search("4-5 Sonnet")
    assert found[:2] == ["work/sonnet-4-5", "anthropic/claude-sonnet-4-5"]


def test_every_bundled_model_has_prices_and_ascending_tiers():
    table = price_list()
    assert len(table.models) > 1_000
    assert set(table.aliases.values()) <= set(table.models)
    for name in table.models:
        pricing = BUNDLED.lookup(name)
        assert min(pricing.base.input, pricing.base.output) > 0
        edges = [tier.above for tier in pricing.tiers]
        assert edges == sorted(set(edges))


def test_requests_cost_what_genai_prices_says():
    """Both sides start from the installed release, so this holds whichever it is."""
    day, tiered = date(2026, 12, 1), 0
    for model in (model for provider in providers for model in provider.models):
        entry, theirs = entry_of(model, day), dearest_prices(model, day)
        if entry is None or theirs.requests_kcount:
            continue
        ours = entry.pricing()
        tiered += bool(ours.tiers)
        for prompt in [50_000, *(tier.above + step for tier in ours.tiers for step in (0, 1))]:
            written = prompt - 20_000 if ours.rates_at(prompt).cache_write else 0
            usage = Usage(
                input_tokens=prompt, cache_read_tokens=20_000, cache_write_tokens=written, output_tokens=2_000
            )
            expected = float(theirs.calc_price(usage)["total_price"])
            assert ours.request_cost(prompt, 20_000, 2_000) == pytest.approx(expected), (model.id, prompt)
    assert tiered > 5


def test_the_generated_table_has_no_alias_that_hides_a_model():
    models, aliases, _ = build()
    assert aliases
    assert not aliases.keys() & models.keys()


@pytest.mark.parametrize(
    ("cost", "unit", "shown"),
    [(1234.5, "USD", "$1,234.50"), (0.00042, "USD", "$0.00042"), (0, "credits", "0.00 credits")],
)
def test_a_small_cost_never_reads_as_zero(cost, unit, shown):
    assert money(cost, unit) == shown
