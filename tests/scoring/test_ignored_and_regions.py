"""Pixels that do not count, unions of labels, and a background that is not 0."""

import json

import numpy as np
import pytest
from mask_files import GUESS, TRUTH, dice, disc, refusal, save, save_volume, score, values
from support import cli

from workbench import measure
from workbench.data.labels import declare_labels, infer_labels
from workbench.messages import UserError
from workbench.scoring.replay import Replay
from workbench.store.store import Store

BAND = disc(radius=16) & ~TRUTH
VOID = np.where(BAND, 255, TRUTH).astype(np.uint8)
VIEW = disc(24, 22, 14)
EVERY_KIND = "dice,specificity,cldice,hd95,avg_hausdorff,kappa"


def pair(folder, truth, guess):
    return save(folder / "r/a.png", truth).parent, save(folder / "p/a.png", guess).parent


@pytest.mark.parametrize("kind", ["labels", "regions"])
def test_scores_equal_nnunet_s_evaluator(reference, tmp_path, kind):
    known = json.loads((reference / "nnunet.json").read_text())
    (tmp_path / "dataset.json").write_text(json.dumps({"labels": known["declared"][kind]}))
    for name, case in known["cases"].items():
        for side in "reference", "prediction":
            voxels = np.array(list(case[side]), np.uint8).reshape(known["shape"])
            save_volume(tmp_path / side / f"{name}.nii", voxels)
    paths = tmp_path / "reference", tmp_path / "prediction", "--labels", tmp_path / "dataset.json"
    ours = values(score(*paths, metrics="dice,iou,tp,fp,fn,tn"), "case", "structure", "metric")
    assert len(ours) == 3 * 3 * 6
    for (case, structure, metric), value in ours.items():
        theirs = known["cases"][case][kind][structure]
        absent = theirs["tp"] + theirs["fn"] == 0 and metric in ("dice", "iou")
        assert value == pytest.approx(np.nan if absent else theirs[metric], nan_ok=True)


@pytest.mark.parametrize("guess", [TRUTH, TRUTH | BAND, VOID, (TRUTH | BAND).astype(np.uint8)])
def test_what_is_predicted_in_a_void_band_changes_no_score(tmp_path, guess):
    frame = score(*pair(tmp_path, VOID, guess), "--ignore", 255, metrics=EVERY_KIND).frame
    assert frame["value"].tolist() == [1, 1, 1, 0, 0, 1]
    assert frame["definition"][0] == "dice, v1, ignoring 255"


def test_a_255_beside_small_labels_must_be_explained(tmp_path):
    paths = pair(tmp_path, VOID, TRUTH.astype(np.uint8))
    error = refusal(score(*paths))
    assert "a.png" in error and "--ignore 255" in error and "--labels" in error
    assert values(score(*paths, "--labels", "1=cat,255=rim")) == {"cat": 1, "rim": 0}
    assert "255 is the structure" in refusal(score(*pair(tmp_path, TRUTH, GUESS), "--ignore", 255))


@pytest.mark.parametrize("present", [(128, 255), (85, 170, 255), tuple(range(1, 256))])
def test_a_255_among_grey_levels_or_many_objects_is_a_label(present):
    assert tuple(infer_labels([present]).names) == present


def test_a_field_of_view_is_a_file_or_a_folder(tmp_path):
    paths, view = pair(tmp_path, TRUTH, GUESS), save(tmp_path / "v/a_test_mask.gif", VIEW)
    expected = {"dice": dice(TRUTH & VIEW, GUESS & VIEW), "tn": np.sum(VIEW & ~TRUTH & ~GUESS)}
    for within in view, view.parent:
        result = score(*paths, "--within", within, metrics="dice,tn")
        assert values(result, "metric") == pytest.approx(expected)
    assert measure(TRUTH, GUESS, "dice,tn", within=VIEW)["value"].tolist() == [*expected.values()]
    pair(tmp_path / "more", TRUTH, GUESS)
    save(tmp_path / "w/b.png", VIEW)
    assert "no partner" in refusal(score(*paths, "--within", tmp_path / "w"))
    assert "marks nothing" in refusal(score(*paths, "--within", save(view, VIEW & False)))


def test_scores_that_left_out_other_pixels_are_not_subtracted(tmp_path):
    paths = pair(tmp_path, TRUTH, GUESS)
    views = {"a": [], "b": [disc(radius=20)], "c": [disc(radius=21)]}
    for arm, masks in views.items():
        within = [f"--within={save(tmp_path / f'{arm}.png', mask)}" for mask in masks]
        score(*paths, *within, "--into", tmp_path / "s", "--arm", arm, "--deterministic")
    for first, second in "ab", "bc":
        result = cli("compare", tmp_path / "s", "--arms", first, second, "--baseline", first)
        assert "differ" in refusal(result)


