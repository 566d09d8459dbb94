"""Stores that the release of format 1 wrote, against what that release printed from them."""

import io
import itertools
import shlex
import shutil
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from format1.make_fixture import BASELINE, FIXTURE, SWEEP, TABLES, UNCLEAR, WORK
from PIL import Image
from support import cli

from workbench.analysis.panel import SHARES
from workbench.store.store import Store

RENAMED = {r"^auc\b": "balanced_accuracy"}
STORES = ["trained", "outside", "exported", "challenge/private/records"]


@pytest.fixture(autouse=True)
def copy(tmp_path, monkeypatch):
    """Work in a copy, and check afterwards that no file of a record was rewritten."""
    copy = shutil.copytree(FIXTURE, tmp_path / "copy")
    monkeypatch.chdir(copy)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    yield
    for path in FIXTURE.glob("**/seed-*/**/*.*"):
        assert (copy / path.relative_to(FIXTURE)).read_bytes() == path.read_bytes()


def run(command):
    result = cli(*shlex.split(command))
    assert result.status == 0, result.err
    return result


def assert_as_released(command, name):
    ours = pd.read_csv(io.StringIO(run(f"{command} --format csv").out))
    released = pd.read_csv(f"expected/{name}.csv").replace(RENAMED, regex=True)
    if "paired_by" in ours:  # an arm with no surviving run now has a row
        ours = ours[ours["seeds"] > 0].reset_index(drop=True)
        is_share, ends = released["metric"].isin(SHARES), ["low", "high"]
        released.loc[is_share, ends] = released.loc[is_share, ends].clip(-1, 1)  # as ours keep to
        unstable = ours["remark"].astype(str).str.contains("failed|collapsed")
        released.loc[unstable & (released["verdict"] == "unresolved"), "verdict"] = "unstable"
    if name == "leaderboard":  # its margins now name their metric
        released["metric"] = released["metric"].fillna("dice")
    pd.testing.assert_frame_equal(ours[released.columns], released, rtol=1e-9, check_dtype=False)


@pytest.mark.parametrize("name", TABLES)
def test_a_table_is_as_released(name):
    assert_as_released(TABLES[name].replace("auc", "balanced_accuracy"), name)


@pytest.mark.parametrize("store", STORES)
def test_it_verifies_and_exports_with_the_stored_values(store):
    run(f"verify {store}")
    run(f"export {store} shared --keep-names")
    run("verify shared")
    files = Path(store).glob("*/seed-*/**/scores.parquet")
    stored = np.sort(pd.concat(map(pd.read_parquet, files))["value"])
    for each in store, "shared":
        np.testing.assert_array_equal(np.sort(Store(each).scores()["value"]), stored)
    assert not any(str(WORK) in path.read_text() for path in Path("shared").rglob("*.json"))


def test_an_export_keeps_the_study():
    run("export trained shared")
    assert_as_released("read boundary shared", "boundary_export")


def test_what_format_1_did_not_record_is_filled_in():
    store = Store("trained")
    (study,) = (study for study in store.studies if study.name == "boundary")
    assert list(study.arms) == ["share 0", "share 0.1", "share 0.3"]
    assert {f"data.root={WORK}/pictures", "++train.lr=0.02", "seed=1,2"} <= set(study.command)
    assert [each.blame for arm in store.versions for each in arm.unfinished] == ["run"]
    scores = Store("outside").scores()
    imported = scores["arm"] == "published"
    assert set(scores.loc[imported, "case_fold"]) == {"0", "1"} and set(scores["fold"]) == {""}
    assert set(scores.loc[~imported, "reference_spacing"]) == {"0.8 x 0.8 x 2.5"}


def with_column(store, name, values):
    """Another copy of a store, as if its cases had been recorded with one more attribute."""
    copy = shutil.copytree(store, name)
    for path in Path(copy).glob("*/seed-*/scores.parquet"):
        table = pq.read_table(path)
        column = pa.array(map(values, table["case"].to_pylist()), pa.string())
        pq.write_table(table.append_column(name, column), path)
    return copy


