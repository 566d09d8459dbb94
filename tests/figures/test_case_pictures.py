import shutil
from itertools import permutations

import numpy as np
import pytest
from mask_files import TRUTH, dice, disc, save, save_volume
from matplotlib.colors import to_hex, to_rgb
from support import cli

from workbench.data.labels import Labels, declare_labels
from workbench.formats.geometry import Geometry
from workbench.report.figures import draw, figure_bytes
from workbench.report.figures.pictures import ERRORS, EXTRA, MISSED, RIGHT, SWAPPED, case_view
from workbench.scoring.replay import CaseArrays


def painted(pixels, kind):
    return (pixels == np.round(np.multiply(to_rgb(ERRORS[kind][1]), 255))).all(axis=2)


def named(view, heading):
    """What the key says of each pixel in a picture's first row."""
    key = {colour.lower(): name for name, colour in (view.structures | view.errors).items()}
    return [key.get(to_hex(pixel / 255)) for pixel in view.pictures[heading][0]]


def pictures(figure):
    """From the top left, row by row."""
    order = sorted(figure.axes, key=lambda a: (-a.get_position().y0, a.get_position().x0))
    return [np.asarray(axes.images[0].get_array()) for axes in order]


def words(figure):
    return " | ".join(text.get_text() for text in reversed(figure.texts))


def test_the_middle_seeds_best_and_worst_cases_are_shown(scored):
    figure, guess = draw("cases", scored, count=1), disc(x=38)
    assert "net, seed 2" in words(figure)
    assert f"case0 | best, Dice 1.0000 | case4 | worst, Dice {dice(TRUTH, guess):.4f}" in words(
        figure
    )
    truth, prediction, errors = pictures(figure)[3:]
    assert (truth.any(axis=2) == TRUTH).all() and (prediction.any(axis=2) == guess).all()
    for kind, region in (RIGHT, TRUTH & guess), (MISSED, TRUTH & ~guess), (EXTRA, guess & ~TRUTH):
        assert (painted(errors, kind) == region).all()
    again = draw("cases", scored, count=1)
    assert figure_bytes(figure, "pdf", 60) == figure_bytes(again, "pdf", 60)


def test_the_smallest_distance_is_best_and_no_case_shows_twice(scored):
    figure = draw("cases", scored, metric="hd95", seed=3, count=4)
    assert "seed 3" in words(figure) and "case0 | best, HD95 0.0000" in words(figure)
    assert [words(figure).count(f"case{n}") for n in range(5)] == [1] * 5


def test_moved_references_are_found_with_data(scored, tmp_path):
    moved = (tmp_path / "truth").rename(tmp_path / "moved")
    command = "figure", "cases", scored, "--count", 1, "--out", tmp_path / "cases.svg"
    assert "--data" in cli(*command).err
    assert cli(*command, "--data", moved).status == 0


@pytest.mark.parametrize("coarse", [0, 1, 2])
def test_a_volume_shows_its_most_wrong_slice(tmp_path, coarse):
    truth = np.zeros((20, 20, 9), np.uint8)
    truth[5:15, 5:15, 1:8] = 3
    truth[2:5, 2:18, 2] = 7  # the fullest slice, but a right one
    guess = truth.copy()
    guess[5:9, 5:15, 6], guess[14, 5:8, 6], guess[5, 5, 3] = 0, 7, 0
    affine = np.diag([*np.insert([0.5, 0.5], coarse, 3.0), 1])
    files = [
        save_volume(tmp_path / name / "a.nii.gz", np.moveaxis(values, 2, coarse), affine)
        for name, values in (("truth", truth), ("guess", guess))
    ]
    cli("score", *files, "--metrics", "dice", "--into", tmp_path / "store", "--arm", "net")
    figure = draw("cases", tmp_path / "store")
    assert "slice 7 of 9" in words(figure)
    errors = pictures(figure)[2]
    assert [painted(errors, kind).sum() for kind in (RIGHT, MISSED, SWAPPED)] == [57, 40, 3]


