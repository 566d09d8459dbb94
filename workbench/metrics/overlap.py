"""Metrics of overlap, and the counts themselves."""

from workbench.metrics.formula import (
    HIGHER,
    LOWER,
    NEITHER,
    Parameter,
    RuledOut,
    choice,
    formula,
)
from workbench.metrics.pair import Pair
from workbench.metrics.skeleton import skeleton

PEELS = Parameter("a whole number from 0, or all", ("all",), lambda n: n >= 0 and n.is_integer())
BETA = Parameter("a number from 0.001 to 1000", allows=lambda beta: 1e-3 <= beta <= 1e3)
VOLUME_UNIT = choice("voxel", "ml")


@formula(HIGHER, "DICE")
def dice(pair: Pair) -> float:
    """Twice the overlap over the sum of both sizes"""
    tp, fp, fn, _ = pair.counts
    return 2 * tp / (2 * tp + fp + fn)


@formula(HIGHER, "JACRD")
def iou(pair: Pair) -> float:
    """Overlap over union (Jaccard)"""
    tp, fp, fn, _ = pair.counts
    return tp / (tp + fp + fn)


@formula(HIGHER, "PRCISON")
def precision(pair: Pair) -> float:
    """Share of the prediction inside the reference"""
    tp, fp, _, _ = pair.counts
    return tp / (tp + fp) if tp else 0.0


@formula(HIGHER, "SNSVTY")
def recall(pair: Pair) -> float:
    """Share of the reference found (sensitivity)"""
    tp, _, fn, _ = pair.counts
    return tp / (tp + fn)


@formula(HIGHER, peels=PEELS, erosion=choice("cross", "square"))
def cldice(pair: Pair, *, peels: float | str = "all", erosion: str = "cross") -> float:
    """Centreline Dice: each skeleton inside the other mask"""
    rule = None if peels == "all" else int(peels), erosion == "square"
    true_line = skeleton(pair.reference, *rule)
    if not true_line.any():
        raise RuledOut
    sensitivity = (true_line & pair.prediction).count / true_line.count
    predicted_line = skeleton(pair.prediction, *rule)
    if not (sensitivity and predicted_line.any()):
        return 0.0
    correct = (predicted_line & pair.reference).count / predicted_line.count
    return 2 * correct * sensitivity / (correct + sensitivity)


@formula(HIGHER, "FMEASR", beta=BETA)
def f_measure(pair: Pair, *, beta: float = 1.0) -> float:
    """F-score; recall weighs beta times precision"""
    tp, fp, fn, _ = pair.counts
    return (1 + beta**2) * tp / ((1 + beta**2) * tp + beta**2 * fn + fp)


@formula(HIGHER, "SPCFTY", missed="1", counts_empty=True, version=2)
def specificity(pair: Pair) -> float:
    """Share of the background left as background"""
    _, fp, _, tn = pair.counts
    return tn / (tn + fp)


@formula(LOWER, "FALLOUT", counts_empty=True, version=2)
def fallout(pair: Pair) -> float:
    """Share of the background marked as the structure"""
    _, fp, _, tn = pair.counts
    return fp / (tn + fp)


@formula(HIGHER, "ACURCY", missed="by formula", counts_empty=True, version=2)
def accuracy(pair: Pair) -> float:
    """Share of all voxels labelled rightly"""
    tp, _, _, tn = pair.counts
    return (tp + tn) / pair.voxels


@formula(HIGHER, "AUC", missed="by formula")
def balanced_accuracy(pair: Pair) -> float:
    """Mean of recall and specificity"""
    return (recall(pair) + specificity(pair)) / 2


@formula(HIGHER, "VOLSMTY")
def volume_similarity(pair: Pair) -> float:
    """1 minus the sizes' difference over their sum"""
    tp, fp, fn, _ = pair.counts
    return 1 - abs(fn - fp) / (2 * tp + fp + fn)


@formula(NEITHER, "TP", measured_in="voxel", counts_empty=True, version=2)
def tp(pair: Pair) -> float:
    """Voxels in both masks"""
    return pair.counts[0]


@formula(NEITHER, "FP", measured_in="voxel", counts_empty=True, version=2)
def fp(pair: Pair) -> float:
    """Voxels in the prediction alone"""
    return pair.counts[1]


@formula(NEITHER, "FN", measured_in="voxel", missed="by formula", counts_empty=True, version=2)
def fn(pair: Pair) -> float:
    """Voxels in the reference alone"""
    return pair.counts[2]


@formula(NEITHER, "TN", measured_in="voxel", missed="by formula", counts_empty=True, version=2)
def tn(pair: Pair) -> float:
    """Voxels in neither mask"""
    return pair.counts[3]


@formula(NEITHER, "REFVOL", missed="by formula", counts_empty=True, version=2, unit=VOLUME_UNIT)
def reference_volume(pair: Pair, *, unit: str = "voxel") -> float:
    """Size of the reference"""
    return pair.grid.volume(pair.reference.count, unit)


@formula(NEITHER, "SEGVOL", counts_empty=True, version=2, unit=VOLUME_UNIT)
def prediction_volume(pair: Pair, *, unit: str = "voxel") -> float:
    """Size of the prediction"""
    return pair.grid.volume(pair.prediction.count, unit)
