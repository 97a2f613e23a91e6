"""`keeper-tui cost`: what rolling over saves, for given numbers, a model or a session."""

import argparse
import asyncio
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

from keeper_core.advice.estimate import Estimate
from keeper_core.advice.parameters import PARAMETERS, PRICES, SMOOTH_ONLY, WORKLOAD, Parameter
from keeper_core.advice.payback import HANDOVER_OUTPUT
from keeper_core.advice.scenario import Scenario, Surcharge
from keeper_core.base.errors import ConfigError
from keeper_core.base.text import one_line
from keeper_core.config import Config, normal_key
from keeper_core.prices.rates import Pricing, Rates
from keeper_tui.cli.commands.cost_presets import model_preset, session_preset
from keeper_tui.cli.output import add_json_flag, print_json, say, show_figures

EPILOG = """\
Defaults are the reference scenario; --model and --session replace them, and the other flags win
over both. Write numbers like 235000, 235,000 or 235k. Example: keeper-tui cost --model
openai/gpt-5.4 --turns 200 --handover"""
_LONGEST_UNIT = 16
_DISCLAIMER = "An estimate, not a bill."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = EPILOG
    option = parser.add_argument
    option(
        "--model",
        metavar="PROVIDER/MODEL",
        type=_read_model,
        help="use its prices: from the config, else the Gateway's if one answers, else the bundled table",
    )
    # SUPPRESS keeps a --session that stands before the subcommand.
    option(
        "--session",
        metavar="KEY",
        type=normal_key,
        default=argparse.SUPPRESS,
        help="replay this session's own model calls (needs the Gateway)",
    )
    add_json_flag(parser)
    workload, prices = parser.add_argument_group("workload"), parser.add_argument_group("prices")
    defaults = Scenario().values
    for group, parameters in ((workload, WORKLOAD), (prices, PRICES)):
        for parameter in parameters:
            described = f"{parameter.meaning} (default: {parameter.show(defaults[parameter.name])})"
            group.add_argument(
                parameter.flag, metavar="N", type=_reader(parameter), help=described.replace("%", "%%")
            )
    workload.add_argument(
        "--handover",
        dest="handover_output_tokens",
        action="store_const",
        const=HANDOVER_OUTPUT,
        help=f"short for --handover-output-tokens {HANDOVER_OUTPUT}",
    )
    prices.add_argument(
        "--tier",
        metavar="ABOVE:IN:OUT",
        type=_read_tier,
        action="append",
        default=[],
        help="a further tier with its two multipliers, such as 500k:3:2; may be repeated",
    )
    prices.add_argument(
        "--unit", type=_read_unit, help="what prices are in; converts nothing (default: credits)"
    )


def run(args: argparse.Namespace, config: Config) -> int:
    estimate = Estimate.of(_scenario(args, config))
    if args.json:
        print_json(ok=True, **_as_json(estimate))
    else:
        _print(estimate)
    return 0


def _reader(parameter: Parameter) -> Callable[[str], float]:
    def read(typed: str) -> float:
        try:
            return parameter.parse(typed)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error).rstrip(".")) from None

    return read


def _read_tier(typed: str) -> Surcharge:
    names = ("rollover_total_tokens", "long_input_multiplier", "long_output_multiplier")
    parts = typed.split(":")
    if len(parts) != len(names):
        raise argparse.ArgumentTypeError("write a size and two multipliers, like 500k:3:2")
    above, on_input, on_output = (
        _reader(PARAMETERS[name])(part) for name, part in zip(names, parts, strict=True)
    )
    return Surcharge(int(above), on_input, on_output)


def _read_model(typed: str) -> str:
    if not (model := one_line(typed).lower()):
        raise argparse.ArgumentTypeError("needs a name, like openai/gpt-5.4")
    return model


def _read_unit(typed: str) -> str:
    unit = one_line(typed)
    if not 0 < len(unit) <= _LONGEST_UNIT:
        raise argparse.ArgumentTypeError(f"must be 1 to {_LONGEST_UNIT} characters, like USD or credits")
    return unit


