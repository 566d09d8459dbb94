from workbench.cli import options
from workbench.cli.options import Format

DIRECTIONS = {1: "higher", -1: "lower", 0: ""}
NOTES = [
    "`if missed` is the score of an empty prediction; diagonal is the length of the image's "
    "diagonal. "
    "An empty reference gives no score, except for the counts, the volumes and {}.",
    "Parameters are shown with their defaults. Change one like this: 'nsd(tolerance=2)'. "
    "A file with no spacing gives pixels, not mm.",
    "The symbols are VISCERAL's and work as names. `visceral` names every metric that has one.",
    "--format csv adds a line on what each metric means.",
]


def command(format: options.FormatOption = Format.table) -> None:
    """List the metrics, with their direction, unit and result on an empty mask.

    \b
    Example:
      workbench metrics
      workbench score masks/ predictions/ --metrics 'dice,hd95,nsd(tolerance=2)'
    """
    import pandas as pd

    from workbench.metrics.catalogue import formulas, spell
    from workbench.tables.table import Column, Table

    frame = pd.DataFrame(
        {
            "metric": formula.name,
            "parameters": spell({k: v for k, v in formula.defaults.items() if k != "unit"}),
            "better": DIRECTIONS[formula.direction],
            "unit": formula.units,
            "if_missed": formula.missed,
            "symbol": formula.symbol,
            "meaning": formula.summary,
        }
        for formula in formulas()
    )
    columns = [Column(key, key.replace("_", " ")) for key in frame.columns.drop("meaning")]
    counting = ", ".join(each.name for each in formulas() if each.counts_empty and each.direction)
    notes = [NOTES[0].format(counting), *NOTES[1:]]
    options.show(Table(frame, "Metrics", columns, notes), format)