def on_white(cup, rim):
    return np.select([cup, rim], [0, 128], 255).astype(np.uint8)


def nested(core, whole):
    return np.select([core, whole, BAND], [2, 1, 9], 0).astype(np.uint8)


CORES = disc(radius=5), disc(32, 22, 5)
WHOLE, RIM = dice(TRUTH, GUESS & ~BAND), dice(TRUTH & ~CORES[0], GUESS & ~CORES[1])


@pytest.mark.parametrize(
    ("draw", "labels", "expected"),
    [
        (on_white, "0=cup,128=rim,255=background", [RIM, dice(*CORES)]),
        (on_white, "disc=0+128,cup=0,background=255", [dice(TRUTH, GUESS), dice(*CORES)]),
        (nested, "whole=[1,2],core=2,ignore=9", [WHOLE, dice(*CORES)]),
    ],
)
def test_structures_are_scored_rescored_and_shown_alike(tmp_path, draw, labels, expected):
    store, view = tmp_path / "s", save(tmp_path / "view.png", disc(radius=21))
    paths = pair(tmp_path, draw(CORES[0], TRUTH), draw(CORES[1], GUESS))
    arguments = [*paths, "--labels", labels, "--within", view]
    assert score(*arguments, "--into", store, "--arm", "n").frame["value"].tolist() == expected
    assert "Added" in cli("rescore", store, "--metrics", "hd95,tn").out
    assert "Nothing" in cli("rescore", store, "--metrics", "hd95,tn").out
    direct = score(*arguments, metrics="hd95,tn")
    stored = Store(store).scores(Store(store).arms).set_index(["structure", "metric"])["value"]
    assert values(direct, "structure", "metric").items() <= stored.to_dict().items()
    (shown,) = Replay(Store(store)).arrays(Store(store).arms[0].runs[0], "a")
    assert shown.ignored[0, 0] and not shown.prediction[shown.ignored].any()


@pytest.mark.parametrize(
    ("labels", "ignore", "said"),
    [
        ("0=cup,128=rim", None, "255=background"),
        ("1=a,1=b", None, "each once"),
        ("a=1,a=2", None, "Several labels"),
        ("255=background", None, "Name the structures"),
        ("whole=1+2", 2, "ignored"),
        ("1=a", 0, "is the background"),
        ("liver", None, "Cannot read"),
    ],
)
def test_labels_that_contradict_themselves(labels, ignore, said):
    with pytest.raises(UserError, match=said):
        declare_labels(labels, ignore)


def test_unlabelled_pixels_may_be_stored_as_0_or_below():
    scribbles = np.where(VIEW, 1 + TRUTH, 0)
    found = measure(scribbles, 1 + GUESS, "dice", labels="1=background,2=cell", ignore=0)
    below = measure(np.where(VIEW, TRUTH, -1), GUESS, "dice", ignore=-1)
    assert found["value"][0] == below["value"][0] == dice(TRUTH & VIEW, GUESS & VIEW)


def test_false_alarms_count_where_the_reference_is_empty(tmp_path):
    paths = pair(tmp_path, TRUTH, TRUTH)
    save(tmp_path / "r/b.png", TRUTH & False)
    save(tmp_path / "p/b.png", GUESS)
    found = values(score(*paths, metrics="fallout"), "case")
    assert found == pytest.approx({"a": 0, "b": GUESS.mean()})
    assert f"{GUESS.sum()} pixels, in 1 of 1 case" in " ".join(cli("score", *paths).out.split())


def test_a_missing_file_marks_nothing_on_a_white_background(tmp_path):
    drawn = np.where(TRUTH, 0, 255).astype(np.uint8)
    paths = pair(tmp_path, drawn, drawn)
    save(tmp_path / "r/b.png", drawn)
    result = score(*paths, "--partial", "--labels", "0=cup,255=background", metrics="recall")
    assert values(result, "case") == {"a": 1, "b": 0}


@pytest.mark.parametrize("void", [-1, -100])
def test_a_negative_void_must_be_explained_too(void):
    truth = np.where(BAND, void, TRUTH)
    with pytest.raises(UserError, match=f"--ignore {void}"):
        measure(truth, TRUTH | BAND)
    assert measure(truth, TRUTH | BAND, ignore=void)["value"].tolist() == [1, 1]


def test_a_cropped_mask_is_not_padded_with_a_structure(tmp_path):
    drawn, moved = np.dstack([np.where(TRUTH, 0, 255)] * 2).astype(np.uint8), np.eye(4)
    moved[0, 3] = 5
    paths = (
        save_volume(tmp_path / "r.nii", drawn),
        save_volume(tmp_path / "p.nii", drawn[5:], moved),
    )
    assert "is cropped" in refusal(score(*paths, "--labels", "0=cup,255=background"))