def _preset(args: argparse.Namespace, config: Config) -> Scenario:
    if args.session:
        return asyncio.run(session_preset(config, args.session, args.model, _typed_pricing(args)))
    if args.model:
        return asyncio.run(model_preset(config, args.model, _typed_pricing(args)))
    return Scenario()


def _scenario(args: argparse.Namespace, config: Config) -> Scenario:
    scenario = _preset(args, config)
    given = {name: value for name in PARAMETERS if (value := getattr(args, name)) is not None}
    listed = replace(scenario.listed, unit=args.unit or scenario.listed.unit)
    scenario = replace(scenario, listed=listed, further_tiers=tuple(args.tier)).changed(**given)
    if given.keys() & SMOOTH_ONLY:  # a replay would ignore them
        notes = ("A smooth workload, from the session's averages.",) if scenario.history else scenario.notes
        scenario = replace(scenario, history=None, notes=notes)
    restart = scenario.workload.post_rollover_prompt_tokens
    threshold = scenario.workload.rollover_total_tokens
    if restart >= threshold and given.keys() & {"post_rollover_prompt_tokens", "rollover_total_tokens"}:
        raise ConfigError(
            f"--post-rollover-prompt-tokens ({restart:,}) must be below --rollover-total-tokens "
            f"({threshold:,}), or every turn rolls over. Lower the first or raise the second.",
            code="usage",
        )
    return scenario


def _typed_pricing(args: argparse.Namespace) -> Pricing | None:
    if args.input_rate is None or args.output_rate is None:
        return None
    cached = args.input_rate if args.cached_input_rate is None else args.cached_input_rate
    return Pricing(Rates(args.input_rate, cached, args.output_rate), source="the command line")


def _as_json(estimate: Estimate) -> dict[str, Any]:
    scenario, comparison, pricing = estimate.scenario, estimate.comparison, estimate.scenario.pricing
    return {
        "workload": asdict(scenario.workload),
        "pricing": {
            **scenario.price_values,
            "tiers": [{"above": tier.above, **asdict(tier.rates)} for tier in pricing.tiers],
            "unit": pricing.unit,
            "model": scenario.model,
            "source": pricing.source,
        },
        "comparison": {
            "cost_savings": comparison.cost_savings,
            "cost_savings_percent": comparison.cost_savings_percent,
            "token_savings": comparison.token_savings,
            "token_savings_percent": comparison.token_savings_percent,
            "pricing_unit": pricing.unit,
            "with_keeper": asdict(comparison.with_keeper.totals),
            "without_keeper": asdict(comparison.without_keeper.totals),
        },
        "thresholds": asdict(estimate.advice),
        "verdict": estimate.verdict,
        "notes": [*scenario.notes, *estimate.warnings(), _DISCLAIMER],
    }


def _print(estimate: Estimate) -> None:
    scenario, pricing = estimate.scenario, estimate.scenario.pricing
    in_use = (
        f"{each.label} {each.show(value)}"
        for each in WORKLOAD
        if (value := scenario.values[each.name])
        if not (scenario.history and each.name in SMOOTH_ONLY)
    )
    say(", ".join(in_use).capitalize())
    say(f"Prices{f' of {scenario.model}' if scenario.model else ''} from {pricing.source}")
    say(f"  {pricing.unit} per million: {_rates(pricing.base)}")
    for tier in pricing.tiers:
        say(f"  above {tier.above:,}: {_rates(tier.rates)}")
    say("")
    show_figures(("", "without", "with rollovers", ""), ([*map(one_line, row)] for row in estimate.rows()))
    say(f"\n{estimate.verdict}\n\nWhere to roll over (each rollover loses context)")
    for label, option in estimate.options():
        say(f"  {label:<11}{option}")
    say("\n".join(["", estimate.why_advised, *scenario.notes, *estimate.warnings(), _DISCLAIMER]))


def _rates(rates: Rates) -> str:
    named = {
        "input": rates.input,
        "cached": rates.cached_input,
        "cache write": rates.cache_write,
        "output": rates.output,
    }
    show = PARAMETERS["input_rate"].show
    return ", ".join(f"{name} {show(price)}" for name, price in named.items() if price is not None)
