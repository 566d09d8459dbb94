from typing import Annotated

from typer import Option

from workbench.cli import options
from workbench.cli.options import Format


def command(
    store: options.StorePath,
    arms: options.ArmsOption = None,
    metric: Annotated[
        str | None,
        Option(
            metavar="METRIC",
            help="Read only this metric. Default: all; dice for --worst and --pooled.",
        ),
    ] = None,
    split: options.SplitOption = None,
    summary: Annotated[
        bool, Option("--summary", help="Give each arm's mean, SD, median and worst case.")
    ] = False,
    worst: Annotated[
        int | None, Option(metavar="N", min=1, help="List each arm's N worst cases.")
    ] = None,
    by: options.ByOption = None,
    pooled: Annotated[
        bool,
        Option("--pooled", help="Add to the summary the score of all the cases' pixels together."),
    ] = False,
    attributes: options.AttributesOption = None,
    rename: options.RenameOption = None,
    format: options.FormatOption = Format.table,
) -> None:
    """Print per-case scores, or their summary.

    \b
    Example:
      workbench cases records/synthetic --worst 3
      workbench cases records/synthetic --pooled --by disease
    """
    from workbench.analysis.cases import cases
    from workbench.store.store import Store

    table = cases(Store(store, attributes), arms, metric, split, summary, worst, by, pooled, rename)
    options.show(table, format)
