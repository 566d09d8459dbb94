from workbench.cli import options
from workbench.cli.options import Format, Split


def command(
    store: options.StorePath,
    baseline: options.BaselineOption = None,
    arms: options.ArmsOption = None,
    metric: options.MetricOption = "dice",
    by: options.ByOption = None,
    split: options.SplitOption = Split.test,
    margin: options.MarginOption = None,
    attributes: options.AttributesOption = None,
    trust_imports: options.TrustImportsOption = False,
    format: options.FormatOption = Format.table,
) -> None:
    """Print each arm's paired difference from the baseline.

    \b
    Example:
      workbench compare records/synthetic --baseline loss=cce_dice --by flagged
    """
    from workbench.report.compare import compare
    from workbench.store.store import Store

    table = compare(
        Store(store, attributes), baseline, arms, metric, by, split.value, margin, trust_imports
    )
    options.show(table, format)
