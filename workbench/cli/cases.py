from typing import Annotated

from typer import Option

from workbench.cli import options
from workbench.cli.options import Format


def command(
    store: options.StorePath,
    arms: options.ArmsOption = None,
    metric: Annotated[
        str | None, Option(help="Only this metric. Default: all; dice for --worst and --pooled.")
    ] = None,
    split: options.SplitOption = None,
    summary: Annotated[
        bool, Option("--summary", help="Mean, SD, median and worst case of each arm.")
    ] = False,
    worst: Annotated[
        int | None, Option(metavar="N", min=1, help="Each arm's N worst cases.")
    ] = None,
    by: options.ByOption = None,
    pooled: Annotated[
        bool, Option("--pooled", help="A summary that adds the score of the summed counts.")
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
