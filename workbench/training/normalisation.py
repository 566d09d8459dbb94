"""How a case's intensities become the network's input. No torch."""

import cv2
import numpy as np

from workbench.training.settings import TrainSettings

DARK = 0.1  # of the way from the darkest value to a bright one
SAMPLE = 2**18  # pixels that are enough for a percentile


def normalisation(image: np.ndarray, train: TrainSettings) -> np.ndarray:
    """Rows of offset, gain, lowest and highest value, with a column for each channel.

    The network sees (clipped pixel - offset) * gain.
    """
    channels = image.shape[-1]
    if train.normalise == "scale":
        offset = np.zeros(channels)
        spread = np.full(channels, np.iinfo(image.dtype).max if image.dtype.kind == "u" else 1)
    else:
        pixels = image.reshape(-1, channels)
        if train.normalise == "field_of_view":
            pixels = sample(pixels)
            pixels = pixels[lit] if (lit := is_lit(pixels)).any() else pixels
        offset, spread = (each.ravel() for each in cv2.meanStdDev(pixels[None]))
    unclipped = np.full(channels, np.finfo(np.float32).max)
    rows = np.array([offset, 1 / np.where(spread > 0, spread, 1), -unclipped, unclipped])
    for channel, levels in enumerate(train.ct_levels or []):
        if levels and train.normalise == "ct":
            low, high, mean, sd = levels
            rows[:, channel] = mean, 1 / sd, low, high
    return rows.astype(np.float32)


def sample(pixels: np.ndarray) -> np.ndarray:
    """Some rows, the same ones each time."""
    if len(pixels) <= SAMPLE:
        return pixels
    return pixels[np.sort(np.random.default_rng(0).integers(len(pixels), size=SAMPLE))]


def is_lit(pixels: np.ndarray) -> np.ndarray:
    """Which rows of (pixel, channel) are not the dark surround of a camera's or scanner's view."""
    brightness = pixels.max(axis=1)
    darkest, bright = np.percentile(brightness, [0.5, 90])
    return brightness > darkest + DARK * (bright - darkest)