def test_arms_side_by_side_each_show_their_own_errors(scored, tmp_path):
    exact = "--into", scored, "--arm", "exact", "--deterministic", "--metrics", "dice", "--jobs", 1
    shutil.copytree(tmp_path / "truth", tmp_path / "copy")
    assert cli("score", tmp_path / "truth", tmp_path / "copy", *exact).status == 0
    figure = draw("cases", scored, arms=["net", "exact"], count=1, rename={"exact": "Oracle"})
    assert all(text in words(figure) for text in ("Oracle", "case2 | median", "case4 | worst"))
    _, net, oracle = pictures(figure)[-3:]
    assert painted(net, MISSED).any() and not painted(oracle, MISSED).any()


def test_structures_with_a_file_each_share_a_picture():
    rows = {"liver": ([1, 1, 1, 0, 0], [1, 0, 0, 0, 0]), "vein": ([0, 0, 1, 0, 0], [0, 1, 1, 1, 0])}
    parts = [
        CaseArrays(None, np.array([truth]), np.array([guess]), Labels({1: name}, True))
        for name, (truth, guess) in rows.items()
    ]
    view = case_view(parts)
    assert named(view, "errors") == ["right", "wrong structure", "missed", "extra", None]
    assert named(view, "prediction") == ["liver", "vein", "vein", "vein", None]


def test_regions_are_judged_as_they_are_scored_and_ignored_pixels_are_marked():
    labels = declare_labels("whole=1+2+3,core=2+3")
    truth, guess = np.array([[1, 2, 2, 1, 0, 0]]), np.array([[1, 3, 1, 2, 0, 0]])
    ignored = np.array([[0, 0, 0, 0, 1, 0]], bool)
    view = case_view([CaseArrays(None, truth, guess, labels, ignored=ignored)])
    assert named(view, "reference")[:4] == ["whole", "core", "core", "whole"]
    assert named(view, "errors")[:4] == ["right", "right", "missed", "extra"]
    assert "ignored" in view.errors and view.pictures["errors"][0, 4:].any(axis=1).tolist() == [
        1,
        0,
    ]


def test_a_scan_looks_the_same_however_its_file_is_turned():
    scan, truth = np.random.default_rng(0).normal(size=(12, 14, 10)), np.zeros((12, 14, 10), int)
    truth[8:11, 9:13, 3] = 1  # to the patient's right and front

    def view(order, flipped=()):
        image, mask = (np.flip(each, flipped).transpose(order) for each in (scan, truth))
        steps = np.diag([-step if n in flipped else step for n, step in enumerate([1, 0.8, 1, 1])])
        geometry = Geometry(steps[:, [*order, 3]])
        arrays = image[..., None], mask, mask * 0, Labels({1: "node"}), geometry.spacing
        return case_view([CaseArrays(*arrays, geometry=geometry)])

    plain = view((0, 1, 2))
    rows, columns = np.nonzero(painted(plain.pictures["errors"], MISSED))
    high, wide, _ = plain.pictures["errors"].shape
    assert rows.max() < high / 2 and columns.max() < wide / 2  # as a radiologist sees it
    assert plain.where == "axial slice 4 of 10" and plain.shape == pytest.approx(0.8 * high / wide)
    for order in permutations(range(3)):
        turned = view(order, (0, 2))
        assert turned.where == "axial slice 7 of 10" and turned.shape == plain.shape
        assert all((turned.pictures[k] == pixels).all() for k, pixels in plain.pictures.items())


def test_the_largest_false_alarm_is_shown_though_it_has_no_score(tmp_path):
    for name, truth in ("ill", TRUTH), ("well", TRUTH & False):
        save(tmp_path / f"truth/{name}.png", truth)
        save(tmp_path / f"guess/{name}.png", TRUTH)
    record = "--into", tmp_path / "store", "--arm", "net", "--metrics", "dice", "--jobs", 1
    cli("score", tmp_path / "truth", tmp_path / "guess", *record)
    assert f"well | largest false alarm, {TRUTH.sum():,} pixels" in words(
        draw("cases", tmp_path / "store")
    )


def test_a_deep_grey_image_is_stretched_to_show():
    image = np.linspace(1000, 1400, TRUTH.size).reshape(*TRUTH.shape, 1).astype(np.uint16)
    mask = TRUTH.view(np.uint8)
    shown = case_view([CaseArrays(image, mask, mask, Labels({1: "1"}))]).pictures
    assert list(shown) == ["image", "reference", "prediction", "errors"]
    assert (shown["image"].min(), shown["image"].max()) == (0, 255)
