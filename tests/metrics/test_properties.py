"""Random shapes, against MONAI, SimpleITK and the plain formulas in SciPy."""

import numpy as np
import pytest
from scipy import ndimage

from workbench.metrics import boxes, nearest
from workbench.metrics.bits import Bits
from workbench.metrics.catalogue import formulas, parse_metrics
from workbench.metrics.skeleton import ridges, skeleton
from workbench.metrics.structures import score_structures

# Rows that end before, on and after the end of a 64-bit word.
SHAPES = [(40, 63), (33, 64), (70, 129), (300, 20), (14, 17, 65), (30, 24, 19), (2, 40, 64)]
EVERY_METRIC = parse_metrics(formula.name for formula in formulas())
seeds = pytest.mark.parametrize("seed", range(3 * len(SHAPES)))


def random_mask(rng, shape):
    """Blobs, specks or a lump in one corner; never empty and never full."""
    field = ndimage.gaussian_filter(rng.random(shape), rng.choice([0, 1, 3, 6]))
    if rng.random() < 0.3:
        field[tuple(slice(rng.integers(1, side), None) for side in shape)] = 0
    return field >= np.quantile(field[field > 0], rng.choice([0.1, 0.5, 0.9, 0.995]))


def random_case(seed):
    rng = np.random.default_rng(seed)
    shape = SHAPES[seed % len(SHAPES)]
    spacing = rng.uniform(0.3, 4, len(shape)).tolist()
    return random_mask(rng, shape), random_mask(rng, shape), spacing


def values(reference, prediction, metrics, spacing=None):
    (structure,) = score_structures(reference, prediction, metrics, spacing=spacing)
    return [score.value for score in structure.scores]


@seeds
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_surface_metrics_match_monai(seed):
    monai, torch = pytest.importorskip("monai.metrics"), pytest.importorskip("torch")
    reference, prediction, spacing = random_case(seed)
    masks = [torch.from_numpy(mask)[None, None] for mask in (prediction, reference)]
    options = {"include_background": True, "spacing": spacing}
    expected = [
        monai.compute_hausdorff_distance(*masks, **options),
        monai.compute_hausdorff_distance(*masks, percentile=95, **options),
        monai.compute_average_surface_distance(*masks, symmetric=True, **options),
        monai.compute_surface_dice(*masks, [2.5], **options),
    ]
    found = values(reference, prediction, parse_metrics("hd,hd95,assd,nsd(tolerance=2.5)"), spacing)
    assert found == pytest.approx([value.item() for value in expected], rel=1e-5)


@seeds
def test_solid_metrics_match_simpleitk(seed):
    sitk = pytest.importorskip("SimpleITK")
    reference, prediction, spacing = random_case(seed)
    images = [sitk.GetImageFromArray(mask.astype(np.uint8)) for mask in (reference, prediction)]
    for image in images:
        image.SetSpacing(spacing[::-1])
    distance, overlap = sitk.HausdorffDistanceImageFilter(), sitk.LabelOverlapMeasuresImageFilter()
    distance.Execute(*images)
    overlap.Execute(*images)
    expected = [
        distance.GetHausdorffDistance(),
        distance.GetAverageHausdorffDistance(),
        overlap.GetDiceCoefficient(),
        overlap.GetJaccardCoefficient(),
    ]
    found = values(reference, prediction, parse_metrics("HDRFDST,AVGDIST,dice,iou"), spacing)
    assert found == pytest.approx(expected, rel=1e-5)


@seeds
def test_rarer_metrics_match_their_plain_formulas(seed):
    reference, prediction, spacing = random_case(seed)
    ways = [
        ndimage.distance_transform_edt(~target, spacing)[source]
        for source, target in [(reference, prediction), (prediction, reference)]
    ]
    points = [np.argwhere(mask) for mask in (reference, prediction)]
    covariance = sum(len(p) * np.cov(p.T, bias=True) for p in points) / sum(map(len, points))
    gap = points[0].mean(axis=0) - points[1].mean(axis=0)
    g, s = reference.astype(float), prediction.astype(float)
    within, between = np.mean((g - s) ** 2) / 2, 2 * np.var((g + s) / 2, ddof=1)
    recall, precision = s[reference].mean(), g[prediction].mean()
    expected = {
        "solid_hausdorff(percentile=90)": max(np.percentile(way, 90) for way in ways),
        "solid_hausdorff(percentile=20)": max(np.percentile(way, 20) for way in ways),
        "bAVD": np.concatenate(ways).sum() / (2 * g.sum()),
        "MAHLNBS": np.sqrt(gap @ np.linalg.inv(covariance) @ gap),
        "ICCORR": (between - within) / (between + within),
        "FMEASR(beta=2)": 5 * precision * recall / (4 * precision + recall) if recall else 0,
    }
    found = values(reference, prediction, parse_metrics(expected), spacing)
    assert found == pytest.approx(list(expected.values()), rel=1e-9, abs=1e-12)


