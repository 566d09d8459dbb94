from workbench.cli import options
from workbench.cli.options import Format


def command(
    store: options.StorePath,
    rename: options.RenameOption = None,
    format: options.FormatOption = Format.table,
) -> None:
    """List a store's runs, with their state and cost.

    \b
    Example:
      workbench list records/synthetic
    """
    from workbench.analysis.listing import list_runs
    from workbench.analysis.view import open_views

    options.show(list_runs(*open_views(store, rename=rename)), format)
