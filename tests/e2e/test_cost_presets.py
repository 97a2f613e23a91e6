"""`keeper-tui cost` with what a Gateway knows: its prices, and a session's usage."""

from tests.lab.user import unique


async def test_a_model_takes_the_gateways_prices_unless_the_config_has_some(home):
    async def pricing():
        found = (await home.run("cost", "--model", "lab/small", "--json")).json["pricing"]
        return found["input_rate"], found["source"]

    assert await pricing() == (5, "the Gateway's config")
    home.configure(prices={"lab/small": {"input": 7, "output": 9}})
    assert await pricing() == (7, "the keeper's config")


async def test_a_session_is_fitted_to_its_usage_and_its_threshold(home, user):
    for turn in range(4):
        prompt = 30_000 + 5_000 * turn
        await user.say(unique("work"), prompt_tokens=prompt, cached_tokens=prompt - 5_000, output_tokens=700)
    home.configure(sessions={user.key: {"rollover_tokens": 150_000}})
    result = (await home.run("cost", "--session", user.key, "--json")).json
    fitted = ("initial_prompt_tokens", "growth_per_turn", "output_per_turn", "rollover_total_tokens")
    assert [result["workload"][name] for name in fitted] == [30_000, 5_000, 700, 150_000]
    assert result["pricing"]["model"] == "lab/small"
    missing = await home.run("cost", "--session", "agent:main:nobody", "--json")
    assert missing.json["error"]["code"] == "no_session"
