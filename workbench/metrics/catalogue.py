"""Metrics by name: `dice`, `nsd(tolerance=2)`, or a VISCERAL symbol such as `AVGDIST`."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches

from workbench.messages import UserError
from workbench.metrics import agreement, distances, overlap, probability
from workbench.metrics.formula import FORMULAS, Formula, Value

DEFAULT_METRICS = ("dice", "iou", "precision", "recall", "cldice")
FAMILIES = (overlap, distances, agreement, probability)  # importing a module lists its formulas
VISCERAL = "visceral"

# What people call our metrics, for suggestions only: elsewhere these may be defined otherwise.
_HINTS = {
    "jaccard": "iou",
    "sensitivity": "recall",
    "f1": "dice",
    "dsc": "dice",
    "hausdorff": "hd",
    "hausdorff95": "hd95",
    "asd": "assd",
    "surface_dice": "nsd",
    "auroc": "roc_auc",
    "auprc": "average_precision",
    "ap": "average_precision",
    "ece": "calibration_error",
}
_CALL = re.compile(r"\s*(\w+)\s*(?:\(([^()]*)\))?\s*")


@dataclass(frozen=True)
class Metric:
    """A formula with a value for each of its parameters."""

    key: str
    arguments: tuple[tuple[str, Value], ...]

    @property
    def formula(self) -> Formula:
        return FORMULAS[self.key]

    @property
    def name(self) -> str:
        defaults = self.formula.defaults
        return _call(self.key, {key: v for key, v in self.arguments if v != defaults[key]})

    @property
    def direction(self) -> int:
        """+1 where higher is better, -1 where lower is, 0 for counts and volumes."""
        return self.formula.direction

    def definition(self, has_spacing: bool, left_out: str = "") -> str:
        """Two scores are comparable when this text is equal. `left_out` ends it."""
        arguments = dict(self.arguments)
        unit = arguments.pop("unit", None)
        if unit == "voxel" or (unit == "mm" and not has_spacing):
            unit = "pixels"
        measured = f" in {unit}" if unit else ""
        return f"{_call(self.key, arguments)}{measured}, v{self.formula.version}{left_out}"

    def __str__(self) -> str:
        return self.name


def unit_of(definition: str) -> str | None:
    """`mm`, `ml` or `pixels`, where a definition states one."""
    stated = re.search(r" in (\w+), v", definition)
    return stated[1] if stated else None


def formulas() -> list[Formula]:
    """Every formula, a family at a time, with the counts and volumes last."""
    modules = [family.__name__ for family in FAMILIES]
    return sorted(
        FORMULAS.values(), key=lambda f: (not f.direction, modules.index(f.function.__module__))
    )


def find_metric(text: str) -> Metric | None:
    """The metric of that name, or None where the text is not one of ours."""
    try:
        return parse_metric(text)
    except UserError:
        return None


def refuse_ambiguous(text: str) -> None:
    """AUC in capitals is VISCERAL's symbol. Anyone else means one of two metrics."""
    if text.strip().lower() == "auc" and text.strip() != "AUC":
        raise UserError(
            f"'{text.strip()}' could be two metrics. Name roc_auc, the area under the ROC curve of "
            "the probabilities, or balanced_accuracy, which is taken after the cut."
        )


def parse_metric(text: str) -> Metric:
    refuse_ambiguous(text)
    name, given = _read_call(text)
    for formula in FORMULAS.values():
        if name in (formula.name, formula.symbol.lower()):
            return _bind(formula, given)
    if name == VISCERAL:
        raise UserError(f"'{VISCERAL}' is a group of metrics. Name one of them, such as dice.")
    known = {formula.symbol.lower(): formula.symbol for formula in FORMULAS.values()}
    known |= {key: key for key in (*FORMULAS, VISCERAL)} | _HINTS
    del known["auc"]
    guesses = get_close_matches(name, known, n=1)
    guess = f" Did you mean {known[guesses[0]]}?" if guesses else ""
    raise UserError(f"There is no metric '{text.strip()}'.{guess} `workbench metrics` lists them.")


def parse_metrics(texts: str | Iterable[str]) -> list[Metric]:
    """Read names parted by commas, each metric once. `visceral` stands for that challenge's set."""
    metrics: list[Metric] = []
    for text in [texts] if isinstance(texts, str) else texts:
        for part in filter(str.strip, re.split(r",(?![^()]*\))", str(text))):
            name, given = _read_call(part)
            metrics += _visceral(given) if name == VISCERAL else [parse_metric(part)]
    if not metrics:
        raise UserError("No metric was named. Give some, such as dice,hd95.")
    return list(dict.fromkeys(metrics))


def spell(arguments: dict[str, Value]) -> str:
    """Write parameters as a name holds them: `peels=12,erosion=square`."""
    return ",".join(f"{key}={str(value).removesuffix('.0')}" for key, value in arguments.items())


def _visceral(given: dict[str, str]) -> list[Metric]:
    if given not in ({}, {"unit": "mm"}, {"unit": "voxel"}):
        raise UserError(f"{VISCERAL} takes only unit=mm or unit=voxel, for its distances.")
    return [
        _bind(formula, given if formula.parameters.get("unit") is distances.UNIT else {})
        for formula in formulas()
        if formula.symbol
    ]


def _read_call(text: str) -> tuple[str, dict[str, str]]:
    call = _CALL.fullmatch(text.lower())
    parts = [part.split("=") for part in (call[2] or "").split(",") if part.strip()] if call else []
    if not call or any(len(part) != 2 for part in parts):
        raise UserError(
            f"Cannot read the metric '{text.strip()}'. "
            "Write a name, with any parameters in brackets: cldice(peels=12,erosion=square)."
        )
    given = {key.strip(): value.strip(" '\"") for key, value in parts}
    if len(given) < len(parts):
        raise UserError(f"The metric '{text.strip()}' has a parameter twice. Give each once.")
    return call[1], given


def _bind(formula: Formula, given: dict[str, str]) -> Metric:
    arguments = formula.defaults
    for key, text in given.items():
        if key not in formula.parameters:
            takes = " and ".join(formula.parameters) or "none"
            raise UserError(f"{formula.name} has no parameter '{key}'. It takes {takes}.")
        parameter = formula.parameters[key]
        value = parameter.read(text)
        if value is None:
            raise UserError(f"{formula.name}: {key} must be {parameter.expected}, not '{text}'.")
        arguments[key] = value
    return Metric(formula.name, tuple(arguments.items()))


def _call(name: str, arguments: dict[str, Value]) -> str:
    return f"{name}({spell(arguments)})" if arguments else name
