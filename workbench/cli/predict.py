from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from workbench.cli import options
from workbench.messages import count


def command(
    store: options.StorePath,
    arm: Annotated[str, Argument(metavar="ARM", help="A trained arm, such as loss=focal.")],
    images: Annotated[list[Path], Argument(metavar="IMAGES", help="Pictures, or a folder.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where the masks go.", show_default=False)],
    seed: Annotated[
        int | None, Option(metavar="N", help="Whose weights. Default: the lowest seed's.")
    ] = None,
    config_dir: Annotated[
        Path | None, Option(metavar="DIR", help="Where your own model's code lies.")
    ] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace masks that are already there.")
    ] = False,
) -> None:
    """Write masks for new images, with an arm's kept weights.

    Each is a PNG of its image's name and size.

    \b
    Example:
      workbench predict records/chase loss=cce_dice new_images --out masks
    """
    from workbench.store.store import Store
    from workbench.sweep.entry import find_user_code
    from workbench.trainers.predicting import predict

    find_user_code(config_dir)
    written = predict(Store(store), arm, images, out, seed, overwrite)
    print(f"Wrote {count(len(written), 'mask')} to {out}.")
