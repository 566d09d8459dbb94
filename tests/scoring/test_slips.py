"""A forgotten --seed or --labels, mixed-up masks, and taking one run back."""

import json

import numpy as np
import pandas as pd
import pytest
from mask_files import GUESS, TRUTH, disc, refusal, save, save_volume, score
from support import cli

from workbench.store.store import Store


@pytest.fixture
def record(tmp_path):
    def run(mask, *more):
        save(tmp_path / "r/a.png", TRUTH)
        save(tmp_path / "p/a.png", mask)
        return score(tmp_path / "r", tmp_path / "p", "--into", tmp_path / "s", "--arm", "n", *more)

    return run


def seeds(store):
    return [run.seed for run in Store(store).arm("n").runs]


def test_one_run_is_not_recorded_twice(record, tmp_path):
    assert record(GUESS, "--seed", 42).status == 0
    assert "Say which seed" in refusal(record(GUESS))
    assert "exactly as at seed 42" in refusal(record(GUESS, "--seed", 1))
    assert "exactly as at seed 42" in refusal(record(GUESS, "--seed", 1, "--metrics", "hd95"))
    assert record(np.roll(GUESS, 3, 1), "--seed", 1).status == 0
    assert cli("prune", tmp_path / "s", "--seed", 7, "--yes").status == 2
    cli("prune", tmp_path / "s", "--arms", "n", "--seed", 1, "--remove", "--yes")
    assert seeds(tmp_path / "s") == [42]


@pytest.mark.parametrize("mask", [TRUTH, TRUTH & False, TRUTH | True])
def test_seeds_may_agree_where_they_must(record, mask):
    assert record(mask).status == record(mask, "--seed", 2).status == 0


def test_one_run_is_not_imported_twice(tmp_path):
    def imported(values, *more, files=1):
        pd.DataFrame({"case": list("abc"), "dice": values}).to_csv(tmp_path / "t.csv", index=False)
        paths = [tmp_path / "t.csv"] * files
        return cli("import", *paths, "--into", tmp_path / "s", "--arm", "n", *more)

    assert "exactly as" in imported([0.7, 0.8, 0.9], "--seed", "2,3", files=2).err
    assert imported([0.7, 0.8, 0.9], "--seed", 2).status == 0
    assert "exactly as at seed 2" in imported([0.7, 0.8, 0.9], "--seed", 3).err
    assert "Say which seed" in imported([0.7, 0.8, 0.5]).err
    assert imported([0.0, 0.0, 0.0], "--seed", "4,5", files=2).status == 0
    assert seeds(tmp_path / "s") == [2, 4, 5]


def test_labels_must_agree_with_the_store(record):
    record(GUESS)
    error = refusal(record(TRUTH, "--seed", 2, "--labels", "1=disc"))
    assert "structures 1, and --labels calls them disc" in error


@pytest.mark.parametrize(
    ("labels", "said"),
    [
        ({"background": 0, "disc, left": 1}, "disc, left"),
        ({"0": "background", "1": "disc"}, "disc"),
        (None, "Cannot read the labels"),
    ],
)
def test_labels_from_a_dataset_file(record, tmp_path, labels, said):
    (tmp_path / "dataset.json").write_text(json.dumps({"labels": labels}))
    result = record(GUESS, "--labels", tmp_path / "dataset.json")
    assert said in result.out + result.err


LEFT, RIGHT = disc(12, 12, 8), disc(50, 30, 9)
ORGANS = (LEFT + 2 * RIGHT).astype(np.uint8)


@pytest.mark.parametrize(
    ("truth", "guess", "hint"),
    [
        (ORGANS, (2 * LEFT + RIGHT).astype(np.uint8), "1.00 if it swapped labels with"),
        (TRUTH, ~GUESS, "inverted"),
        (LEFT, LEFT[:, ::-1], "mirrored left to right"),
        (LEFT, LEFT[::-1], "mirrored top to bottom"),
        (LEFT, LEFT[::-1, ::-1], "top to bottom and left to right"),
        (disc(10, 36, 6, (64, 64)), disc(36, 10, 6, (64, 64)), "transposed"),
        (LEFT, disc(34, 24, 5), None),
        (TRUTH, GUESS, None),
    ],
)
def test_a_mix_up_gets_a_hint(tmp_path, truth, guess, hint):
    result = score(save(tmp_path / "r.png", truth), save(tmp_path / "p.png", guess))
    assert result.status == 0 and (hint in result.err if hint else not result.err)


def test_left_and_right_files_that_changed_places_get_a_hint(tmp_path):
    for side, masks in {"r": (LEFT, RIGHT), "p": (RIGHT, LEFT)}.items():
        for name, mask in zip(("left", "right"), masks, strict=True):
            save_volume(tmp_path / side / "a" / f"{name}.nii", np.dstack([mask] * 3).astype("u1"))
    assert "swapped labels with" in score(tmp_path / "r", tmp_path / "p").err
