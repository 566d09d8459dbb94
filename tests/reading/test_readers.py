import json
import re
import shlex
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from study_store import (
    EASE,
    FLAGGED,
    GROUPS,
    SUBJECTS,
    scores,
    write_layers,
    write_studies,
    write_study_arm,
)
from support import cli, write_arm, write_study

from workbench import Store, Study, UserError, compare, paired
from workbench.analysis.readers import load_reader
from workbench.files import shipped

READERS = ["losses", "boundary", "tiling", "quality", "cldice"]


def read(name, store):
    return load_reader(name)(Store(store))


def headings(table):
    return [column.heading for column in table.columns]


def command_in(result):
    return shlex.split(result.err.splitlines()[-1])


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    return write_studies(tmp_path_factory.mktemp("graded"))


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    """Cases with subjects alone, a study run with an extra override, and unrelated arms."""
    store = tmp_path_factory.mktemp("crowded")
    for settings in {"loss": "cce_dice"}, {"loss": "focal"}, {"grid": "resized"}:
        write_study_arm(store, settings, 0.1, SUBJECTS)
    write_studies(store, SUBJECTS, {"model.filters": 4})
    for settings in (
        {"loss": "focal", "loss.gamma": 1.0},
        {"loss": "dice", "train.lr": 0.1},
        {"grid": "resized", "train.epoch_steps": 7},
    ):
        write_study_arm(store, settings | {"model.filters": 4}, 0.1, SUBJECTS)
    write_arm(store, "second observer", scores(0.05)[0])
    write_arm(store, "on other cases", EASE[:5])
    return store


@pytest.mark.parametrize("name", READERS)
@pytest.mark.parametrize("store", ["graded", "crowded"])
def test_every_reader_fits_100_columns(request, store, name):
    result = cli("read", name, request.getfixturevalue(store))
    assert result.status == 0 and "----" in result.out
    assert max(map(len, result.out.splitlines())) <= 100


def test_the_loss_table_is_compare_with_extras_beside_it(graded):
    table = read("losses", graded)["losses"]
    frame = table.frame.set_index("arm")
    plain = compare(graded, "loss=cce_dice", list(frame.index), by="flagged").frame
    for subset, prefix in ("all", ""), ("flagged=true", "flagged_"):
        expected = plain[plain["subset"] == subset].set_index("arm").loc[frame.index]
        for key in "mean", "difference", "low", "q", "multiple":
            assert list(frame[prefix + key]) == pytest.approx(list(expected[key]), nan_ok=True)
    assert set(plain) <= set(table.frame) and len(frame) == 12
    assert frame["mean"].is_monotonic_decreasing
    assert list(frame["gap"]) == pytest.approx([0.02] * 12)
    assert dict(frame["capped"][frame["capped"] > 0]) == {"loss=iou": 3}
    assert {"clDice - Dice", "flagged diff.", "cut short"} <= set(headings(table))


def test_a_study_is_found_among_other_arms_under_its_shared_overrides(crowded, graded, capsys):
    tables = read("losses", crowded)
    means, expected = (
        table.frame.set_index("label")["mean"]
        for table in (tables["losses"], read("losses", graded)["losses"])
    )
    assert dict(means.drop("second observer")) == pytest.approx(dict(expected))
    assert not [heading for heading in headings(tables["losses"]) if "flagged" in heading]
    assert set(tables["budget"].frame["label"]) == set(expected.index)
    assert "on other cases is left out" in capsys.readouterr().err


def test_the_ranking_is_reread_where_the_shortest_run_stopped(tmp_path):
    curves = {"cce_dice": [0.6, 0.7], "dice": [0.5, 0.6, 0.7, 0.9], "focal": [0.8, 0.4, 0.3]}
    arms = {loss: write_arm(tmp_path, {"loss": loss}, scores()) for loss in curves}
    write_study(tmp_path, "losses", arms)
    for loss, curve in curves.items():
        for run in arms[loss]:
            steps = 10 * np.arange(1, len(curve) + 1)
            history = pd.DataFrame({"step": steps, "epoch": 1.0, "loss": 1.0, "val_dice": curve})
            history.to_parquet(run.folder / "history.parquet")
    table = read("losses", tmp_path)["budget"]
    assert list(table.frame["label"]) == ["focal", "cce_dice", "dice"]
    assert list(table.frame["at_budget"]) == pytest.approx([0.8, 0.7, 0.6])
    assert list(table.frame["rank_at_end"]) == [2, 3, 1]
    assert "validation history" in table.notes[0] and "step 20" in table.notes[0]


