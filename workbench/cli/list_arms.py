from workbench.cli import options
from workbench.cli.options import Format


def command(store: options.StorePath, format: options.FormatOption = Format.table) -> None:
    """List a store's runs, with their state and cost.

    \b
    Example:
      workbench list records/synthetic
    """
    from workbench.analysis.listing import list_runs
    from workbench.store.store import Store

    options.show(list_runs(Store(store)), format)
