"""Shapes that can be worked out on paper, empty masks, digests and bad input."""

import math

import numpy as np
import pytest

from workbench.messages import UserError
from workbench.metrics.catalogue import formulas, parse_metrics
from workbench.metrics.structures import Extent, absent_structure, score_structures

EVERY_METRIC = parse_metrics(f.name for f in formulas() if not f.needs_probabilities)


def cube(shift=0):
    mask = np.zeros((12, 10, 8), np.uint8)
    mask[2 + shift : 6 + shift, 2:6, 2:6] = 1
    return mask


def score(reference, prediction, name, spacing=None):
    (structure,) = score_structures(reference, prediction, parse_metrics(name), spacing=spacing)
    return structure.scores[0]


def digest(reference, label=1):
    return score_structures(reference, reference, [], [label])[0].reference


@pytest.mark.parametrize(
    ("name", "value", "definition"),
    [
        ("dice", 0.75, "dice, v1"),
        ("hd", 2, "hd in mm, v1"),
        ("hd(unit=voxel)", 1, "hd in pixels, v1"),
        ("avg_hausdorff", 0.5, "avg_hausdorff in mm, v1"),
        ("nsd(tolerance=2)", 1, "nsd(tolerance=2) in mm, v1"),
        ("REFVOL", 64, "reference_volume in pixels, v2"),
        ("SEGVOL(unit=ml)", 1.92, "prediction_volume in ml, v2"),
    ],
)
def test_a_cube_moved_by_one_voxel(name, value, definition):
    found = score(cube(), cube(1), name, spacing=(2, 3, 5))
    assert (found.value, found.definition, found.status) == (pytest.approx(value), definition, "ok")


def test_without_a_spacing_distances_are_in_pixels_and_millilitres_have_no_value():
    assert score(cube(), cube(1), "hd").definition == "hd in pixels, v1"
    assert score(cube(), cube(1), "REFVOL(unit=ml)").status == "undefined"


@pytest.mark.parametrize("metric", EVERY_METRIC, ids=str)
def test_a_missed_structure_scores_what_the_listing_says(metric):
    found = score(cube(), 0 * cube(), metric.name, spacing=(2, 3, 5))
    stated = metric.formula.missed
    assert found.status == ("undefined" if stated == "undefined" else "missed")
    values = {"0": 0, "1": 1, "diagonal": math.hypot(24, 30, 40), "undefined": math.nan}
    if stated in values:
        assert found.value == pytest.approx(values[stated], nan_ok=True)
    else:
        assert math.isfinite(found.value)


@pytest.mark.parametrize("metric", [m for m in EVERY_METRIC if m.direction], ids=str)
def test_a_perfect_prediction_beats_a_flawed_one(metric):
    flawed = cube(2)
    flawed[10, 8, 6] = 1
    perfect, worse = (score(cube(), guess, metric.name).value for guess in (cube(), flawed))
    assert (perfect - worse) * metric.direction > 0


def test_an_empty_reference_counts_where_the_metric_has_a_value():
    (found,) = score_structures(0 * cube(), cube(), EVERY_METRIC)
    assert (found.tp, found.fp, found.fn) == (0, 64, 0)
    values = {s.metric: s.value for s in found.scores if s.status == "ok"}
    assert (values["specificity"], values["fallout"], values["fp"]) == (896 / 960, 64 / 960, 64)
    assert all(math.isnan(s.value) for s in found.scores if s.metric not in values)
    (clean,) = score_structures(0 * cube(), 0 * cube(), EVERY_METRIC, [1])
    assert [s.status for s in clean.scores] == [s.status for s in found.scores]
    assert {"dice", "precision", "hd"}.isdisjoint(values)


@pytest.mark.parametrize("spacing", [None, (2, 3, 5)])
def test_a_label_in_neither_mask_needs_no_arrays(spacing):
    present, absent = score_structures(cube(), cube(), EVERY_METRIC, [1, 999], spacing)
    assert repr(absent) == repr(absent_structure(999, EVERY_METRIC, Extent(cube().shape, spacing)))
    assert [s.definition for s in absent.scores] == [s.definition for s in present.scores]


