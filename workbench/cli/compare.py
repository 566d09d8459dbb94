from typing import Annotated

from typer import Option

from workbench.cli import options
from workbench.cli.options import Format
from workbench.messages import note


def command(
    store: options.StorePath,
    baseline: options.BaselineOption = None,
    arms: options.ArmsOption = None,
    metric: Annotated[
        list[str] | None,
        Option("--metric", "--metrics", metavar="A,B", help="Such as dice,hd95. Default: dice."),
    ] = None,
    by: options.ByOption = None,
    split: options.SplitOption = None,
    margin: options.MarginOption = None,
    attributes: options.AttributesOption = None,
    trust_imports: options.TrustImportsOption = False,
    columns: Annotated[
        list[str] | None,
        Option(metavar="A,B", help="Those to show, such as arm,mean,sd,interval,verdict."),
    ] = None,
    format: options.FormatOption = Format.table,
) -> None:
    """Print each arm's paired difference from the baseline.

    \b
    Example:
      workbench compare records/synthetic --baseline loss=cce_dice --by flagged
      workbench compare records/liver --metric dice,hd95 --columns arm,mean,sd --format latex
    """
    from workbench.analysis.compare import compare
    from workbench.store.store import Store

    records, metrics = Store(store, attributes), metric or "dice"
    table = compare(records, baseline, arms, metrics, by, split, margin, trust_imports, columns)
    if columns and format in (Format.csv, Format.json):
        note("CSV and JSON carry every column, whatever --columns says.")
    options.show(table, format)
