from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from workbench.cli import options
from workbench.messages import count, note, some


def command(
    store: options.StorePath,
    destination: Annotated[Path, Argument(metavar="DEST", help="A folder to create.")],
    keep_attributes: Annotated[
        str | None,
        Option(metavar="A,B", help="The case attributes to share. `subject` always stays."),
    ] = None,
    keep_names: Annotated[
        bool, Option("--keep-names", help="For public data: real names of cases and subjects.")
    ] = False,
    attributes: options.AttributesOption = None,
) -> None:
    """Copy a store's scores for sharing, without weights, masks, paths or names.

    \b
    Example:
      workbench export records/clinic to-share --keep-attributes site
      workbench export records/chase records/published/chase --keep-names
    """
    from workbench.analysis.panel import attribute_names
    from workbench.store.export import export_store
    from workbench.store.store import Store

    records = Store(store, attributes)
    dropped = export_store(records, destination, attribute_names(keep_attributes), keep_names)
    runs = count(sum(len(arm.runs) for arm in records.versions), "run")
    names = "real names" if keep_names else "pseudonyms"
    print(f"Exported {runs} to {destination}, with {names} for cases and subjects.")
    if dropped:
        note(f"Attributes left out: {some(dropped, 20)}. --keep-attributes shares them.")
