import sys
from pathlib import Path
from typing import Annotated

from typer import Argument

from workbench.cli import main, options
from workbench.cli.options import Format


def command(
    reader: Annotated[
        str,
        Argument(
            metavar="READER",
            help="One of losses, boundary, tiling, quality, cldice and anatomy3, or a .py file.",
        ),
    ],
    store: Annotated[
        Path | None,
        Argument(
            metavar="[STORE]",
            help="A folder of records. Default: the published CHASE_DB1 study of a checkout.",
        ),
    ] = None,
    attributes: options.AttributesOption = None,
    format: options.FormatOption = Format.table,
) -> None:
    """Print the tables of a study's reader.

    \b
    Example:
      workbench read losses records/fives --format latex
    """
    from workbench.analysis.readers import load_reader, published_store
    from workbench.store.store import Store

    tables = load_reader(reader)
    path = store or tables.store or published_store()
    options.show_all(tables(Store(path, attributes)), format)


def run_reader(script: str) -> None:
    """Give a reader script the command line of `workbench read`."""
    main(["read", script, *sys.argv[1:]])
