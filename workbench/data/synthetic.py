"""Generated retinas: branching vessels, disease-like groups, and some dark or blurred cases."""

from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np

from workbench.data.cache import cached, source_digest
from workbench.data.spec import SPLITS, DataSpec, ListedCase
from workbench.messages import UserError

DISEASES = ("normal", "drusen", "bleeds", "cupping")
FLAGGED_EVERY = 3  # shares no factor with the number of diseases, so each has flagged cases
FINE = 4  # vessels are drawn this much larger and then shrunk, for soft edges
# Pixels by which a mask strays from its vessels, as a traced one does. Edges are then uncertain,
# and losses differ in how they settle them.
TREMOR = 0.8
SIZES = range(32, 4097)
DRAWING_DIGEST = source_digest("data/synthetic")[:12]


def list_cases(spec: DataSpec) -> list[ListedCase]:
    counts = spec.train_cases, spec.val_cases, spec.test_cases
    if spec.size not in SIZES or not all(counts):
        raise UserError(
            "data=synthetic needs data.size from 32 to 4096, and a number for each of "
            "data.train_cases, data.val_cases and data.test_cases."
        )
    return [
        _case(split, index, spec.size or 0)
        for split, number in zip(SPLITS, counts, strict=True)
        for index in range(number or 0)
    ]


def _case(split: str, index: int, size: int) -> ListedCase:
    disease, flagged = DISEASES[index % len(DISEASES)], index % FLAGGED_EVERY == 1
    rng = np.random.default_rng([SPLITS.index(split), index])
    pictures = cache(lambda: draw_retina(rng, size, disease, flagged))

    def write(which: int, draft: Path) -> None:
        draft.write_bytes(cv2.imencode(".png", pictures()[which])[1].tobytes())

    name = f"{split}_{index:03}"
    stem = f"retina_{DRAWING_DIGEST}_{size}-{name}"
    image, mask = (cached(f"{stem}-{which}.png", partial(write, which)) for which in (0, 1))
    return ListedCase(
        name, split, image, mask, {"disease": disease, "flagged": str(flagged).lower()}
    )


def draw_retina(
    rng: np.random.Generator, size: int, disease: str, flagged: bool
) -> tuple[np.ndarray, np.ndarray]:
    """An 8-bit photograph, in OpenCV's blue-green-red order, and its vessel mask."""
    y, x = (np.mgrid[:size, :size].astype(np.float32) + 0.5) / size
    radius = np.hypot(x - 0.5, y - 0.5)
    disc = np.array([rng.choice([0.3, 0.7]), 0.5]) + rng.normal(0, 0.03, 2)
    cover, depth = _vessels(rng, size, disc, narrowed=disease == "cupping")

    def blob(centre: np.ndarray, spread: float) -> np.ndarray:
        return np.exp(-((x - centre[0]) ** 2 + (y - centre[1]) ** 2) / (2 * spread**2))

    def mottle(cells: int) -> np.ndarray:
        coarse = rng.standard_normal((cells, cells), np.float32)
        return cv2.resize(coarse, (size, size), interpolation=cv2.INTER_CUBIC)

    light = 1 - 1.2 * radius**2 + 0.05 * mottle(5) + 0.025 * mottle(size // 5)
    light += 0.6 * blob(disc, 0.07 if disease == "cupping" else 0.045)
    for _ in range({"drusen": 20, "bleeds": 14}.get(disease, 0)):
        spot = blob(rng.uniform(0.15, 0.85, 2), rng.uniform(1, 2.5) / size)
        light += spot * (0.35 if disease == "drusen" else -0.35)
    colour = np.array([0.18, 0.42, 0.78]) * rng.uniform(0.85, 1.1, 3)
    image = light[..., None] * colour * (1 - depth[..., None] * np.array([0.7, 1.0, 0.55]))
    if flagged and rng.random() < 0.5:
        image *= rng.uniform(0.35, 0.55)
    elif flagged:
        image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.9, 1.4))
    inside = radius < 0.49
    image = (image + rng.normal(0, 0.018, image.shape)) * inside[..., None]
    traced_x, traced_y = (size * along - 0.5 + TREMOR * mottle(size // 10) for along in (x, y))
    mask = (cv2.remap(cover, traced_x, traced_y, cv2.INTER_LINEAR) >= 0.5) & inside
    return (image.clip(0, 1) * 255).round().astype(np.uint8), mask.astype(np.uint8) * 255


def _vessels(
    rng: np.random.Generator, size: int, disc: np.ndarray, narrowed: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's share covered by vessel, and how much they darken it: thin ones hardly do."""
    canvas = np.zeros((size * FINE, size * FINE, 2), np.uint8)
    trunk = (4.5 if narrowed else 5.5) * (size / 192) ** 0.5
    angles = rng.uniform(0, 2 * np.pi) + np.arange(5) * 2 * np.pi / 5
    growing = [(disc * size, angle, trunk * rng.uniform(0.75, 1.1)) for angle in angles]
    while growing:
        point, angle, width = growing.pop(0)
        bend = rng.normal(0, 0.05)
        for _ in range(rng.integers(5, 11)):
            angle += bend + rng.normal(0, 0.13)
            after = point + size / 48 * np.array([np.cos(angle), np.sin(angle)])
            ends = [(int(x * FINE), int(y * FINE)) for x, y in (point, after)]
            darkness = min(0.2 + 0.06 * width, 0.5) * 255
            cv2.line(canvas, ends[0], ends[1], (255, darkness), max(1, round(width * FINE)))
            point = after
        if np.hypot(*(point / size - 0.5)) < 0.5:
            side = rng.choice([-1, 1])
            for turn, share in (-0.25, rng.uniform(0.72, 0.88)), (0.8, rng.uniform(0.5, 0.7)):
                if width * share > 1.2:
                    growing.append((point, angle + side * turn, width * share))
    shrunk = cv2.resize(canvas, (size, size), interpolation=cv2.INTER_AREA) / 255
    return shrunk[..., 0], shrunk[..., 1]
