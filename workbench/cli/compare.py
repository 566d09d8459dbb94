from enum import StrEnum
from typing import Annotated

from typer import Option

from workbench.cli import options
from workbench.cli.options import Format
from workbench.messages import note


class Layout(StrEnum):
    paired = "paired"
    paper = "paper"


def command(
    stores: options.StorePaths,
    baseline: options.BaselineOption = None,
    arms: options.ArmsOption = None,
    metric: options.MetricsOption = None,
    by: options.ByOption = None,
    split: options.SplitOption = None,
    margin: options.MarginOption = None,
    attributes: options.AttributesOption = None,
    trust_imports: options.TrustImportsOption = False,
    columns: Annotated[
        list[str] | None,
        Option(metavar="A,B", help="The columns to show, such as arm,mean,sd,interval,verdict."),
    ] = None,
    tune: options.TuneOption = None,
    rename: options.RenameOption = None,
    layout: Annotated[
        Layout, Option(help="The paper layout has a row for each method, with the scores across.")
    ] = Layout.paired,
    format: options.FormatOption = Format.table,
) -> None:
    """Print each arm's paired difference from the baseline.

    \b
    Example:
      workbench compare records/synthetic --baseline loss=cce_dice --by flagged
      workbench compare records/synthetic --tune train.lr
      workbench compare records/liver records/spleen --metric dice,hd95
      workbench compare records/liver --layout paper --rename loss=focal=Focal --format latex
    """
    from workbench.analysis.compare import compare
    from workbench.analysis.tuning import tunable_setting
    from workbench.store.store import Store

    records = [Store(store, attributes) for store in stores]
    asked = baseline, arms, metric or "dice", by, split, margin, trust_imports, columns
    table = compare(records, *asked, tune, rename, layout)
    advise = format is Format.table and not (tune or arms or split == "val")
    if advise and (key := tunable_setting(records[0].arms)):
        table.notes.append(
            f"Do not pick {key} by these scores. With --tune {key}, the validation cases pick it."
        )
    if columns and format in (Format.csv, Format.json):
        note("CSV and JSON carry every column, whatever --columns says.")
    options.show(table, format)
