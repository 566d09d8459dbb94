"""Values that other people's software computed on real and synthetic masks."""

import csv
import json

import nibabel
import numpy as np
import pytest
from PIL import Image

from workbench.metrics.catalogue import parse_metrics
from workbench.metrics.structures import score_structures

ANATOMY3 = [
    "1_cube_shift",
    "2_ellipsoid_aniso",
    "3_shell_outlier_aniso",
    "4_disjoint",
    "6_background_as_object",
]


def score_files(reference, prediction, names):
    images = [nibabel.load(path) for path in (reference, prediction)]
    arrays = [np.asarray(image.dataobj).astype(np.uint8) for image in images]
    return score_structures(*arrays, parse_metrics(names), spacing=images[0].header.get_zooms())


def score_anatomy3(folder, case, names):
    (structure,) = score_files(folder / f"{case}_ref.nii.gz", folder / f"{case}_seg.nii.gz", names)
    return structure


def values(structure):
    return [score.value for score in structure.scores]


def rows(path):
    return list(csv.reader(path.read_text().splitlines()))[1:]


def test_chase_second_observer(reference, shared):
    metrics = parse_metrics(
        "dice,iou,cldice(peels=12),cldice(peels=5),cldice(peels=12,erosion=square)"
    )
    expected = rows(reference / "chase_second_observer.csv")
    assert len(expected) == 14
    for case, *numbers in expected:
        paths = [shared / f"data/chase_db1/{case}_{observer}HO.png" for observer in ("1st", "2nd")]
        (vessel,) = score_structures(*(np.asarray(Image.open(path)) for path in paths), metrics)
        assert values(vessel) == pytest.approx(list(map(float, numbers)), abs=1e-8), case


def test_spine(reference, shared):
    folder = shared / "data/spine"
    names = "dice,hd,hd95,assd,nsd,avg_hausdorff"
    found = score_files(folder / "reference.nii.gz", folder / "prediction.nii.gz", names)
    expected = rows(reference / "spine.csv")
    assert [structure.label for structure in found] == [int(row[0]) for row in expected]
    for structure, (_, *numbers) in zip(found, expected, strict=True):
        assert values(structure) == pytest.approx(list(map(float, numbers)), abs=1e-4)


def icc_centred_like_the_tool(icc, tp, fp, fn, tn):
    """Move the centre from mu to mu / 255, which adds 2n (254 mu / 255)^2 / (n - 1) to B."""
    n = tp + fp + fn + tn
    mu, within = (2 * tp + fp + fn) / (2 * n), (fp + fn) / (2 * n)
    between = within * (1 + icc) / (1 - icc) + 2 * n * (254 * mu / 255) ** 2 / (n - 1)
    return (between - within) / (between + within)


@pytest.mark.parametrize("unit", ["voxel", "millimeter"])
@pytest.mark.parametrize("case", ANATOMY3)
def test_evaluate_segmentation(reference, anatomy3, case, unit):
    expected = json.loads((reference / "anatomy3/expected.json").read_text())[case][unit]
    assert set(parse_metrics(expected)) == set(parse_metrics("visceral"))
    if unit == "voxel":
        units = dict.fromkeys(["HDRFDST", "AVGDIST", "bAVD"], "(unit=voxel)")
    else:
        units = dict.fromkeys(["REFVOL", "SEGVOL"], "(unit=ml)")
    structure = score_anatomy3(anatomy3, case, [key + units.get(key, "") for key in expected])
    found = dict(zip(expected, values(structure), strict=True))
    counts = [found[key] for key in ("TP", "FP", "FN", "TN")]
    found["ICCORR"] = icc_centred_like_the_tool(found["ICCORR"], *counts)
    found["PROBDST"] = np.nan_to_num(found["PROBDST"] / 255, nan=-1)
    assert found == pytest.approx(expected, abs=2e-6)


def test_surface_peers(reference, anatomy3):
    peers = json.loads((reference / "anatomy3/surface_peers.json").read_text())
    theirs = {
        "dice": "monai.dice",
        "hd": "monai.hd",
        "hd95": "monai.hd95",
        "assd": "monai.asd_symmetric",
        "nsd(tolerance=1.5)": "monai.nsd",
        "avg_hausdorff": "sitk.average_hd",
    }
    assert list(peers["results"]) == ANATOMY3[:4]  # the peers were not run on the last pair
    for case, results in peers["results"].items():
        expected = [results[key] for key in theirs.values()]
        found = values(score_anatomy3(anatomy3, case, theirs))
        assert found == pytest.approx(expected, abs=1e-4), case
