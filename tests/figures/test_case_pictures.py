import numpy as np
import pytest
from mask_files import TRUTH, dice, disc, save_volume
from matplotlib.colors import to_rgb
from support import cli

from workbench.data.labels import Labels
from workbench.report.figures import draw, figure_bytes
from workbench.report.figures.pictures import ERRORS, EXTRA, MISSED, RIGHT, SWAPPED, case_view
from workbench.scoring.replay import CaseArrays


def painted(pixels, kind):
    return (pixels == np.round(np.multiply(to_rgb(ERRORS[kind][1]), 255))).all(axis=2)


def pictures(figure):
    """From the top left, row by row."""
    order = sorted(figure.axes, key=lambda a: (-a.get_position().y0, a.get_position().x0))
    return [np.asarray(axes.images[0].get_array()) for axes in order]


def words(figure):
    return " | ".join(text.get_text() for text in reversed(figure.texts))


def test_the_middle_seeds_best_and_worst_cases_are_shown(scored):
    figure, guess = draw("cases", scored, count=1), disc(x=38)
    assert "net, seed 2" in words(figure)
    assert f"case0 | best, dice 1.0000 | case4 | worst, dice {dice(TRUTH, guess):.4f}" in words(
        figure
    )
    truth, prediction, errors = pictures(figure)[3:]
    assert (truth.all(axis=2) == TRUTH).all() and (prediction.all(axis=2) == guess).all()
    for kind, region in (RIGHT, TRUTH & guess), (MISSED, TRUTH & ~guess), (EXTRA, guess & ~TRUTH):
        assert (painted(errors, kind) == region).all()
    again = draw("cases", scored, count=1)
    assert figure_bytes(figure, "pdf", 60) == figure_bytes(again, "pdf", 60)


def test_the_smallest_distance_is_best_and_no_case_shows_twice(scored):
    figure = draw("cases", scored, metric="hd95", seed=3, count=4)
    assert "seed 3" in words(figure) and "case0 | best, hd95 0.0000" in words(figure)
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


def test_structures_with_a_file_each_share_a_picture():
    rows = {"liver": ([1, 1, 1, 0, 0], [1, 0, 0, 0, 0]), "vein": ([0, 0, 1, 0, 0], [0, 1, 1, 1, 0])}
    parts = [
        CaseArrays(None, np.array([truth]), np.array([guess]), Labels({1: name}, True))
        for name, (truth, guess) in rows.items()
    ]
    view = case_view(parts)
    assert view.errors.tolist() == [[RIGHT, SWAPPED, MISSED, EXTRA, 0]]
    assert view.prediction.tolist() == [[1, 2, 2, 2, 0]]


def test_a_deep_grey_image_is_stretched_to_show():
    image = np.linspace(1000, 1400, TRUTH.size).reshape(*TRUTH.shape, 1).astype(np.uint16)
    mask = TRUTH.view(np.uint8)
    shown = case_view([CaseArrays(image, mask, mask, Labels({1: "1"}))]).pictures()
    assert list(shown) == ["image", "truth", "prediction", "errors"]
    assert (shown["image"].min(), shown["image"].max()) == (0, 255)
