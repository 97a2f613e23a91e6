import json
import subprocess
import sys

import pytest

from keeper_tui.cli.main import main


@pytest.fixture
def cost(capsys):
    def run(*arguments, status=0):
        assert main(["cost", *arguments]) == status
        output = capsys.readouterr()
        return json.loads(output.out) if "--json" in arguments else output.out + output.err

    return run


def test_the_default_is_the_reference_scenario(cost):
    text = cost()
    for expected in ("8,240,000", "5,240,000", "-36.4%", "264.65", "169.50", "-36.0%", "not a bill"):
        assert expected in text


def test_the_json_contract(cost):
    result = cost("--json")
    comparison = result["comparison"]
    assert (result["workload"]["turns"], result["pricing"]["long_context_threshold"]) == (40, 272_000)
    assert comparison["cost_savings"] == pytest.approx(95.15)
    assert comparison["cost_savings_percent"] == pytest.approx(100 * 95.15 / 264.65, abs=1e-9)
    assert comparison["token_savings"] == 3_000_000
    assert comparison["token_savings_percent"] == pytest.approx(100 * 3 / 8.24, abs=1e-9)
    assert comparison["pricing_unit"] == "credits"
    counts = {"turns", "total_tokens", "cached_input_tokens", "uncached_input_tokens", "output_tokens"}
    for run in ("with_keeper", "without_keeper"):
        assert comparison[run].keys() >= counts | {"long_context_requests", "rollovers", "cost"}


def test_json_may_stand_before_the_subcommand(capsys):
    assert main(["--json", "cost"]) == 0
    assert json.loads(capsys.readouterr().out)["ok"]


def test_every_flag_counts(cost):
    flags = (
        "--turns 3 --initial-prompt-tokens 100k --growth-per-turn 100,000 --output-per-turn 1k "
        "--rollover-total-tokens 201k --post-rollover-prompt-tokens 50k --long-context-threshold 150k "
        "--input-rate 10 --cached-input-rate 1 --output-rate 100 --long-input-multiplier 3 "
        "--long-output-multiplier 2 --tier 250k:5:4 --unit EUR --json"
    )
    comparison = cost(*flags.split())["comparison"]
    first, second = 1 + 0.1, 3 * 1.1 + 2 * 0.1
    assert comparison["without_keeper"]["cost"] == pytest.approx(first + second + 5 * 1.2 + 4 * 0.1)
    assert comparison["with_keeper"]["cost"] == pytest.approx(first + second + 0.5 + 0.1)
    assert comparison["pricing_unit"] == "EUR"


@pytest.mark.parametrize(
    "mistake",
    [
        "--turns=0",
        "--turns=2.5",
        "--turns=1e9",
        "--growth-per-turn=-5k",
        "--input-rate=nan",
        "--output-rate=inf",
        "--cached-input-rate=1,5",
        "--long-input-multiplier=1e6",
        "--cache-hit-percent=101",
        "--post-rollover-prompt-tokens=235k",
        "--tier=500k",
        "--unit=",
        "--model=",
    ],
)
def test_a_bad_value_is_refused_by_name(cost, mistake):
    assert mistake.partition("=")[0] in cost(mistake, status=2)


def test_a_model_needs_no_gateway_and_names_its_source(cost):
    text = cost("--model", "OpenAI-Codex/GPT-5.4")
    assert "bundled genai-prices table of" in text
    assert "as openai/gpt-5.4" in text
    assert "No Gateway answered" in text
    assert "No Gateway answered" in cost("--model", "only/in-the-gateways-config", status=2)


def test_an_unknown_model_is_said_so_and_not_priced(cost):
    result = cost("--model", "ollama/llama3", "--json", status=2)
    assert result["error"]["code"] == "no_price"
    assert "comparison" not in result
    assert "Did you mean openai/gpt-5.4?" in cost("--model", "gpt-5.4", status=2)


def test_an_unknown_model_takes_typed_prices_and_none_of_the_references(cost):
    pricing = cost("--model", "acme/x", "--input-rate", "2", "--output-rate", "8", "--json")["pricing"]
    assert (pricing["cached_input_rate"], pricing["tiers"], pricing["source"]) == (2, [], "the command line")


def test_a_session_needs_the_gateway(cost):
    assert "Gateway" in cost("--session", "agent:main:main", status=3)


def test_the_command_imports_neither_textual_nor_genai_prices():
    script = (
        "import sys; from keeper_tui.cli.main import main; main(['cost', '--model', 'openai/gpt-5.4']); "
        "sys.exit(any(name in sys.modules for name in ('textual', 'genai_prices')))"
    )
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    assert (finished.returncode, finished.stderr) == (0, "")
    assert "Rolling over saves" in finished.stdout
