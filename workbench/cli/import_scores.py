from collections.abc import Collection
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from workbench.messages import UserError, count, note, some

Texts = list[str] | None


def command(
    files: Annotated[
        list[Path], Argument(metavar="FILE...", help="CSV, Excel, Parquet or summary.json.")
    ],
    into: Annotated[Path, Option(metavar="STORE", help="The folder of records to add to.")],
    arm: Annotated[
        Texts, Option("--arm", metavar="NAME", help="The method. Give it once, or once a file.")
    ] = None,
    seed: Annotated[
        Texts,
        Option(
            metavar="N[,N...]", help="One for all files, or one a file. A new arm's default: 1."
        ),
    ] = None,
    split: Annotated[
        Texts, Option(metavar="NAME[,NAME...]", help="test or val, likewise. Default: test.")
    ] = None,
    structure: Annotated[
        Texts, Option(metavar="NAME", help="What was segmented, if no column says. Default: 1.")
    ] = None,
    deterministic: Annotated[
        bool, Option("--deterministic", help="The arms have no seed noise, and need one run.")
    ] = False,
    direction: Annotated[
        Texts,
        Option(metavar="METRIC=WAY", help="For an unknown metric: higher, lower or neither."),
    ] = None,
    column: Annotated[
        Texts, Option(metavar="NAME=HEADING", help="A column's heading in the file: case=Image.")
    ] = None,
    as_attribute: Annotated[
        Texts, Option(metavar="HEADING", help="A column of numbers that describes the case.")
    ] = None,
    percent: Annotated[
        bool, Option("--percent", help="Dice and other fractions run from 0 to 100.")
    ] = False,
    sheet: Annotated[str | None, Option(metavar="NAME", help="The workbook's sheet.")] = None,
) -> None:
    """Record per-case scores that were made elsewhere.

    A table has the columns arm, seed, case, structure, metric and value, or one column a metric.
    Options stand in for the columns it lacks. Files of the same arm and seed join into one run.

    \b
    Example:
      workbench import scores.csv --into records/liver
      workbench import 2d/seed*/summary.json --into records/liver --arm 2d --seed 1,2,3
    """
    from workbench.importing.recording import gather_scores, record_scores
    from workbench.importing.score_table import ROLES, TableOptions
    from workbench.metrics.formula import DIRECTIONS

    ways = _pairs("--direction", [text.rpartition("=") for text in direction or []])
    ways = {metric: way.lower() for metric, way in ways.items()}
    columns = _pairs("--column", [text.partition("=") for text in column or []])
    _choose("--direction", ways.values(), DIRECTIONS)
    _choose("--column", columns, ROLES)
    options = {
        "arm": [name.strip() for name in arm or []],
        "seed": _listed(seed),
        "split": _listed(split),
        "structure": structure or [],
        "deterministic": ["true"] * deterministic,
    }
    scores = gather_scores(
        files, options, TableOptions(columns, ways, as_attribute or [], sheet, percent, into)
    )
    record_scores(into, scores)
    for name, rows in scores.groupby("arm", sort=False):
        cases = rows.groupby("split")["case"].nunique()
        sizes = some(count(number, f"{side} case") for side, number in cases.items())
        seeds, metrics = some(sorted(set(rows["seed"])), 10), some(rows["metric"].unique(), 10)
        print(f"{name}: seed {seeds}; {sizes}; {metrics}")
    if attributes := [name for name in scores if name not in ROLES]:
        note(f"Attributes of the cases: {some(attributes, 12)}.")
    note(f"Recorded in {into}.")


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