def test_stored_patients_are_counted():
    cases = sorted(Store("outside").scores()["case"].unique())
    patients = dict(zip(cases, itertools.cycle(["P0", "P1", "p0"])))
    options = "--trust-imports --format csv"
    store = with_column("outside", "PatientNo", patients.get)
    assert set(run(f"compare {store} {options}").frame["subjects"]) == {2}
    store = with_column("outside", "scan", patients.get)
    assert "--attributes" in cli("compare", store, *options.split()).err
    pd.DataFrame({"case": cases, "subject": ""}).to_csv("none.csv", index=False)
    assert run(f"compare {store} {options} --attributes none.csv").frame["subjects"].isna().all()


def test_repeating_an_import_changes_nothing():
    before = Store("outside").scores()
    run("import published.csv --into outside --arm published --deterministic")
    pd.testing.assert_frame_equal(Store("outside").scores(), before)


def test_rescoring():
    trained = [arm.id for arm in Store("trained").arms if arm.trainer and arm.runs]
    run(f"rescore trained --metrics hd --data pictures --arms {' --arms '.join(trained)}")
    run("rescore trained --metrics hd --data pictures/test/masks --arms observer")
    assert_as_released("compare trained --metric hd", "compare_rescored")


def test_rescoring_a_distance_with_spacing():
    run("rescore outside --metrics hd --data volumes/references --arms near")
    hausdorff, hd95 = (Store("outside").scores(metric=metric) for metric in ("hd", "hd95"))
    assert set(hausdorff["reference_spacing"]) == set(hd95["reference_spacing"])
    assert (hausdorff["value"] >= hd95.query("arm == 'near'")["value"]).all()


def test_data_that_a_sweep_would_now_ask_about_is_read_as_it_was():
    run("rescore on_unclear --metrics hd --data unclear")
    assert_as_released("cases on_unclear --metric hd", "unclear")


def test_answering_as_it_was_read_reuses_the_run():
    assert "data.masks=masks" in cli(*UNCLEAR.split()).err
    answers = "data.masks=masks data.within=false data.subject=none data.structures={1:1,255:255}"
    assert "1 recorded, 0 to train" in run(f"{UNCLEAR} {answers} reuse=settings").err


def test_predicting():
    run(f"predict trained {BASELINE} pictures/test/images --out predicted")
    released = sorted(Path("expected/predicted").glob("*.png"))
    assert len(released) == 4
    for path in released:
        np.testing.assert_array_equal(Image.open(f"predicted/{path.name}"), Image.open(path))


def test_new_scores_pair_with_the_old():
    score = "score volumes/references volumes/far --metrics hd95 --labels 1=label_1"
    run(f"{score} --into outside --arm again --deterministic")
    table = run("compare outside --metric hd95 --arms again --baseline far --format csv").frame
    assert table["difference"].iloc[1] == 0


def test_distances_at_another_spacing_are_not_subtracted():
    for folder in "references", "far":
        for path in Path("volumes", folder).iterdir():
            voxels = np.asarray(nib.load(path).dataobj).copy()
            nib.save(nib.Nifti1Image(voxels, np.diag([1, 1, 1, 1])), path)
    score = "score volumes/references volumes/far --metrics hd95 --labels 1=label_1"
    run(f"{score} --into other --arm again --deterministic")
    shutil.copytree("other", "outside", dirs_exist_ok=True)
    result = cli("compare", "outside", "--metric", "hd95", "--arms", "again", "--baseline", "far")
    assert result.status == 2 and "spacing" in result.err


def test_a_seed_joins_without_training_the_others_again():
    before = {arm.id for arm in Store("trained").versions}
    result = run(f"{SWEEP} train.lr=0.02 seed=1,2,3 reuse=settings")
    assert "2 recorded, 1 to train" in result.err
    store = Store("trained")
    assert {arm.id for arm in store.versions} == before
    assert [each.info.format for each in store.baseline.runs] == [1, 1, 2]
    run("verify trained")
    run("read boundary trained")


def test_the_challenge_goes_on():
    board = Path("challenge/public/index.html")
    board.unlink()
    run("challenge submit challenge volumes/near2 --participant Late")
    run("challenge publish challenge --participant Late")
    run("challenge board challenge")
    released = pd.read_csv("expected/leaderboard.csv").query("table == 'winners'")
    for mean in released["value"]:
        assert f"{mean:.4f}" in board.read_text()
    assert "Late" in board.read_text()


def test_the_report_and_figures_are_drawn():
    run("report trained --out report.html")
    run(f"figure cases trained --arms {BASELINE} --data pictures --out cases.png")
    run("figure curves trained --out curves.png")
    assert "loss=boundary" in Path("report.html").read_text()