def test_doses_are_set_against_each_other(graded):
    tables = read("boundary", graded)
    (row,) = tables["doses"].frame.itertuples()
    expected = paired(scores(-0.06), scores(-0.02 - 0.03 * FLAGGED))
    assert (row.label, row.against) == ("share 0.3", "share 0.1")
    assert (row.difference, row.low) == pytest.approx((expected.difference, expected.low))
    assert "seed gap" in headings(tables["boundary"])


def test_a_further_dose_joins_the_table_and_one_dose_has_no_pairs(tmp_path):
    baseline = write_study_arm(tmp_path, {"loss": "cce_dice"}, 0)
    write_study(tmp_path, "boundary", {"share 0": baseline})
    write_study_arm(tmp_path, {"loss": "boundary", "loss.surface_share": 0.5}, -0.1)
    assert len(read("boundary", tmp_path)["boundary"].frame) == 2
    for format in "table", "csv", "json", "markdown", "latex":
        result = cli("read", "boundary", tmp_path, "--format", format)
        assert "no two arms to compare" in result.out + result.err


@pytest.mark.parametrize("store", ["graded", "crowded"])
def test_the_rig_is_priced_on_both_metrics(request, store):
    tables = read("tiling", request.getfixturevalue(store))
    assert list(tables["tiling"].frame["mean"]) == pytest.approx([0.77, 0.77, 0.774], abs=1e-3)
    assert list(tables["rig"].frame["bias"]) == pytest.approx([0.03, 0.03, -0.01, -0.01])


def test_opposite_subsets_are_pointed_out_however_truth_is_spelt(tmp_path):
    grades = {"flagged": np.where(FLAGGED, "1", "0")}
    tiled = write_study_arm(tmp_path, {"grid": "tiled"}, 0, grades)
    resized = write_study_arm(tmp_path, {"grid": "resized"}, np.where(FLAGGED, 0.04, -0.02), grades)
    write_study(tmp_path, "tiling", {"tiled": tiled, "resized": resized})
    table = read("tiling", tmp_path)["tiling"]
    assert table.frame["flagged_difference"][1] == pytest.approx(0.04, abs=2e-3)
    assert any("opposite directions" in note for note in table.notes)


def test_missing_model_grid_scores_are_not_read_as_no_bias(tmp_path):
    arms = {grid: write_arm(tmp_path, {"grid": grid}, scores()) for grid in ("tiled", "resized")}
    write_study(tmp_path, "tiling", arms)
    rig = read("tiling", tmp_path)["rig"]
    assert rig.frame.empty and "not scored on the model's grid" in rig.notes[-1]
    assert "rescore" not in rig.notes[-1]


def test_quality_crosses_groups_with_grades_where_cases_have_them(graded, crowded):
    frame = read("quality", graded)["quality"].frame.set_index("subset")
    chosen = FLAGGED & (np.array(GROUPS["disease"]) == "amd")
    found = frame.loc["flagged=true disease=amd"]
    assert (found["mean"], found["pooled"]) == pytest.approx((scores()[:, chosen].mean(), 16 / 18))
    (table,) = read("quality", crowded).values()
    assert "subset" not in headings(table)


def test_cldice_is_set_beside_dice_run_by_run_and_a_missing_definition_named(tmp_path):
    dice, peeled = scores(), scores(-0.08, noise=0.03)
    layers = {("dice", "source"): dice, ("cldice(peels=5)", "source"): peeled}
    write_layers(tmp_path, {"loss": "cce_dice"}, layers, SUBJECTS)
    result = cli("read", "cldice", tmp_path, "--format", "json")
    (row,) = json.loads(result.out)
    correlation = np.mean([np.corrcoef(*pair)[0, 1] for pair in zip(dice, peeled, strict=True)])
    expected = correlation, (peeled - dice).mean(), (peeled - dice).std(axis=1, ddof=1).mean()
    assert (row["correlation"], row["gap"], row["gap_sd"]) == pytest.approx(expected)
    assert re.search(r"workbench rescore \S+ --metrics 'cldice,cldice\(peels=12\),", result.err)


