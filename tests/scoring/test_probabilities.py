"""Metrics of probabilities, against scikit-learn, and the threshold."""

import numpy as np
import pytest
from mask_files import TRUTH, dice, disc, refusal, save, save_volume, score, values
from sklearn.calibration import calibration_curve
from sklearn.metrics import average_precision_score, roc_auc_score
from support import cli

from workbench import measure
from workbench.store.store import Store

METRICS = "roc_auc,average_precision,calibration_error"


def expected(truth, chances):
    truth, chances = truth.ravel(), chances.ravel().astype(float)
    frequency, mean = calibration_curve(truth, chances, n_bins=10)
    sizes = np.bincount(np.searchsorted(np.linspace(0, 1, 11)[1:-1], chances))
    error = np.average(abs(frequency - mean), weights=sizes[sizes > 0])
    found = roc_auc_score(truth, chances), average_precision_score(truth, chances), error
    return pytest.approx(list(found), abs=1e-6)


def noisy(truth, seed=0, gain=1.0):
    noise = np.random.default_rng(seed).normal(size=truth.shape)
    return (gain / (1 + np.exp(1.5 - 3 * truth + noise))).astype(np.float32)


def eight_bit(chances):
    return np.rint(chances * 255).astype(np.uint8)


@pytest.mark.parametrize("seed", range(5))
def test_arrays_with_ties_and_a_field_of_view(seed):
    chances, view = noisy(TRUTH, seed).astype(float).round(seed + 1), disc(24, 22, 20)
    found = measure(TRUTH, chances, METRICS, within=view)
    assert found["value"].tolist() == expected(TRUTH[view], chances[view])


def test_pictures_and_volumes(tmp_path):
    grey = eight_bit(noisy(TRUTH))
    result = score(save(tmp_path / "r.png", TRUTH), save(tmp_path / "p.png", grey), metrics=METRICS)
    assert result.frame["value"].tolist() == expected(TRUTH, grey / 255)
    solid = np.dstack([TRUTH, disc(20), disc(40)]).astype(np.uint8)
    paths = save_volume(tmp_path / "r.nii", solid), save_volume(tmp_path / "p.nii", noisy(solid))
    assert score(*paths, metrics=METRICS).frame["value"].tolist() == expected(solid, noisy(solid))


@pytest.fixture
def organs(tmp_path):
    """Two cases, of which the second lacks a label, saved as nnU-Net saves them."""
    made = {}
    for seed, case in enumerate("ab"):
        truth = np.dstack([TRUTH * 1 + disc(radius=5) * (case == "a")] * 3 + [disc(20)]).astype(
            "u1"
        )
        odds = np.stack([noisy(truth == label, 3 * seed + label) for label in range(3)])
        made[case] = truth, odds / odds.sum(0)
        save_volume(tmp_path / f"r/{case}.nii.gz", truth)
        save_volume(tmp_path / f"p/{case}.nii.gz", odds.argmax(0).astype("u1"))
        np.savez(tmp_path / f"p/{case}.npz", probabilities=made[case][1].transpose(0, 3, 2, 1))
    return made


def test_nnunet_s_npz_beside_its_masks_or_alone(tmp_path, organs):
    paths, (truth, chances) = (tmp_path / "r", tmp_path / "p"), organs["a"]
    frame = score(*paths, metrics=f"{METRICS},dice").frame
    for label in 1, 2:
        own = frame.query(f"case == 'a' and structure == '{label}'")["value"].tolist()
        assert own[:3] == expected(truth == label, chances[label])
    lacking = frame.query("case == 'b' and structure == '2'")
    assert lacking["status"].tolist() == ["absent", "absent", "ok", "absent"]
    assert lacking["value"].iloc[2] == pytest.approx(organs["b"][1][2].mean())
    regions = score(*paths, "--labels", "whole=1+2,core=2", metrics=METRICS).frame
    assert regions["value"][:3].tolist() == expected(truth > 0, chances[1:].sum(0).clip(0, 1))
    for mask in paths[1].glob("*.nii.gz"):
        mask.unlink()
    assert score(*paths, metrics=f"{METRICS},dice").frame.equals(frame)


