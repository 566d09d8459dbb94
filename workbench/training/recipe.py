"""What follows from an arm's settings and its training cases. Importing this costs no torch."""

from workbench.data.dataset import Dataset
from workbench.training.settings import ArmSettings, Budget

PIXELS_A_THREAD = 2**17  # of a batch: below this, runs side by side beat threads within one
MOST_THREADS = 8


def budget(settings: ArmSettings, dataset: Dataset) -> Budget:
    cases = dataset.split("train")
    return settings.train.budget(sum(settings.grid.training_tiles(*c.mask.shape) for c in cases))


def useful_threads(settings: ArmSettings) -> int:
    """Set by the arm, never by the sweep: CPU arithmetic depends on it."""
    pixels = settings.train.batch_size * settings.grid.size**2
    return max(1, min(pixels // PIXELS_A_THREAD, MOST_THREADS))