def test_a_store_without_the_study_gets_the_command_that_sweeps_it(tmp_path):
    write_arm(tmp_path, {"loss": "cce_dice"}, scores())
    for name in READERS[:3]:
        result = cli("read", name, tmp_path)
        words = ["data=synthetic", f"study={name}", f"records={tmp_path}"]
        assert (result.status, command_in(result)) == (2, ["workbench", "sweep", *words])
    assert command_in(cli("read", "cldice", tmp_path))[:2] == ["workbench", "rescore"]


def test_a_study_that_was_cut_short_shows_what_it_has_and_gives_its_own_command(tmp_path):
    def arm(loss, store=tmp_path):
        return write_arm(store, {"loss": loss, "model.filters": 4}, scores())

    arms = {"cce_dice": arm("cce_dice"), "dice": arm("dice"), "iou": arm("iou", tmp_path / ".else")}
    write_study(tmp_path, "losses", arms)
    result = cli("read", "losses", tmp_path)
    assert result.status == 0 and "Not in the store: loss=iou" in result.out
    assert command_in(result)[3:] == ["++model.filters=4", "study=losses", f"records={tmp_path}"]


def test_a_study_begun_again_hides_no_finished_one_and_a_second_study_adds_arms(tmp_path):
    def arms(seeds, more):
        grids = "tiled", "resized"
        return {g: write_arm(tmp_path, {"grid": g} | more, scores(seeds=seeds)) for g in grids}

    write_study(tmp_path, "tiling", first := arms(3, {}))
    overlap = write_arm(tmp_path, {"grid.overlap": 0.25}, scores(0.01))
    write_study(tmp_path, "tiling_more", {"tiled": first["tiled"], "overlap": overlap}, "tiling")
    write_study(tmp_path, "tiling", arms(1, {"model.filters": 4}))
    table = read("tiling", tmp_path)["tiling"]
    assert list(table.frame["label"]) == ["tiled", "resized", "overlap"]
    assert set(table.frame["seeds"]) == {3}
    assert "Not shown: the same study with model.filters=4." in table.notes


def test_listed_arms_differ_from_the_baseline_only_as_their_lines_say(tmp_path, capsys):
    for settings in {"loss": "cce_dice"}, {"loss": "dice"}, {"loss": "focal", "train.lr": 0.1}:
        write_arm(tmp_path, settings | {"model.filters": 4}, scores())
    study = Study(tmp_path, {"A": "loss=cce_dice", "B": "loss=dice", "C": "loss=focal"})
    assert list(study.paired("Mine", ["mean"]).frame["label"]) == ["A", "B"]
    assert "Every trained arm has model.filters=4." in study.notes
    assert "sweep data=synthetic ++model.filters=4 loss=focal records=" in capsys.readouterr().err


def test_a_store_of_outside_arms_gets_the_command_too(tmp_path):
    write_arm(tmp_path, "observer", EASE)
    assert "study=losses" in command_in(cli("read", "losses", tmp_path))
    assert cli("read", "quality", tmp_path).status == 0


def test_a_reader_of_ones_own(graded, tmp_path):
    script = tmp_path / "mine.py"
    script.write_text(
        "from workbench import Study\n"
        f"STORE = {str(graded)!r}\n"
        "def tables(store):\n"
        "    study = Study(store, ['loss=dice', 'loss=focal'])\n"
        "    return {'mine': study.paired('Mine', ['mean', 'verdict'])}\n"
    )
    assert list(cli("read", script, "--format", "csv").frame["verdict"])[1] == "better"
    script.write_text("def tables(store): return 3")
    assert "must return a dict of Tables" in cli("read", script, graded).err
    assert "boundary, cldice" in cli("read", "nothing", graded).err
    with pytest.raises(UserError, match="no column dice"):
        Study(graded, ["loss=dice", "loss=focal"]).paired("Mine", ["dice"])


def test_a_reader_runs_as_a_script_without_torch(graded):
    script = shipped("measurements") / "losses_read.py"
    command = [sys.executable, "-X", "importtime", script, graded, "--format", "markdown"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "| boundary 0.3 |" in result.stdout and "pandas" in result.stderr
    assert "torch" not in result.stderr