def test_a_channel_for_each_region(tmp_path):
    truth = np.dstack([TRUTH * 1 + disc(radius=5)] * 2).astype("u1")
    chances = np.stack([noisy(truth > 0), noisy(truth == 2, 1)], -1)
    paths = save_volume(tmp_path / "r.nii", truth), save_volume(tmp_path / "p.nii", chances)
    frame = score(*paths, "--labels", "whole=1+2,core=2", metrics=f"{METRICS},dice").frame
    assert frame["value"][4:7].tolist() == expected(truth == 2, chances[..., 1])
    assert frame["value"][7] == pytest.approx(dice(truth == 2, chances[..., 1] > 0.5))


def test_sigmoids_are_not_taken_for_a_softmax(tmp_path):
    truth = np.dstack([TRUTH] * 2).astype("u1")
    chances = np.stack([0.9 * truth, 0.01 * truth], -1).astype("f4")
    paths = save_volume(tmp_path / "r.nii", truth), save_volume(tmp_path / "p.nii", chances)
    assert "2 channels" in refusal(score(*paths))
    assert values(score(*paths, "--labels", "1=a,2=b"))["a"] == 1


def test_an_npz_on_other_axes_is_refused(tmp_path):
    truth = np.dstack([disc(12, 12, 8)] * 2).astype("u1")
    paths = save_volume(tmp_path / "r.nii", truth), save_volume(tmp_path / "p.nii", truth)
    np.savez(tmp_path / "p.npz", probabilities=np.float32([1 - truth.T, truth.T])[:, :, ::-1])
    assert "other voxels" in refusal(score(*paths, metrics="roc_auc"))


def test_rescoring_reads_the_probabilities_again(tmp_path, organs):
    paths, store = (tmp_path / "r", tmp_path / "p"), tmp_path / "s"
    score(*paths, "--into", store, "--arm", "n")
    assert "Added roc_auc" in cli("rescore", store, "--metrics", "roc_auc").out
    stored = Store(store).scores(Store(store).arms, "roc_auc")["value"].dropna().tolist()
    assert stored == pytest.approx(score(*paths, metrics="roc_auc").frame["value"].dropna())
    save_volume(tmp_path / "p/a.nii.gz", organs["a"][0])
    assert "has changed" in refusal(cli("rescore", store, "--metrics", "average_precision"))


def test_labels_have_no_roc_auc_and_auc_is_two_metrics(tmp_path):
    paths = save(tmp_path / "r.png", TRUTH), save(tmp_path / "p.png", disc(33))
    assert "needs probabilities" in refusal(score(*paths, metrics="roc_auc"))
    score(*paths, "--into", tmp_path / "s", "--arm", "n")
    assert "from labels" in refusal(cli("rescore", tmp_path / "s", "--metrics", "roc_auc"))
    error = refusal(score(*paths, metrics="auc"))
    assert "roc_auc" in error and "balanced_accuracy" in error
    assert "balanced_accuracy" in values(score(*paths, metrics="visceral"), "metric")


@pytest.fixture
def faint(tmp_path):
    """Validation maps that want a low cut, and a test map that would want a higher."""
    maps = {"val": eight_bit(noisy(TRUTH, 1, 0.6)), "test": eight_bit(noisy(TRUTH, 2))}
    for split, grey in maps.items():
        truth = TRUTH if split == "val" else disc(31)
        for folder in split, "all":
            save(tmp_path / folder / "r" / f"{split}.png", truth)
            save(tmp_path / folder / "p" / f"{split}.png", grey)
    return max(np.arange(1, 100) / 100, key=lambda cut: dice(TRUTH, maps["val"] / 255 > cut))


