"""Metrics of distance. A missed structure is as far off as the image's diagonal."""

import math

import numpy as np

from workbench.metrics.bits import Bits
from workbench.metrics.formula import HIGHER, LOWER, Parameter, choice, formula
from workbench.metrics.pair import Pair

UNIT = choice("mm", "voxel")
TOLERANCE = Parameter("a distance of 0 or more", allows=lambda distance: distance >= 0)
PERCENTILE = Parameter("a number above 1, up to 100", allows=lambda share: 1 < share <= 100)
SPACING_SLACK = 1e-6  # headers hold spacings as float32


@formula(LOWER, missed="diagonal", unit=UNIT)
def hd(pair: Pair, *, unit: str = "mm") -> float:
    """Hausdorff distance between the surfaces"""
    return max(way.max() for way in pair.distances(unit).between_surfaces)


@formula(LOWER, missed="diagonal", unit=UNIT)
def hd95(pair: Pair, *, unit: str = "mm") -> float:
    """The larger directed 95th percentile between the surfaces"""
    return max(_percentile(way, 95) for way in pair.distances(unit).between_surfaces)


@formula(LOWER, missed="diagonal", unit=UNIT)
def assd(pair: Pair, *, unit: str = "mm") -> float:
    """Mean distance between the surfaces, both ways pooled"""
    return np.concatenate(pair.distances(unit).between_surfaces).mean()


@formula(HIGHER, tolerance=TOLERANCE, unit=UNIT)
def nsd(pair: Pair, *, tolerance: float = 1.0, unit: str = "mm") -> float:
    """Share of both surfaces within a tolerance of the other"""
    if pair.missed:
        return 0.0
    distances = np.concatenate(pair.distances(unit).between_surfaces)
    return (distances <= tolerance * (1 + SPACING_SLACK)).mean()


@formula(LOWER, "AVGDIST", missed="diagonal", unit=UNIT)
def avg_hausdorff(pair: Pair, *, unit: str = "mm") -> float:
    """Mean of the two directed means over all mask voxels"""
    lost, added = pair.distances(unit).of_errors
    return (lost.sum() / pair.reference.count + added.sum() / pair.prediction.count) / 2


@formula(LOWER, "bAVD", missed="undefined", unit=UNIT)
def balanced_avg_hausdorff(pair: Pair, *, unit: str = "mm") -> float:
    """Both directed sums over twice the reference's size"""
    lost, added = pair.distances(unit).of_errors
    return (lost.sum() + added.sum()) / (2 * pair.reference.count)


@formula(LOWER, "HDRFDST", missed="diagonal", percentile=PERCENTILE, unit=UNIT)
def solid_hausdorff(pair: Pair, *, percentile: float = 100.0, unit: str = "mm") -> float:
    """Hausdorff distance over all mask voxels"""
    overlap = pair.counts[0]
    return max(_percentile(way, percentile, overlap) for way in pair.distances(unit).of_errors)


@formula(LOWER, "MAHLNBS", missed="undefined")
def mahalanobis(pair: Pair) -> float:
    """Distance between the centroids, in pooled deviations"""
    centre, scatter = _moments(pair.reference)
    other_centre, other_scatter = _moments(pair.prediction)
    covariance = (scatter + other_scatter) / (pair.reference.count + pair.prediction.count)
    if np.linalg.matrix_rank(covariance) < len(covariance):
        return math.nan
    gap = centre - other_centre
    return math.sqrt(gap @ np.linalg.solve(covariance, gap))


def _percentile(distances: np.ndarray, percentile: float, zeros: int = 0) -> float:
    """The interpolated percentile of the distances and so many further zeros."""
    place = (distances.size + zeros - 1) * (percentile / 100) - zeros
    below, above = (
        np.partition(distances, rank)[rank] if rank >= 0 else 0.0
        for rank in (math.floor(place), math.ceil(place))
    )
    return below + (above - below) * (place % 1)


def _moments(mask: Bits) -> tuple[np.ndarray, np.ndarray]:
    """The centroid and the scatter matrix, from sums over each row of the mask."""
    voxels = mask.unpack().view(np.uint8)
    rows = voxels.reshape(-1, mask.width)
    columns = np.arange(mask.width)
    sizes = np.bitwise_count(mask.words).sum(axis=-1, dtype=np.int64).ravel()
    # Sums of indices over a row: its size times its own index, and then the columns'.
    places = np.indices(voxels.shape[:-1]).reshape(voxels.ndim - 1, len(rows))
    sums = np.vstack([places * sizes, np.einsum("rc,c->r", rows, columns)])
    products = np.empty((voxels.ndim, voxels.ndim), object)  # whole numbers, so flat stays flat
    products[:-1] = places @ sums.T
    products[-1, :-1] = products[:-1, -1]
    products[-1, -1] = int(rows.sum(axis=0, dtype=np.uint32) @ columns**2)
    totals = sums.sum(axis=1).astype(object)
    scatter = (products * mask.count - np.outer(totals, totals)) / mask.count
    return (totals / mask.count).astype(float), scatter.astype(float)
