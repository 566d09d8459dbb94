"""The command and `measure` against other people's software."""

import json

import numpy as np
import pandas as pd
import pytest
from mask_files import GUESS, TRUTH, dice, score, values

import workbench
from workbench.metrics.catalogue import parse_metric

# Where EvaluateSegmentation errs or has another unit; the tests of the metrics convert these.
OUR_OWN = {"ICCORR", "PROBDST", "REFVOL", "SEGVOL"}


def test_spine(reference, shared):
    expected = pd.read_csv(reference / "spine.csv", dtype={"structure": str})
    expected = expected.rename(columns={"nsd_1": "nsd"}).set_index("structure")
    pair = [shared / f"data/spine/{name}.nii.gz" for name in ("reference", "prediction")]
    ours = values(score(*pair, metrics=",".join(expected)), "structure", "metric")
    assert ours == pytest.approx(expected.stack().to_dict(), abs=1e-4)


def test_chase_second_observer(reference, shared):
    expected = pd.read_csv(reference / "chase_second_observer.csv", index_col="case")
    expected.columns = [
        *("dice", "iou", "cldice(peels=12)", "cldice(peels=5)"),
        parse_metric("cldice(peels=12,erosion=square)").name,
    ]
    chase = shared / "data/chase_db1"
    patterns = ["--reference-pattern", "*_1stHO", "--prediction-pattern", "*_2ndHO"]
    ours = values(score(chase, chase, *patterns, metrics=",".join(expected)), "case", "metric")
    theirs = expected.stack().to_dict()
    assert {key: ours[key] for key in theirs} == pytest.approx(theirs, abs=1e-8)


@pytest.mark.parametrize(("column", "unit"), [("voxel", "voxel"), ("millimeter", "mm")])
def test_anatomy3(reference, anatomy3, column, unit):
    for name, case in json.loads((reference / "anatomy3/expected.json").read_text()).items():
        pair = anatomy3 / case["reference"], anatomy3 / case["segmentation"]
        frame = score(*pair, metrics=f"visceral(unit={unit})").frame
        symbols = [parse_metric(metric).formula.symbol for metric in frame["metric"]]
        ours = dict(zip(symbols, frame["value"], strict=True))
        theirs = {symbol: case[column][symbol] for symbol in symbols if symbol not in OUR_OWN}
        assert len(theirs) == 24
        assert {key: ours[key] for key in theirs} == pytest.approx(theirs, abs=2e-6), name


def test_measure_takes_masks_labels_and_probabilities():
    expected = [["1", "dice", pytest.approx(dice(TRUTH, GUESS))]]
    for guess in GUESS, GUESS * 255, GUESS * 1.0, np.where(GUESS, 0.7, 0.4), GUESS.tolist():
        assert workbench.measure(TRUTH, guess, "dice").to_numpy().tolist() == expected
    shifted = np.roll(TRUTH, 2, axis=0)
    frame = workbench.measure(TRUTH * 3, shifted * 3, ["hd"], (0.5, 0.25), labels={3: "cup"})
    assert frame.to_dict("records") == [{"structure": "cup", "metric": "hd", "value": 1.0}]
    assert workbench.measure(TRUTH & False, GUESS)["value"].isna().all()


@pytest.mark.parametrize("guess", [GUESS[1:], GUESS.T, "guess.png", GUESS * np.nan])
def test_measure_refuses_what_is_no_prediction(guess):
    with pytest.raises(workbench.UserError, match="prediction"):
        workbench.measure(TRUTH, guess)
