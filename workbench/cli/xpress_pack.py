from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from workbench.cli.xpress import Mode


def command(
    volume: Annotated[
        Path, Argument(metavar="VOLUME", help="An HDF5 file of labels at 33 nm, axes z, y, x.")
    ],
    out: Annotated[Path, Option(metavar="FILE.zip", help="Where to write the submission.")],
    mode: Annotated[Mode, Option(help="The region to crop to.")] = Mode.test,
    dataset: Annotated[
        str | None, Option(metavar="NAME", help="Needed if the file holds several.")
    ] = None,
    offset: Annotated[
        tuple[int, int, int] | None,
        Option(metavar="Z Y X", help="Where the volume starts, in nm. Default: its attribute."),
    ] = None,
) -> None:
    """Make an XPRESS submission from a segmentation at 33 nm.

    \b
    Example:
      workbench xpress-pack segmentation.h5 --mode test --out submission.zip
    """
    from workbench.challenges.xpress.packing import pack
    from workbench.challenges.xpress.submission import check_submission

    pack(volume, out, mode, dataset, offset)
    print(check_submission(out, mode))
