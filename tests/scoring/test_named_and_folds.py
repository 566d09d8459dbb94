"""nnU-Net's results, TotalSegmentator's folders and Slicer's named segments."""

import json
import shutil

import numpy as np
import pytest
import SimpleITK
from mask_files import disc, refusal, save, save_volume, score, values
from support import cli

from workbench.scoring.replay import Replay
from workbench.store.store import Store

LIVER, SPLEEN = (np.dstack([mask] * 3).astype("u1") for mask in (disc(16), disc(50, 22, 6)))
LPS = np.diag([-1, -1, 1, 1])


@pytest.fixture
def trainer(tmp_path):
    """Three folds of two cases, and fold_all."""
    folder = tmp_path / "nnUNetTrainer__nnUNetPlans__2d"
    for case in range(6):
        save_volume(tmp_path / f"labelsTr/c{case}.nii.gz", LIVER)
        for fold in case // 2, "all":
            drawn = np.roll(LIVER, case + 1, 0)
            save_volume(folder / f"fold_{fold}/validation/c{case}.nii.gz", drawn)
            save(folder / f"fold_{fold}/progress.png", disc())
    (folder / "dataset.json").write_text(json.dumps({"labels": {"background": 0, "liver": 1}}))
    return folder


@pytest.mark.parametrize("pattern", ["nn*", "nn*/fold_?", "nn*/fold_?/validation"])
def test_a_trainer_s_folds_are_recorded_as_folds(tmp_path, trainer, pattern):
    store = tmp_path / "s"
    arguments = tmp_path / "labelsTr", *tmp_path.glob(pattern), "--into", store, "--arm", "2d"
    assert "6 cases of 3 folds" in score(*arguments).err
    assert "seed 1, fold 0" in refusal(score(*arguments))
    assert "exactly as at seed 1, fold 0" in refusal(score(*arguments, "--seed", 2))
    assert "3 runs" in cli("rescore", store, "--metrics", "hd").out
    rows = Store(store).scores(Store(store).arms, "hd")
    assert rows[["fold", "split", "case", "structure", "value"]].to_numpy().tolist() == [
        [str(case // 2), "cv", f"c{case}", "liver", case + 1] for case in range(6)
    ]


def test_folds_may_arrive_one_at_a_time(tmp_path, trainer):
    labels, into = tmp_path / "labelsTr", ("--into", tmp_path / "s", "--arm", "2d")
    error = refusal(score(labels, trainer / "fold_0"))
    assert "--only-predicted" in error and "--partial" in error
    for fold in "fold_0", "fold_1":
        assert len(score(labels, trainer / fold, "--only-predicted", *into).frame) == 2
    assert Store(tmp_path / "s").arm("2d").folds == ["0", "1"]
    shutil.copytree(trainer / "fold_0", trainer / "fold_7")
    assert "share no case" in refusal(score(labels, trainer / "fold_7", "--only-predicted", *into))
    assert "trained on" in refusal(score(labels, trainer / "fold_all"))


def test_references_without_a_prediction(tmp_path, trainer):
    paths = tmp_path / "labelsTr", shutil.copytree(trainer / "fold_1/validation", tmp_path / "half")
    assert list(values(score(*paths, "--only-predicted"), "case")) == ["c2", "c3"]
    assert score(*paths, "--partial").frame["status"].value_counts()["missed"] == 4
    assert "not both" in refusal(score(*paths, "--partial", "--only-predicted"))


def save_folder(folder, **masks):
    for name, mask in masks.items():
        save_volume(folder / f"{name}.nii.gz", mask, LPS)


def save_segments(path, **masks):
    image = SimpleITK.GetImageFromArray(sum(n * m for n, m in enumerate(masks.values(), 1)).T)
    for place, name in enumerate(masks):
        for key, value in {"Name": name, "LabelValue": place + 1, "Layer": 0}.items():
            image.SetMetaData(f"Segment{place}_{key}", str(value))
    path.parent.mkdir(exist_ok=True)
    SimpleITK.WriteImage(image, path)


WRITERS = {
    "folder": lambda at, **masks: save_folder(at, **masks),
    "dataset": lambda at, **masks: save_folder(at / "segmentations", **masks),
    "segments": lambda at, liver, spleen: save_segments(
        at.with_suffix(".nrrd"), Spleen=spleen, Liver=liver
    ),
    "labels": lambda at, liver, spleen: save_volume(
        at.with_suffix(".nii"), liver + 5 * spleen, LPS
    ),
}


@pytest.mark.parametrize(
    ("truth", "guess"),
    [
        ("dataset", "folder"),
        ("labels", "folder"),
        ("folder", "labels"),
        ("segments", "folder"),
        ("segments", "labels"),
        ("labels", "segments"),
    ],
)
def test_structures_pair_by_name_however_they_are_saved(tmp_path, truth, guess):
    for case in "ab":
        WRITERS[truth](tmp_path / "r" / case, liver=LIVER, spleen=SPLEEN)
        WRITERS[guess](tmp_path / "p" / case, liver=np.roll(LIVER, 2, 0), spleen=SPLEEN)
    store, labels = tmp_path / "s", ("--labels", "1=liver,5=spleen")
    result = score(tmp_path / "r", tmp_path / "p", *labels, "--into", store, "--arm", "n")
    assert values(result)["spleen"] == 1 and len(result.frame) == 4
    cli("rescore", store, "--metrics", "hd")
    assert Store(store).scores(Store(store).arms, "hd")["value"].tolist() == [2, 0, 2, 0]
    shown = Replay(Store(store)).arrays(Store(store).arms[0].runs[0], "a")
    assert [part.reference.sum() for part in shown] == [LIVER.sum(), SPLEEN.sum()]


def test_spare_and_missing_files_of_structures(tmp_path):
    paths = tmp_path / "r", tmp_path / "p"
    save_folder(tmp_path / "r/a", liver=LIVER, spleen=SPLEEN)
    save_folder(tmp_path / "p/a", liver=LIVER, aorta=SPLEEN)
    assert "a/spleen" in refusal(score(*paths))
    result = score(*paths, "--only-predicted")
    assert values(result) == {"liver": 1} and "have no reference: aorta" in result.err
    assert values(score(*paths, "--partial")) == {"liver": 1, "spleen": 0}
    assert "--labels" in refusal(score(save_volume(tmp_path / "a.nii", LIVER), tmp_path / "p/a"))


def test_a_segment_that_a_file_lacks_is_empty(tmp_path):
    save_segments(tmp_path / "r/a.seg.nrrd", liver=LIVER, spleen=SPLEEN)
    save_segments(tmp_path / "p/a.seg.nrrd", liver=LIVER)
    save_segments(tmp_path / "r/b.seg.nrrd", liver=LIVER)
    save_segments(tmp_path / "p/b.seg.nrrd", spleen=SPLEEN, liver=LIVER)
    frame = score(tmp_path / "r", tmp_path / "p").frame
    assert frame["status"].tolist() == ["ok", "missed", "ok", "absent"]


def test_numbers_stand_in_for_names_only_where_the_files_agree(tmp_path):
    paths = tmp_path / "r", tmp_path / "p"
    for case in "ab":
        save_segments(tmp_path / f"r/{case}.nrrd", liver=LIVER, spleen=SPLEEN)
        save_volume(tmp_path / f"p/{case}.nii", LIVER + 2 * SPLEEN, LPS)
    assert values(score(*paths)) == {"liver": 1, "spleen": 1}
    assert values(score(*paths, "--labels", "1=Leber,2=Milz")) == {"Leber": 1, "Milz": 1}
    save_segments(tmp_path / "r/b.nrrd", spleen=SPLEEN, liver=LIVER)
    assert "which number is which" in refusal(score(*paths))
    assert "matched by name" in refusal(score(*paths, "--labels", "1=Leber,2=Milz"))


def test_same_grid_is_replayed(tmp_path):
    shifted = np.eye(4)
    shifted[0, 3] = 0.5
    paths = save_volume(tmp_path / "r.nii", LIVER), save_volume(tmp_path / "p.nii", LIVER, shifted)
    assert "origin" in refusal(score(*paths))
    assert values(score(*paths, "--same-grid", "--into", tmp_path / "s", "--arm", "n")) == {"1": 1}
    assert "Added" in cli("rescore", tmp_path / "s", "--metrics", "hd").out


def test_a_structure_that_no_prediction_names_is_missed(tmp_path):
    truth = save_volume(tmp_path / "r.nii", LIVER + 2 * SPLEEN + 3 * np.roll(SPLEEN, 15, 0), LPS)
    save_segments(tmp_path / "p.nrrd", liver=LIVER, spleen=SPLEEN)
    assert values(score(truth, tmp_path / "p.nrrd")) == {"1": 1, "2": 1, "3": 0}


@pytest.mark.parametrize("foreground", [1, 255, 0.9])
def test_a_lone_segment_meets_any_binary_mask(tmp_path, foreground):
    save_segments(tmp_path / "r.nrrd", liver=LIVER)
    guess = save_volume(tmp_path / "p.nii", LIVER * np.float32(foreground), LPS)
    assert values(score(tmp_path / "r.nrrd", guess)) == {"liver": 1}
    if foreground >= 1:
        assert values(score(tmp_path / "r.nrrd", guess, "--labels", "1=liver")) == {"liver": 1}
    assert "--within" in refusal(score(tmp_path / "r.nrrd", guess, "--ignore", 2))


def test_lone_structures_of_two_names_are_paired_with_a_note(tmp_path):
    save_segments(tmp_path / "r.nrrd", liver=LIVER)
    save_segments(tmp_path / "p.nrrd", Segment_1=LIVER)
    result = score(tmp_path / "r.nrrd", tmp_path / "p.nrrd")
    assert values(result) == {"liver": 1} and "Segment_1 as liver" in result.err


def test_a_void_is_asked_about_beside_named_predictions(tmp_path):
    save_volume(tmp_path / "r/a.nii", LIVER + 255 * SPLEEN, LPS)
    save_folder(tmp_path / "p/a", liver=LIVER + SPLEEN)
    arguments = tmp_path / "r", tmp_path / "p", "--labels", "1=liver"
    assert "--ignore 255" in refusal(score(*arguments))
    assert values(score(*arguments, "--ignore", 255)) == {"liver": 1}


@pytest.mark.parametrize(
    "place",
    [
        "{}/crossval_results_folds_0_1_2",
        "{}/crossval_results_folds_0_1_2/postprocessed",
        "ensembles/ensemble___{}___nnUNetTrainer__nnUNetPlans__3d_fullres___0_1_2/postprocessed",
    ],
)
def test_merged_folds_are_still_folds(tmp_path, trainer, place):
    merged = tmp_path / place.format(trainer.name)
    for case in range(6):
        save_volume(merged / f"c{case}.nii.gz", LIVER)
    score(tmp_path / "labelsTr", merged, "--into", tmp_path / "s", "--arm", "a")
    rows = Store(tmp_path / "s").scores()
    assert rows[["fold", "split", "structure", "value"]].to_numpy().tolist() == [
        [str(case // 2), "cv", "liver", 1] for case in range(6)
    ]
    shutil.rmtree(trainer / "fold_2")
    assert "which fold held out c4" in refusal(score(tmp_path / "labelsTr", merged))


def test_the_wrong_one_of_nnunets_folders_is_named(tmp_path, trainer):
    labels = tmp_path / "labelsTr"
    assert "references first" in refusal(score(trainer, labels))
    assert f"references: {labels}" in refusal(score(tmp_path, trainer))
    assert f"configuration: {trainer.name}" in refusal(score(labels, tmp_path))


@pytest.mark.parametrize(
    ("name", "affine", "found"), [("c0_0000", None, True), ("c0", None, True), ("c0", LPS, False)]
)
def test_a_scored_case_has_the_scan_beside_its_reference(tmp_path, trainer, name, affine, found):
    save_volume(tmp_path / f"imagesTr/{name}.nii.gz", 7 * SPLEEN, affine)
    score(tmp_path / "labelsTr", trainer, "--into", tmp_path / "s", "--arm", "a")
    store = Store(tmp_path / "s")
    (case,) = Replay(store).arrays(store.arms[0].runs[0], "c0", "cv")
    assert (case.image[..., 0] == 7 * SPLEEN).all() if found else case.image is None


def test_many_recorded_cases_print_their_means_alone(tmp_path):
    for case in range(11):
        save(tmp_path / f"truth/c{case}.png", disc())
        save(tmp_path / f"guess/c{case}.png", disc(30 + case))
    command = "score", tmp_path / "truth", tmp_path / "guess"
    every, kept = cli(*command).out, cli(*command, "--into", tmp_path / "s", "--arm", "a").out
    assert "c10" in every and "c10" not in kept and "workbench cases" in kept
    assert every.split("(mean)")[1].split()[:6] == kept.split("(mean)")[1].split()[:6]
