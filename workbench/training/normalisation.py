"""How a case's intensities become the network's input. No torch."""

import cv2
import numpy as np

from workbench.training.settings import TrainSettings


def normalisation(image: np.ndarray, train: TrainSettings) -> np.ndarray:
    """Rows of offset, gain, lowest and highest value, with a column for each channel.

    The network sees (clipped pixel - offset) * gain.
    """
    channels = image.shape[-1]
    if train.normalise == "scale":
        offset: np.ndarray = np.zeros(channels)
        spread: np.ndarray = np.full(
            channels, np.iinfo(image.dtype).max if image.dtype.kind == "u" else 1
        )
    else:
        offset, spread = (each.ravel() for each in cv2.meanStdDev(image.reshape(1, -1, channels)))
    unclipped = np.full(channels, np.finfo(np.float32).max)
    rows = np.array([offset, 1 / np.where(spread > 0, spread, 1), -unclipped, unclipped])
    for channel, levels in enumerate(train.ct_levels or []):
        if levels and train.normalise == "ct":
            low, high, mean, sd = levels
            rows[:, channel] = mean, 1 / sd, low, high
    return rows.astype(np.float32)


def padding(image: np.ndarray, factors: np.ndarray, train: TrainSettings) -> np.ndarray:
    """What each channel holds beyond the case's edge."""
    if train.sampling == "random":
        # The network sees 0, as beyond every patch. A dark rim that it never met draws false marks.
        return factors[0]
    if image.dtype.kind == "f":  # a scan's channels have no common scale
        return image.reshape(-1, image.shape[-1]).min(0)
    return np.full(image.shape[-1], image.min())  # in a faint image, black lies many SDs away