@seeds
@pytest.mark.parametrize("kind", ["random", "whole", "extreme"])
def test_every_distance_is_exact(seed, kind, monkeypatch):
    monkeypatch.setattr(nearest, "PAIRS", 2000)  # small inputs then take every path
    monkeypatch.setattr(nearest, "CHUNK", 5000)
    target, _, spacing = random_case(seed)
    if kind == "whole":
        spacing = [1.0] * target.ndim  # many ties
    if kind == "extreme":
        spacing = np.random.default_rng(seed).permutation([0.01, 30.0, 1.0][: target.ndim]).tolist()
    everywhere = Bits.pack(np.ones_like(target)).points()
    targets = nearest.Targets(Bits.pack(target).points(), tuple(spacing), everywhere)
    found = targets.distances(everywhere)
    expected = ndimage.distance_transform_edt(~target, spacing).ravel()
    np.testing.assert_allclose(found, expected, rtol=1e-9)


def plain_skeleton(mask, peels, square):
    cube = np.ones([3] * mask.ndim, bool)
    found = np.zeros_like(mask)
    for _ in range(sum(mask.shape) if peels is None else peels + 1):
        core = ndimage.binary_erosion(mask, cube if square else None, border_value=1)
        found |= mask & ~ndimage.binary_dilation(core, cube)
        mask = core
        if not mask.any():
            break
    return found


@seeds
@pytest.mark.parametrize(("peels", "erosion"), [(0, "cross"), (2, "square"), (None, "cross")])
def test_skeleton_and_cldice_match_scipy(seed, peels, erosion):
    reference, prediction, _ = random_case(seed)
    square = erosion == "square"
    wanted, drawn = (plain_skeleton(mask, peels, square) for mask in (reference, prediction))
    np.testing.assert_array_equal(skeleton(Bits.pack(reference), peels, square).unpack(), wanted)
    expected = 0.0 if wanted.any() else np.nan
    if (wanted & prediction).any() and drawn.any():
        right, found = reference[drawn].mean(), prediction[wanted].mean()
        expected = 2 * right * found / (right + found)
    metrics = parse_metrics(f"cldice(peels={'all' if peels is None else peels},erosion={erosion})")
    assert values(reference, prediction, metrics) == pytest.approx([expected], nan_ok=True)


@seeds
def test_flips_permutations_and_memory_order_change_nothing(seed):
    reference, prediction, spacing = random_case(seed)
    expected = pytest.approx(values(reference, prediction, EVERY_METRIC, spacing), nan_ok=True)
    assert values(np.asfortranarray(reference), prediction, EVERY_METRIC, spacing) == expected
    order = np.roll(range(reference.ndim), 1)
    moved = [mask.transpose(order)[::-1] for mask in (reference, prediction)]
    assert values(*moved, EVERY_METRIC, np.take(spacing, order)) == expected


@seeds
def test_a_structure_scores_the_same_among_others(seed, monkeypatch):
    monkeypatch.setattr(boxes, "SLAB_VOXELS", 900)
    (a, b, spacing), (c, d, _) = random_case(seed), random_case(seed + 10 * len(SHAPES))
    reference, prediction = 300 * a.astype(np.int16) - 7 * c, 300 * b.astype(np.int16) - 7 * d
    metrics = parse_metrics("dice,cldice,assd")
    structures = score_structures(reference, prediction, metrics, spacing=spacing)
    assert {s.label for s in structures} == set(np.union1d(reference, prediction)) - {0}
    for among in structures:
        masks = reference == among.label, prediction == among.label
        (alone,) = score_structures(*masks, metrics, spacing=spacing)
        assert repr(among) == repr(alone).replace("label=1,", f"label={among.label},")


@pytest.mark.parametrize("square", [False, True])
@pytest.mark.parametrize("shape", [(90,), (50, 70), (14, 17, 20)])
def test_ridges_are_the_skeleton_of_peeling(shape, square):
    for seed in range(10):
        holes = np.random.default_rng(seed).random(shape) < 0.002 * (seed + 1)
        holes.flat[seed] = True
        assert (ridges(~holes, square) == skeleton(Bits.pack(~holes), 999, square).unpack()).all()


def test_a_thick_shape_has_the_same_skeleton_by_either_way():
    mask = np.ones((420, 500), bool)
    mask[0] = mask[30:60, 100:104] = False
    packed = Bits.pack(mask)
    assert (skeleton(packed).unpack() == skeleton(packed, 999).unpack()).all()


@pytest.mark.parametrize("gap", [3, 12, 13, 60])
def test_a_false_island_at_any_distance_is_measured_exactly(monkeypatch, gap):
    monkeypatch.setattr(nearest, "PAIRS", 50)
    reference = np.zeros((20, 20, 90), bool)
    reference[3:15, 3:15, 2:12] = True
    island = np.zeros_like(reference)
    island[4:12, 4:12, 11 + gap : 14 + gap] = True
    for prediction in island, island | np.roll(reference, 1, 0):
        ways = (reference, prediction), (prediction, reference)
        means = [ndimage.distance_transform_edt(~other)[own].mean() for own, other in ways]
        (found,) = score_structures(reference, prediction, parse_metrics("avg_hausdorff"))
        assert found.scores[0].value == pytest.approx(np.mean(means))
