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


ArmArgument = Annotated[str, Argument(metavar="ARM", help="A trained arm, such as loss=focal.")]
SeedOption = Annotated[
    int | None, Option(metavar="N", help="The seed whose weights are used. Default: the lowest.")
]
FoldOption = Annotated[
    str | None, Option(metavar="NAME", help="Use only this fold. Default: average all the folds.")
]
ConfigDirOption = Annotated[
    Path | None,
    Option(metavar="DIR", help="The folder with your own model's code, as in the sweep."),
]


def command(
    store: options.StorePath,
    arm: ArmArgument,
    images: Annotated[list[Path], Argument(metavar="IMAGES", help="Image files, or folders.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where the masks go.", show_default=False)],
    seed: SeedOption = None,
    fold: FoldOption = None,
    probabilities: Annotated[
        bool, Option("--probabilities", help="Also write each class's probabilities, as .npz.")
    ] = False,
    device: Annotated[
        Device, Option(help="auto takes an NVIDIA GPU if there is one.")
    ] = Device.auto,
    config_dir: ConfigDirOption = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace masks that are already there.")
    ] = False,
) -> None:
    """Segment new images with a trained arm.

    Each mask has its image's name and size. It is a PNG for a picture, and a volume for a volume.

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
