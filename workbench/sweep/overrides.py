"""A sweep's arguments as text, in Hydra's grammar of overrides."""

import re
from collections.abc import Sequence
from itertools import accumulate, product
from math import prod

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString, RangeSweep

from workbench.messages import UserError
from workbench.store.arms import key_of
from workbench.store.manifests import BUILT_IN

TEXT_KEYS = (
    *("baseline", "records", "arms", "metrics", "folds"),
    *("data.root", "data.manifest", "data.name"),
)
BUILT_IN_GROUPS = ("recipe", "model", "loss", "grid", "optimiser", "augment", "train")
ARM_GROUPS = ("data", "trainer", *BUILT_IN_GROUPS)
MOST_ARMS, MOST_RUNS = 1_000, 10_000
DEEPEST = 10  # brackets in an override


def quoted(text: str) -> str:
    """Text as one value of Hydra's grammar, whatever it holds."""
    literal = re.sub(r"(\\*)\$\{", r"\1\1\\${", text)
    return QuotedString(literal, Quote.single).with_quotes()


def quote_text(argument: str) -> str:
    key, _, value = argument.partition("=")
    if key.lstrip("+") not in TEXT_KEYS or value == "null" or re.fullmatch(r"(['\"]).*\1", value):
        return argument
    return f"{key}={quoted(value)}"


def is_group(override: str) -> bool:
    return key_of(override) in ARM_GROUPS


def is_built_in(override: str) -> bool:
    """Whether only the built-in trainer reads it."""
    return key_of(override).partition(".")[0] in (*BUILT_IN_GROUPS, "budget")


def trainer_in(overrides: Sequence[str]) -> str:
    named = (each.partition("=")[2] for each in overrides if key_of(each) == "trainer")
    return next(named, BUILT_IN).strip("'\"")


def refuse_idle(arms: Sequence[tuple[str, ...]]) -> None:
    """A key of the built-in trainer needs one arm that reads it, which may be the baseline."""
    overrides = [each for arm in arms for each in arm]
    baseline = any(key_of(each) == "baseline" and BUILT_IN in each for each in overrides)
    if not (baseline or BUILT_IN in map(trainer_in, arms)) and (
        idle := next(filter(is_built_in, overrides), None)
    ):
        other = trainer_in(arms[0])
        raise UserError(
            f"{idle} is a setting of the built-in trainer, which trainer={other} does not read. "
            f"Its own keys start with `trainer.`, and trainer={BUILT_IN},{other} sweeps both."
        )


def split_overrides(line: str) -> list[str]:
    """Split at the spaces that lie outside quotes and brackets."""
    return re.findall(r"(?:[^\s'\"\[{]|'[^']*'|\"[^\"]*\"|\[[^]]*]|\{[^}]*})+", line)


def combinations(overrides: Sequence[str], parser: OverridesParser) -> list[tuple[str, ...]]:
    """Each choice of one value from every override."""
    choices: dict[str, list[str]] = {}
    for text in overrides:
        _refuse_deep(text)
    for override in parser.parse_overrides(list(overrides)):
        key = override.get_key_element()
        _refuse_long_range(override)
        if not override.is_sweep_override():
            values = [override.input_line or ""]
        elif override.is_discrete_sweep():
            values = [f"{key}={value}" for value in override.sweep_string_iterator()]
        else:
            raise UserError(f"{override.input_line}: list the values, as in {key}=1,2.")
        if key == "seed" and override.value() is not None:  # seeds multiply runs, not arms
            seeds = (value.partition("=")[2].strip("[]") for value in values)
            values = [f"seed=[{','.join(seeds)}]"]
        choices[key] = values
    refuse_huge(prod(map(len, choices.values())), MOST_ARMS, "arms")
    return list(product(*choices.values()))


def refuse_huge(number: float, most: int, what: str) -> None:
    if number > most:
        raise UserError(
            f"That would be {number:,.0f} {what}, and a sweep takes {most:,}. "
            "Give fewer values, or sweep them in parts into one store."
        )


def _refuse_long_range(override: Override) -> None:
    """By its ends, before any value is made."""
    if isinstance(span := override.value(), RangeSweep):
        if not span.step:
            raise UserError(f"{override.input_line}: a range's step cannot be 0.")
        values = min(((span.stop or 0) - (span.start or 0)) / span.step, 1e18)
        refuse_huge(values, MOST_RUNS, f"values of {override.key_or_group}")


def _refuse_deep(override: str) -> None:
    """Hydra's parser takes very long to fail on these."""
    key, _, value = re.sub(r"'[^'$]*'", "", override).partition("=")
    depths = accumulate((sign in "[{(") - (sign in ")}]") for sign in value)
    if max([key.count("."), *depths]) > DEEPEST:
        raise UserError(f"{override[:40]}... is nested too deeply. The limit is {DEEPEST} levels.")