def test_the_threshold_is_chosen_on_validation_cases_and_recorded(tmp_path, faint):
    test, val = ((tmp_path / split / "r", tmp_path / split / "p") for split in ("test", "val"))
    into = "--into", tmp_path / "s", "--arm", "n"
    chosen = score(*test, "--threshold", "val", "--val", *val, *into)
    assert values(chosen) == values(score(*test, "--threshold", faint))
    (run,) = Store(tmp_path / "s").arm("n").runs
    assert (run.info.threshold, run.info.threshold_on_val) == (faint, True)
    assert "part of the method" in refusal(score(*test, *into, "--seed", 2))
    assert "needs validation cases" in refusal(score(*test, "--threshold", "val"))
    assert "keep the two sets apart" in refusal(score(*test, "--threshold", "val", "--val", *test))


def test_a_reference_outside_the_field_of_view_does_not_move_the_threshold(tmp_path):
    truth, chances = np.zeros((2, 20, 20), "f4")
    view = np.arange(400).reshape(20, 20) < 200
    truth[:2], chances[:2], chances[2:6] = 1, 0.9, 0.7  # any cut between the two is perfect
    truth[10:], chances[10:] = 1, 0.2
    for split in "val", "test":
        save_volume(tmp_path / f"{split}.nii", truth[..., None])
    maps = save_volume(tmp_path / "maps.nii", chances[..., None])
    within = "--within", save_volume(tmp_path / "view.nii", view[..., None].astype("u1"))
    chosen = "--threshold", "val", "--val", tmp_path / "val.nii", maps
    assert values(score(tmp_path / "test.nii", maps, *within, *chosen)) == {"1": 1}


def test_channels_with_nan_are_refused(tmp_path):
    truth = np.dstack([TRUTH > 0] * 2).astype("u1")
    chances = np.stack([1 - truth, truth], -1).astype("f4")
    chances[1, 1, 1, 1] = np.nan
    paths = save_volume(tmp_path / "r.nii", truth), save_volume(tmp_path / "p.nii", chances)
    assert "NaN" in refusal(score(*paths))


def test_the_store_knows_the_validation_cases(tmp_path, faint):
    into = "--into", tmp_path / "s", "--arm"
    score(tmp_path / "val/r", tmp_path / "val/p", *into, "first", "--split", "val")
    score(tmp_path / "all/r", tmp_path / "all/p", *into, "n", "--threshold", "val")
    arms = map(Store(tmp_path / "s").arm, ("first", "n"))
    assert [arm.runs[0].info.threshold for arm in arms] == [0.5, faint]


@pytest.mark.parametrize(
    "regions",
    [
        {"core": (1, 4), "whole": (1, 2, 4), "enhancing": (4,)},
        {"enhancing": (4,), "core": (1, 4), "whole": (1, 2, 4)},
        {"outer": (1, 2), "inner": (1, 4)},
    ],
)
def test_the_channels_of_regions_may_come_in_any_order(tmp_path, regions):
    def tumour(x):
        return np.dstack([np.select([disc(x, radius=r) for r in (4, 8, 12)], [4, 1, 2])] * 2)

    truth, guess = tumour(30).astype("u1"), tumour(32)
    chances = np.stack([0.1 + 0.8 * np.isin(guess, each) for each in regions.values()], -1)
    paths = save_volume(tmp_path / "r.nii", truth), save_volume(tmp_path / "p.nii", chances)
    labels = ",".join(f"{name}={'+'.join(map(str, each))}" for name, each in regions.items())
    assert values(score(*paths, "--labels", labels)) == pytest.approx(
        {name: dice(np.isin(truth, each), np.isin(guess, each)) for name, each in regions.items()}
    )


def test_calibration_needs_a_known_scale_and_forgives_rounding(tmp_path):
    percent = np.rint(noisy(TRUTH) * 100).astype(np.uint8)
    paths = save(tmp_path / "r.png", TRUTH), save(tmp_path / "p.png", percent)
    assert "as fractions" in refusal(score(*paths, "--threshold", 50, metrics="calibration_error"))
    chances = noisy(TRUTH)
    chances[22, 30] = 1
    found = measure(TRUTH, chances * np.float32(1 + 2e-7), METRICS)
    assert found["value"].tolist() == expected(TRUTH, chances)
