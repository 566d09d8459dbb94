import os
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from workbench.messages import UserError, count, note, some

if TYPE_CHECKING:
    from workbench.importing.gathering import ImportedRun

Texts = list[str] | None


def command(
    files: Annotated[
        list[Path],
        Argument(metavar="FILE...", help="Tables, summary.json files or nnU-Net results folders."),
    ],
    into: Annotated[Path, Option(metavar="STORE", help="The folder of records to add to.")],
    arm: Annotated[
        Texts,
        Option(
            "--arm", metavar="NAME", help="The method's name. Give it once, or once for each file."
        ),
    ] = None,
    seed: Annotated[
        Texts,
        Option(
            metavar="N[,N...]", help="One for all files, or one for each. Default for a new arm: 1."
        ),
    ] = None,
    fold: Annotated[
        Texts,
        Option(
            metavar="NAME[,NAME...]",
            help="The cross-validation fold: one for all files, or one for each.",
        ),
    ] = None,
    split: Annotated[
        Texts,
        Option(metavar="NAME[,NAME...]", help="test, val or cv. Default: test, or cv with folds."),
    ] = None,
    metric: Annotated[
        Texts, Option(metavar="NAME", help="The metric, if the headings do not name it.")
    ] = None,
    structure: Annotated[
        Texts, Option(metavar="NAME", help="What was segmented, if no column says. Default: 1.")
    ] = None,
    background: Annotated[
        str | None,
        Option(metavar="NAME|none", help="The structure to leave out as background, or none."),
    ] = None,
    deterministic: Annotated[
        bool, Option("--deterministic", help="The method has no randomness, so one run is enough.")
    ] = False,
    direction: Annotated[
        Texts,
        Option(
            metavar="METRIC=WAY",
            help="Whether higher, lower or neither is better for a metric of your own.",
        ),
    ] = None,
    column: Annotated[
        Texts, Option(metavar="NAME=HEADING", help="Say which column holds what, as in case=Image.")
    ] = None,
    rename: Annotated[
        Texts, Option(metavar="OLD=NEW", help="Read a metric as one of ours, as in AUC=roc_auc.")
    ] = None,
    as_attribute: Annotated[
        Texts,
        Option(
            metavar="HEADING", help="A column of numbers that describes the case and is no score."
        ),
    ] = None,
    percent: Annotated[
        bool, Option("--percent", help="Dice and other fractions run from 0 to 100.")
    ] = False,
    blank_absent: Annotated[
        bool, Option("--blank-absent", help="A blank or NaN score means an empty reference.")
    ] = False,
    sheet: Annotated[
        str | None, Option(metavar="NAME", help="The sheet to read from a workbook.")
    ] = None,
) -> None:
    """Record per-case scores that were made elsewhere.

    A table has the columns arm, seed, case, structure, metric and value, or a column for each
    metric or class. Options stand in for the columns it lacks. Files of the same arm, seed and
    fold join into one run.

    \b
    Example:
      workbench import scores.csv --into records/liver
      workbench import 2d/seed*/summary.json --into records/liver --arm 2d --seed 1,2,3
      workbench import nnUNet_results/Dataset003_Liver/nnUNetTrainer* --into records/liver-cv
    """
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # Arrow's own keeps much more

    from workbench.importing.gathering import gather_runs
    from workbench.importing.layouts import ROLES, TableOptions
    from workbench.importing.recording import record_runs
    from workbench.metrics.formula import DIRECTIONS

    ways = _pairs("--direction", [text.rpartition("=") for text in direction or []])
    ways = {metric: way.lower() for metric, way in ways.items()}
    columns = _pairs("--column", [text.partition("=") for text in column or []])
    _choose("--direction", ways.values(), DIRECTIONS)
    _choose("--column", columns, [*ROLES, "subject"])
    given = {
        "arm": [name.strip() for name in arm or []],
        "seed": _listed(seed),
        "fold": _listed(fold),
        "split": _listed(split),
        "metric": metric or [],
        "structure": structure or [],
        "deterministic": ["true"] * deterministic,
    }
    options = TableOptions(
        columns=columns,
        directions=ways,
        renames=_pairs("--rename", [text.partition("=") for text in rename or []]),
        attributes=as_attribute or [],
        background=background,
        sheet=sheet,
        percent=percent,
        blank_absent=blank_absent,
        into=into,
    )
    runs = gather_runs(files, given, options)
    record_runs(into, runs)
    for name in dict.fromkeys(run.arm for run in runs):
        print(f"{name}: {_describe([run for run in runs if run.arm == name])}")
    attributes = dict.fromkeys(name for run in runs for name in run.attributes)
    if attributes:
        counted = " Statistics count subjects, not cases." * ("subject" in attributes)
        note(f"Attributes of the cases: {some(attributes, 12)}.{counted}")
    note(f"Recorded in {into}.")


def _describe(runs: "list[ImportedRun]") -> str:
    from workbench.importing.gathering import cases_of

    seeds = sorted({run.seed for run in runs})
    facts = [f"seed{'s' * (len(seeds) > 1)} {some(seeds, 10)}"]
    if folds := dict.fromkeys(run.fold for run in runs if run.fold):
        facts.append(f"fold{'s' * (len(folds) > 1)} {some(folds, 10)}")
    cases: dict[str, set[str]] = defaultdict(set)
    structures: dict[str, None] = {}
    metrics: dict[str, None] = {}
    for run in runs:
        scores = run.scores(["case", "structure"])
        for split, names in cases_of(scores).items():
            cases[split].update(names)
        structures |= dict.fromkeys(scores["structure"].unique())
        metrics |= dict.fromkeys(scores["metric"].unique())
    facts.append(some(count(len(names), f"{split} case") for split, names in sorted(cases.items())))
    return "; ".join(
        [*facts, some(metrics, 10) + f" of {some(structures)}" * (len(structures) > 1)]
    )


def _listed(texts: Texts) -> list[str]:
    return [part.strip() for text in texts or [] for part in text.split(",") if part.strip()]


def _pairs(option: str, parted: list[tuple[str, str, str]]) -> dict[str, str]:
    for key, sign, value in parted:
        if not (key and value):
            raise UserError(f"{option} {key}{sign}{value}: write a name, then =, then its value.")
    return {key.strip().lower(): value.strip() for key, _, value in parted}


def _choose(option: str, given: Collection[str], choices: Collection[str]) -> None:
    if wrong := [text for text in given if text not in choices]:
        raise UserError(f"{option}: '{wrong[0]}' is not one of {some(choices, 20)}.")
