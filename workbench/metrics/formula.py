"""How a function becomes a metric: `@formula(...)` above it, and a docstring that defines it."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeVar

HIGHER, LOWER, NEITHER = 1, -1, 0
DIRECTIONS = {"higher": HIGHER, "lower": LOWER, "neither": NEITHER}

Value = float | str
Function = TypeVar("Function", bound=Callable[..., float])


class RuledOut(Exception):
    """The reference alone leaves this metric without a value, whatever the prediction."""


@dataclass(frozen=True)
class Parameter:
    """The values a parameter takes: some words, and the numbers that pass a test."""

    expected: str
    words: tuple[str, ...] = ()
    allows: Callable[[float], bool] = lambda number: False

    def read(self, text: str) -> Value | None:
        if text in self.words:
            return text
        try:
            number = float(text)
        except ValueError:
            return None
        return number + 0.0 if math.isfinite(number) and self.allows(number) else None  # -0 is 0


def choice(*words: str) -> Parameter:
    return Parameter(" or ".join(words), words)


@dataclass(frozen=True)
class Formula:
    function: Callable[..., float]
    direction: int
    symbol: str  # in EvaluateSegmentation, the VISCERAL challenge's tool
    measured_in: str  # where no `unit` parameter says
    missed: str  # what an empty prediction scores, in words
    counts_empty: bool  # it has a value on an empty reference, whatever the prediction
    needs_probabilities: bool
    version: int  # goes up whenever a value can change, which stops old scores being compared
    parameters: Mapping[str, Parameter] = field(repr=False)

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def summary(self) -> str:
        return (inspect.getdoc(self.function) or "").partition("\n")[0]

    @property
    def units(self) -> str:
        return self.parameters["unit"].expected if "unit" in self.parameters else self.measured_in

    @property
    def defaults(self) -> dict[str, Value]:
        return dict(self.function.__kwdefaults__ or {})


FORMULAS: dict[str, Formula] = {}


def formula(
    direction: int,
    symbol: str = "",
    *,
    measured_in: str = "",
    missed: Literal["0", "1", "diagonal", "by formula", "undefined"] = "0",
    counts_empty: bool = False,
    needs_probabilities: bool = False,
    version: int = 1,
    **parameters: Parameter,
) -> Callable[[Function], Function]:
    """List a function of a `Pair` as a metric; its keyword-only arguments are the parameters.

    The function returns NaN, or divides by zero, where it has no value. `missed` is the score of an
    empty prediction; for "diagonal" and "undefined" the function is not called. Only with
    `counts_empty` is it given an empty reference, and then it may use no more than the counts and
    the probabilities.
    """

    def register(function: Function) -> Function:
        facts = measured_in, missed, counts_empty, needs_probabilities, version
        entry = Formula(function, direction, symbol, *facts, parameters)
        FORMULAS[entry.name] = entry
        return function

    return register