def test_an_empty_reference_skeleton_rules_the_case_out_for_every_prediction():
    for prediction in (cube(), 0 * cube()):
        assert score(cube(), prediction, "cldice(peels=0)").status == "absent"


def test_an_empty_prediction_skeleton_scores_zero():
    line = 0 * cube()
    line[2:6, 3, 3] = 1
    found = score(line, cube(), "cldice(peels=0)")
    assert (found.value, found.status) == (0, "ok")


def test_a_mask_that_fills_the_image():
    full = np.ones((5, 64), bool)
    assert score(full, full, "cldice").value == 1
    assert score(full, full, "cldice(peels=12)").status == "absent"
    assert score(full, full, "hd").value == 0
    assert score(full, full, "specificity").status == "undefined"


def test_masks_that_lie_in_one_plane_have_no_mahalanobis_distance():
    diagonal = np.eye(9, dtype=bool)
    assert score(diagonal, diagonal & (np.arange(9) > 2), "mahalanobis").status == "undefined"


def test_the_tolerance_allows_for_a_float32_spacing():
    spacing = np.float32([0.1, 1, 1])
    assert score(cube(), cube(1), "nsd(tolerance=0.1)", spacing).value == 1
    assert score(cube(), cube(1), "nsd(tolerance=0.0999)", spacing).value < 1


def test_axes_of_length_one_are_dropped_with_their_spacing():
    reference, prediction = cube()[:, :, 3], cube(1)[:, :, 3]
    flat = score_structures(reference, prediction, EVERY_METRIC, spacing=(2, 3))
    deep = [mask[:, None] for mask in (reference, prediction)]
    assert score_structures(*deep, EVERY_METRIC, spacing=(2, 9, 3)) == flat
    assert score(*deep, "REFVOL(unit=ml)", (2, 9, 3)).value == pytest.approx(16 * 54 / 1000)


@pytest.mark.parametrize("shape", [(1, 1), (1, 9)])
def test_the_thinnest_images(shape):
    mask = np.ones(shape, bool)
    found = {s.metric: s.value for s in score_structures(mask, mask, EVERY_METRIC)[0].scores}
    assert (found["dice"], found["cldice"], found["hd95"]) == (1, 1, 0)


def test_counts_of_a_large_image_do_not_overflow():
    mask = np.zeros((3000, 3000), bool)
    mask[:1500] = True
    assert score(mask, mask, "adjusted_rand_index").value == 1
    assert score(mask, mask.T, "kappa").value == 0


def test_the_digest_follows_the_content_alone():
    same = [
        digest(cube().astype(bool)),
        digest(np.asfortranarray(cube())),
        digest(cube().astype(">i4") * 700, label=700),
        digest(np.where(cube(), 1, 2)),
        digest(cube()[None]),
        score_structures(cube(), cube(4), [])[0].reference,
    ]
    assert set(same) == {digest(cube())}
    dented = cube()
    dented[3, 3, 3] = 0
    others = [cube(), cube(1), dented, cube()[:-1], 0 * cube(), 0 * cube()[:-1]]
    assert len(set(map(digest, others))) == len(others)


def test_the_digest_that_records_hold_stays_the_same():
    assert (digest(cube()), digest(np.tri(3, 5, dtype=bool))) == (
        "004cc409cf3300f7",
        "a06aaa3235ea04ad",
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"prediction": cube().T}, r"\(12, 10, 8\) and the prediction \(8, 10, 12\)"),
        ({"prediction": cube() / 2}, "prediction holds float64"),
        ({"spacing": (1, 1)}, "for each axis"),
        ({"spacing": (1, 0, 1)}, "positive"),
        ({"spacing": (1, math.nan, 1)}, "positive"),
        ({"labels": [0]}, "background"),
        (dict.fromkeys(["reference", "prediction"], np.stack([cube()] * 2)), "2-D or 3-D"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(UserError, match=message):
        score_structures(**{"reference": cube(), "prediction": cube(), "metrics": []} | arguments)
