from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from workbench.cli import options
from workbench.messages import count


class Device(StrEnum):
    auto = "auto"
    cpu = "cpu"
    cuda = "cuda"
    mps = "mps"


def command(
    store: options.StorePath,
    arm: Annotated[str, Argument(metavar="ARM", help="A trained arm, such as loss=focal.")],
    images: Annotated[list[Path], Argument(metavar="IMAGES", help="Image files, or folders.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where the masks go.", show_default=False)],
    seed: Annotated[
        int | None, Option(metavar="N", help="Whose weights. Default: the lowest seed's.")
    ] = None,
    fold: Annotated[
        str | None, Option(metavar="NAME", help="One fold's weights. Default: the mean of all.")
    ] = None,
    probabilities: Annotated[
        bool, Option("--probabilities", help="Also write each class's probabilities, as .npz.")
    ] = False,
    device: Annotated[Device, Option(help="auto: a CUDA card if there is one.")] = Device.auto,
    config_dir: Annotated[
        Path | None, Option(metavar="DIR", help="Where your own model's code lies.")
    ] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace masks that are already there.")
    ] = False,
) -> None:
    """Write masks for new images, with an arm's kept weights.

    Each has its image's name and grid: a PNG for a picture, a volume for a volume.

    \b
    Example:
      workbench predict records/chase loss=cce_dice new_images --out masks
    """
    from workbench.store.store import Store
    from workbench.sweep.entry import find_user_code
    from workbench.trainers.predicting import predict

    find_user_code(config_dir)
    written = predict(Store(store), arm, images, out, seed, overwrite, fold, probabilities, device)
    print(f"Wrote {count(len(written), 'mask')} to {out}.")
