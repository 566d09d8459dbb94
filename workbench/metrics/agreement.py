"""Metrics that treat the two masks as two raters, or as two partitions of the image."""

import math

from workbench.metrics.formula import HIGHER, LOWER, formula
from workbench.metrics.pair import Pair


@formula(HIGHER, "KAPPA")
def kappa(pair: Pair) -> float:
    """Cohen's kappa: accuracy beyond chance"""
    tp, fp, fn, tn = pair.counts
    n = pair.voxels
    chance = (tn + fn) * (tn + fp) + (tp + fp) * (tp + fn)
    return (n * (tp + tn) - chance) / (n * n - chance)


@formula(HIGHER, "RNDIND", missed="by formula", counts_empty=True, version=2)
def rand_index(pair: Pair) -> float:
    """Share of voxel pairs that both masks join or both part"""
    both, reference, prediction, total = _joined_pairs(pair)
    return (total + 2 * both - reference - prediction) / total


@formula(HIGHER, "ADJRIND")
def adjusted_rand_index(pair: Pair) -> float:
    """Rand index beyond chance"""
    both, reference, prediction, total = _joined_pairs(pair)
    chance = 2 * reference * prediction
    return (2 * both * total - chance) / ((reference + prediction) * total - chance)


@formula(HIGHER, "MUTINF", measured_in="bit")
def mutual_information(pair: Pair) -> float:
    """Information that the masks share"""
    margins, joint = _entropies(pair)
    return max(margins - joint, 0.0)


@formula(LOWER, "VARINFO", measured_in="bit", missed="by formula", counts_empty=True, version=2)
def variation_of_information(pair: Pair) -> float:
    """Information that the masks do not share"""
    margins, joint = _entropies(pair)
    return max(2 * joint - margins, 0.0)


@formula(LOWER, "GCOERR", missed="by formula", counts_empty=True, version=2)
def global_consistency_error(pair: Pair) -> float:
    """How far either mask is from refining the other"""
    tp, fp, fn, tn = pair.counts

    def error(wrong: int, right: int) -> float:
        return wrong * (wrong + 2 * right) / (right + wrong) if wrong else 0.0

    return min(error(fn, tp) + error(fp, tn), error(fp, tp) + error(fn, tn)) / pair.voxels


@formula(HIGHER, "ICCORR", missed="by formula")
def intraclass_correlation(pair: Pair) -> float:
    """Intraclass correlation of the two masks"""
    tp, fp, fn, _ = pair.counts
    n, wrong = pair.voxels, fp + fn
    # Both mean squares times 2n(n - 1), which keeps them whole numbers.
    between = n * (4 * tp + wrong) - (2 * tp + wrong) ** 2
    within = (n - 1) * wrong
    return (between - within) / (between + within)


@formula(LOWER, "PROBDST", missed="undefined")
def probabilistic_distance(pair: Pair) -> float:
    """Wrong voxels over twice the overlap"""
    tp, fp, fn, _ = pair.counts
    return (fp + fn) / (2 * tp)


def _joined_pairs(pair: Pair) -> tuple[int, int, int, int]:
    """The voxel pairs that share a class in both masks, the reference, the prediction; and all."""
    tp, fp, fn, tn = pair.counts

    def within(*sizes: int) -> int:
        return sum(math.comb(size, 2) for size in sizes)

    both = within(tp, fp, fn, tn)
    return both, within(tp + fn, tn + fp), within(tp + fp, tn + fn), within(pair.voxels)


def _entropies(pair: Pair) -> tuple[float, float]:
    """The sum of the two masks' entropies, and their joint entropy."""
    tp, fp, fn, tn = pair.counts
    n = pair.voxels

    def entropy(*sizes: int) -> float:
        return sum(size / n * math.log2(n / size) for size in sizes if size)

    return entropy(tp + fn, tn + fp) + entropy(tp + fp, tn + fn), entropy(tp, fp, fn, tn)
