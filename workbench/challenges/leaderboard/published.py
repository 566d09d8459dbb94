"""A file of published means: a row for each participant, modality and structure."""

from pathlib import Path

import pandas as pd

from workbench.challenges.leaderboard.means import GROUP, Means, find_distance
from workbench.formats.tables import folded, read_table, respell
from workbench.importing.numbers import decimal_marks, read_numbers
from workbench.messages import UserError, some
from workbench.metrics.catalogue import find_metric


def read_means(
    path: Path, metric: str = "dice", distance: str | None = None, by: str | None = None
) -> tuple[Means, Means | None]:
    """The means of the column `metric`, and of the distance if the file has one."""
    if not (known := find_metric(metric)):
        raise UserError(f"There is no metric '{metric}'. `workbench metrics` lists them.")
    required = ["participant", "structure", metric, *filter(None, (distance, by))]
    rows = respell(read_table(path, required), [GROUP])
    keys = list(dict.fromkeys([*([by or GROUP] if (by or GROUP) in rows else []), "structure"]))
    distance = distance or find_distance(rows.columns.drop(metric))
    headings = [metric, *filter(None, [distance])]
    marks = decimal_marks(rows[headings])
    numbers = {heading: read_numbers(rows[heading], path, marks) for heading in headings}
    for heading, values in numbers.items():
        _check_range(path, rows[heading], values, heading == metric and known.name == "dice")
    names = _names(rows[[*keys, "participant"]], path)
    cells = pd.MultiIndex.from_frame(names[keys].drop_duplicates())
    if len(keys) > 1:
        cells = cells[pd.factorize(cells.get_level_values(0))[0].argsort(kind="stable")]

    def spread(heading: str) -> pd.DataFrame:
        table = numbers[heading].set_axis(pd.MultiIndex.from_frame(names)).unstack()
        table.index = pd.MultiIndex.from_frame(table.index.to_frame())
        return table.reindex(index=cells, columns=names["participant"].unique())

    values = spread(metric)
    if values.isna().all(axis=None):
        raise UserError(f"{path} has no number under {metric}. Fill that column in.")
    means = Means(known.name, known.direction, values, values.notna())
    return means, Means(distance, -1, spread(distance), values.notna()) if distance else None


def _check_range(path: Path, texts: pd.Series, values: pd.Series, is_dice: bool) -> None:
    if is_dice and len(wrong := texts[(values < 0) | (values > 1)]):
        raise UserError(
            f"{path}, line {wrong.index[0]}: {texts.name} is '{wrong.iloc[0]}', and Dice runs "
            "from 0 to 1. Write 0.85 or 85%."
        )
    if find_distance([str(texts.name)]) and len(wrong := texts[values < 0]):
        raise UserError(
            f"{path}, line {wrong.index[0]}: {texts.name} is '{wrong.iloc[0]}', and no distance "
            "is negative. Leave it blank if it is unknown."
        )


def _names(names: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Each name as it is first spelt, whatever its case, spacing or full stop further down."""
    spelt = {}
    for key, column in names.items():
        if len(blank := column.index[column == ""]):
            raise UserError(f"{path}, line {some(blank)}: no {key} is named. Fill or remove it.")
        tidy = column.str.normalize("NFC").str.split().str.join(" ")
        spelt[key] = tidy.groupby(tidy.map(folded).str.rstrip(".")).transform("first")
    names = pd.DataFrame(spelt)
    if len(twice := names[names.duplicated(keep=False)]):
        lines = twice.index[(twice == twice.iloc[0]).all(axis=1)]
        raise UserError(
            f"{path}, lines {some(lines)}: {some(twice.iloc[0])} has several rows. Keep one, or "
            f"tell them apart in a column `{GROUP}`. For per-case scores, use `workbench import`."
        )
    return names
