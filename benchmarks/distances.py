"""hd95 and assd together, against surface-distance and MONAI, on easy and on awkward masks."""

import time
import warnings
from collections.abc import Callable, Iterator

import numpy as np
import surface_distance
import torch
from monai.metrics import compute_average_surface_distance, compute_hausdorff_distance

from workbench.metrics.catalogue import parse_metrics
from workbench.metrics.structures import score_structures

CT = (512, 512, 200)
SMALL = (256, 256, 100)  # the peers are too slow to run the awkward cases at full size
SPACING = (0.8, 0.8, 2.5)

Masks = tuple[np.ndarray, np.ndarray]


def draw_ellipsoid(image: np.ndarray, centre: np.ndarray, radii: np.ndarray, label: int) -> None:
    low = np.maximum(centre - radii, 0).astype(int)
    box = tuple(map(slice, low, np.minimum(centre + radii + 1, image.shape).astype(int)))
    reach = sum(
        ((axis - c) / r) ** 2 for axis, c, r in zip(np.ogrid[box], centre, radii, strict=True)
    )
    image[box][reach <= 1] = label


def blank(shape: tuple[int, ...]) -> Masks:
    return np.zeros(shape, np.uint8), np.zeros(shape, np.uint8)


def organs(rng: np.random.Generator) -> Masks:
    reference, prediction = blank(CT)
    for label, (row, column) in enumerate(np.ndindex(5, 4), start=1):
        centre = np.array([56 + 100 * row, 70 + 124 * column, rng.uniform(50, 150)])
        radii = rng.uniform([15, 15, 8], [45, 55, 40])
        draw_ellipsoid(reference, centre, radii, label)
        moved = centre + rng.normal(0, [2, 2, 1])
        draw_ellipsoid(prediction, moved, radii * rng.uniform(0.93, 1.07, 3), label)
    return reference, prediction


def vessels(rng: np.random.Generator, shape: tuple[int, ...]) -> Masks:
    """Winding tubes, of which the prediction loses one in ten and invents one in ten."""
    reference, prediction = blank(shape)
    for vessel in range(40):
        place, heading = rng.uniform(0, shape), rng.normal(size=len(shape))
        radii = np.full(len(shape), rng.uniform(1.5, max(shape) / 256 + 2))
        for _ in range(max(shape) // 2):
            heading = heading / np.linalg.norm(heading) + rng.normal(0, 0.08, len(shape))
            place = (place + 2 * heading) % shape
            if vessel % 10 != 0:
                draw_ellipsoid(reference, place, radii, 1)
            if vessel % 10 != 1:
                draw_ellipsoid(prediction, place + 0.8, radii * 1.1, 1)
    return reference, prediction


def noisy(rng: np.random.Generator, shape: tuple[int, ...], share: float) -> Masks:
    reference, prediction = blank(shape)
    size = np.array(shape)
    draw_ellipsoid(reference, size / 2, size / 5, 1)
    draw_ellipsoid(prediction, size / 2 + 2, size / 5, 1)
    prediction[rng.random(shape, np.float32) < share] = 1
    return reference, prediction


def far_off(shape: tuple[int, ...]) -> Masks:
    reference, prediction = blank(shape)
    size = np.array(shape)
    draw_ellipsoid(reference, size / 4, size / 5, 1)
    draw_ellipsoid(prediction, size * 3 / 4, size / 5, 1)
    return reference, prediction


def cases() -> Iterator[tuple[str, Masks]]:
    rng = np.random.default_rng(0)
    yield "20 organs", organs(rng)
    for shape in (SMALL, (2048, 2048)):
        yield "vessels", vessels(rng, shape)
        yield "noise on 0.1% of voxels", noisy(rng, shape, 0.001)
        yield "noise on 5% of voxels", noisy(rng, shape, 0.05)
        yield "far-off prediction", far_off(shape)


def each_label(reference: np.ndarray, prediction: np.ndarray) -> Iterator[Masks]:
    for label in range(1, reference.max() + 1):
        yield reference == label, prediction == label


def ours(reference: np.ndarray, prediction: np.ndarray) -> list[list[float]]:
    metrics, spacing = parse_metrics("hd95,assd"), SPACING[: reference.ndim]
    structures = score_structures(reference, prediction, metrics, spacing=spacing)
    return [[score.value for score in structure.scores] for structure in structures]


def deepmind(reference: np.ndarray, prediction: np.ndarray) -> list[list[float]]:
    values = []
    for masks in each_label(reference, prediction):
        surfaces = surface_distance.compute_surface_distances(*masks, SPACING[: reference.ndim])
        means = surface_distance.compute_average_surface_distance(surfaces)
        values.append([surface_distance.compute_robust_hausdorff(surfaces, 95), np.mean(means)])
    return values


def monai(reference: np.ndarray, prediction: np.ndarray) -> list[list[float]]:
    values = []
    options = {"include_background": True, "spacing": SPACING[: reference.ndim]}
    for masks in each_label(reference, prediction):
        truth, guess = (torch.from_numpy(mask)[None, None] for mask in masks)
        hd95 = compute_hausdorff_distance(guess, truth, percentile=95, **options)
        assd = compute_average_surface_distance(guess, truth, symmetric=True, **options)
        values.append([hd95.item(), assd.item()])
    return values


def timed(scorer: Callable[..., list[list[float]]], masks: Masks) -> tuple[float, list]:
    start = time.perf_counter()
    values = scorer(*masks)
    return time.perf_counter() - start, values


def main() -> None:
    warnings.simplefilter("ignore")  # both peers call deprecated functions
    print("| case | size | workbench | surface-distance | MONAI |\n|---|---|---|---|---|")
    for name, masks in cases():
        seconds, values = timed(ours, masks)
        peers = [timed(peer, masks) for peer in (deepmind, monai)]
        np.testing.assert_allclose(values, peers[1][1], rtol=1e-4)  # MONAI's definitions are ours
        size = " x ".join(map(str, masks[0].shape))
        cells = " | ".join(f"{theirs:.2f} s ({theirs / seconds:.1f}x)" for theirs, _ in peers)
        print(f"| {name} | {size} | {seconds:.3f} s | {cells} |", flush=True)


if __name__ == "__main__":
    main()
