import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import cli, write_arm

from workbench.store.store import Store


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def bring(tmp_path, store):
    def bring(text, *options):
        (tmp_path / "scores.csv").write_text(text, encoding="utf-8")
        return cli("import", tmp_path / "scores.csv", "--into", store, *options)

    return bring


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("case,HD95%\na,5.5\nb,12\n", []),
        ("case,95% HD\na,5.5\nb,12\n", ["--rename", "95% HD=hd95"]),
        (
            "case,Hausdorff (95%)\na,5.5\nb,12\n",
            ["--rename", "Hausdorff (95%)=mine", "--direction", "mine=lower"],
        ),
        ("case,liver HD95%,spleen HD95%\na,5.5,12\n", []),
    ],
)
def test_a_percentile_is_no_percentage(store, bring, text, options):
    assert bring(text, "--arm", "net", *options).status == 0
    assert sorted(Store(store).scores()["value"]) == [5.5, 12]


def test_cases_come_back_whole(tmp_path, store, bring):
    values = np.random.default_rng(0).uniform(0.5, 1, (2, 3, 6))
    values[..., 5] = np.nan
    columns = {"case": ["007", "=1+1", "mean", "Zoë", "a,b", "empty"], "subject": list("aabbcd")}
    columns |= {"status": ["ok"] * 5 + ["absent"], "age": [41.5, 41.5, None, 3.0, 7.0, 8.0]}
    for loss, own in zip(["cce_dice", "focal"], values, strict=True):
        write_arm(tmp_path / "first", {"loss": loss}, own, **columns)
    written = cli("cases", tmp_path / "first", "--format", "csv").out
    assert bring(written).status == 0
    assert cli("cases", store, "--format", "csv").out == written
    assert cli("compare", store).out == cli("compare", tmp_path / "first").out


@pytest.mark.parametrize(
    "text",
    [
        "case,metric,value\na,dice,0.85\nb,DICE,.5\n",
        "Results\n\nCase;Dice\na;0,85\nb;0,5\nMean;0,675\nMax;0,85\n",
        "case,dice\na,85%\nb,50 %\nTotal (n=2),135%\n",
        "case,Dice (%)\na,85\nb,50%\n",
        "case,structure,dice\na,1,8.5E-1\na,background,0.99\na,mean,0.92\nb,1,0.5\n",
    ],
)
def test_spellings_give_the_same_scores(store, bring, text):
    assert bring(text, "--arm", "x").status == 0
    rows = Store(store).scores()[["case", "metric", "value"]]
    assert rows.to_numpy().tolist() == [["a", "dice", 0.85], ["b", "dice", 0.5]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("case,dice\na,0.8\nb,\n", "line 3 (dice of b)"),
        ("case,hd95\na,inf\n", "line 2 (hd95 of a)"),
        ("case,dice\na,0.8\na,0.8\n", "line 3: x at seed 1"),
        ("case,dice\nc1,0.8\nc2,0.65\nMittelwert,0.73\n", "line 4: 'Mittelwert'"),
        ("case,dice\na,85\n", "--percent"),
        ("case,dice\na,0.8 ± 0.1\n", "line 2: dice is '0.8 ± 0.1'"),
        ("case,dice\na,0.8\n,0.8\n", "line 3: case is blank"),
        ('case,hd\na,"1,234"\nb,2.5\n', "thousands"),
        ("case;hd\na;1.234\nb;2,5\n", "thousands"),
        ("case,seed,dice\na,one,0.8\n", "line 2: seed"),
        ("case,seed,dice\na,NA,0.8\n", "line 2: seed"),
        ("case,split,dice\na,holdout,0.8\n", "line 2: 'holdout'"),
        ("case,dice,betti\na,0.8,1.5\n", "--direction 'betti=higher'"),
        ("case,structure,dice\na,0,0.6\na,1,0.8\n", "--background none"),
        ("case,dice_0,dice_1\na,0.6,0.8\n", "--background 0"),
        ("case,dice,AUC\na,0.8,0.9\n", "--rename AUC=roc_auc"),
        ("case,dice,surface_dice\na,0.8,0.9\n", "unknown metric, surface_dice"),
        ("case,liver,spleen\na,0.8,0.9\n", "--metric dice"),
        ("case,Dice (%)\na,0.85\nb,0.9\n", "no score is above 1"),
        ("case,ASSD (%)\na,5\nb,9\n", "assd is a distance"),
        ("case,liver_dice,spleen_dice,liver_surface_dice\na,.8,.9,.5\n", "liver_surface_dice"),
        ("case,dice_liver,dice_spleen,dice_liver_std\na,.8,.9,.1\n", "dice_liver_std"),
        ("case,hd_95_liver,hd_95_spleen\na,3.5,2.5\n", "hd_95_liver"),
        ("case,metric,liver,spleen,tumour\na,dice,.8,.9,0\nb,dice,.7,.6,0\n", "is tumour a class"),
        ("case,metric,liver,spleen,tumour\na,hd,1.5,2.5,inf\n", "is tumour a class"),
        ("case,metric,liver,spleen,tumour\na,dice,.8,.9,.2\nb,dice,.7,.6,fail\n", "'fail'"),
        ("case,fold,dice\na,0,0.8\na,1,0.8\nb,1,0.8\n", "a in the folds 0, 1"),
        ("case,fold,dice\na,0,0.8\nb,,0.8\n", "--as-attribute fold"),
        ("case,arm,dice\na,p,0.8\na,q,0.8\n", "Drop --arm"),
    ],
)
def test_doubtful_files_are_refused_whole(store, bring, text, cause):
    result = bring(text, "--arm", "x")
    assert result.status == 2
    assert cause in result.err
    assert not store.exists()


@pytest.mark.parametrize("text", ["1,234.5", "1.234,5", "1 234,5", "1234,500"])
def test_thousands_that_leave_no_doubt(store, bring, text):
    bring(f"case;hd\na;{text}\n", "--arm", "x")
    assert list(Store(store).scores()["value"]) == [1234.5]


def test_options_describe_a_foreign_layout(store, bring):
    text = "Image,Model,Dice,Betti,age\n" + "".join(
        f"{case},{arm},{dice + case},{errors + case % 2 * (arm == 'p')},4{case}.5\n"
        for arm, dice, errors in [("p", 70, 9), ("q", 80, 2)]
        for case in range(6)
    )
    options = ["--column", "case=image", "--column", "arm=Model", "--percent", "--deterministic"]
    assert bring(text, *options, "--direction", "betti=lower", "--as-attribute", "age").status == 0
    row = cli("compare", store, "--metric", "Betti", "--format", "csv").frame.iloc[1]
    assert (row["difference"], row["verdict"]) == (-7.5, "better")
    first = Store(store).scores(metric="dice").iloc[0]
    assert (first["value"], first["age"]) == (0.7, "40.5")


def test_a_column_marks_single_arms_deterministic(store, bring):
    bring("arm,case,dice,deterministic\nobserver,a,0.8,TRUE\nunet,a,0.7,False\n")
    assert [arm.info.deterministic for arm in Store(store).arms] == [True, False]


def test_separate_imports_mix_only_on_request(store, bring):
    bring("case,dice\na,0.8\nb,0.7\n", "--arm", "p")
    bring("case,dice\na,0.9\nb,0.7\n", "--arm", "q")
    assert "--trust-imports" in cli("compare", store).err
    assert "trusted" in cli("compare", store, "--trust-imports").out


def test_a_record_is_never_overwritten(store, bring):
    for _ in range(2):
        assert bring("arm,case,dice\np,a,0.8\n").status == 0
    assert "never overwritten" in bring("arm,case,dice\nq,a,0.1\np,a,0.2\n").err
    assert list(Store(store).scores()["value"]) == [0.8]


def test_an_import_cannot_hide_another_arm(store, bring):
    write_arm(store, {"loss": "focal"}, [[0.5]])
    write_arm(store, "observer", [0.5])
    for name in "loss=focal", "observer":
        assert "already has" in bring("case,dice\na,0.8\n", "--arm", name).err


def test_a_failure_midway_leaves_no_record(store, bring, monkeypatch):
    rename = Path.rename

    def failing(draft, folder):
        if folder.name == "seed-2":
            raise OSError("disk trouble")
        return rename(draft, folder)

    monkeypatch.setattr(Path, "rename", failing)
    assert bring("arm,seed,case,dice\np,1,a,0.8\np,2,a,0.7\n").status == 2
    assert not list(store.glob("[!.]*"))


KILLED_AT_EACH_STEP = """
import itertools, os, shutil, signal, sys
from workbench.importing.gathering import gather_runs
from workbench.importing.layouts import TableOptions
from workbench.importing.recording import record_runs
from pathlib import Path

table, store = map(Path, sys.argv[1:])
runs = gather_runs([table], {}, TableOptions())
for last in itertools.count():
    copy = shutil.copytree(store, store.with_name(f"killed-{last}"))
    if not (child := os.fork()):
        steps = itertools.count()
        def kill(event, _):
            if event in ("os.rename", "os.remove") and next(steps) == last:
                os.kill(os.getpid(), signal.SIGKILL)
        sys.addaudithook(kill)
        record_runs(copy, runs)
        os._exit(0)
    if os.waitpid(child, 0)[1] != signal.SIGKILL:
        break
"""


def test_a_kill_at_any_step_leaves_all_or_nothing(tmp_path, store, bring):
    bring("arm,seed,case,dice\np,1,a,0.9\n")
    table = tmp_path / "more.csv"
    table.write_text("arm,seed,case,dice\np,2,a,0.8\nq,1,a,0.7\nq,2,a,0.6\n")
    subprocess.run([sys.executable, "-c", KILLED_AT_EACH_STEP, table, store], check=True)
    stores = list(tmp_path.glob("killed-*"))
    assert {len(Store(each).scores()) for each in stores} == {1, 4}
    halfway = [each for each in stores if len(list(each.glob("*/seed-*"))) in (2, 3)]
    assert len(halfway) >= 2
    assert "1 record in" in cli("verify", halfway[0]).out
    assert cli("import", table, "--into", halfway[0]).status == 0
    assert len(Store(halfway[0]).scores()) == 4
    table.write_text("arm,seed,case,dice\nq,1,a,0.5\n")
    assert cli("import", table, "--into", halfway[1]).status == 0
    assert list(Store(halfway[1]).scores()["value"]) == [0.9, 0.5]
    assert len(list(halfway[1].glob("*/seed-*"))) == 2


def summary(path, counts):
    """Write nnU-Net v2's layout from {case: {label: (TP, FP, FN)}}."""

    def scores(tp, fp, fn):
        union = tp + fp + fn or np.nan
        sizes = {"TP": tp, "FP": fp, "FN": fn, "TN": 99, "n_pred": tp + fp, "n_ref": tp + fn}
        return {"Dice": 2 * tp / (tp + union), "IoU": tp / union} | sizes

    entries = [
        {
            "metrics": {label: scores(*each) for label, each in labels.items()},
            "prediction_file": f"/out/{case}.nii.gz",
            "reference_file": f"/raw/labelsTs/{case}.nii.gz",
        }
        for case, labels in counts.items()
    ]
    path.write_text(json.dumps({"foreground_mean": {}, "mean": {}, "metric_per_case": entries}))
    return path


def test_nnunet_statuses_follow_the_reference(tmp_path, store):
    first = summary(tmp_path / "0.json", {"a.1": {"1": (3, 1, 1), "(1, 2)": (0, 0, 0)}})
    second = summary(tmp_path / "1.json", {"b": {"1": (0, 0, 4), "(1, 2)": (0, 5, 0)}})
    assert cli("import", first, second, "--into", store, "--arm", "folds").status == 0
    rows = Store(store).scores(metric="dice").fillna({"value": -1})
    assert rows[["case", "structure", "status", "value", "fp"]].to_numpy().tolist() == [
        ["a.1", "1", "ok", 0.75, 1],
        ["a.1", "1+2", "absent", -1, 0],
        ["b", "1", "missed", 0, 0],
        ["b", "1+2", "absent", -1, 5],
    ]


def test_six_nnunet_summaries_compare_without_a_flag(tmp_path, store):
    for arm, found in ("2d", 60), ("3d", 80):
        files = [
            summary(
                tmp_path / f"{arm}{seed}.json",
                {f"c{n}": {"1": (tp := found + seed + n, 100 - tp, 100 - tp)} for n in range(5)},
            )
            for seed in (1, 2, 3)
        ]
        assert cli("import", *files, "--into", store, "--arm", arm, "--seed", "1,2,3").status == 0
    row = cli("compare", store, "--format", "csv").frame.iloc[1]
    assert (row["arm"], row["seeds"], row["verdict"]) == ("3d", 3, "better")
    assert row["difference"] == pytest.approx(0.2)


def results_folder(folder, found, folds=range(5), validation="validation"):
    for fold in folds:
        (folder / f"fold_{fold}" / validation).mkdir(parents=True)
        (folder / f"fold_{fold}" / "progress.png").touch()
        tps = {f"c{fold}{n}": found + (n + found * fold) % 3 + n for n in range(4)}
        counts = {case: {"1": (tp, 100 - tp, 100 - tp)} for case, tp in tps.items()}
        summary(folder / f"fold_{fold}" / validation / "summary.json", counts)
    return folder


def test_trainers_folders_are_recorded_as_folds(tmp_path, store):
    flat = results_folder(tmp_path / "results/2d", 61)
    solid = results_folder(tmp_path / "results/3d", 80, validation="validation_raw")
    (flat / "fold_all/validation").mkdir(parents=True)
    on_training = summary(flat / "fold_all/validation/summary.json", {"c00": {"1": (9, 0, 0)}})
    assert "trained on" in cli("import", on_training, "--into", store, "--arm", "x").err
    assert str(flat) in cli("import", tmp_path / "results", "--into", store).err
    assert cli("import", flat, solid, "--into", store).status == 0
    arms = {arm.info.label: (arm.seeds, arm.folds) for arm in Store(store).arms}
    assert arms == dict.fromkeys(["2d", "3d"], ([1], list("01234")))
    scores = Store(store).scores()
    assert set(scores["split"]) == {"cv"} and (scores["case"].str[1] == scores["fold"]).all()
    table = cli("compare", store, "--format", "csv")
    assert list(table.frame["verdict"]) == ["baseline", "better"]
    (tmp_path / "cases.csv").write_text(cli("cases", store, "--format", "csv").out)
    cli("import", tmp_path / "cases.csv", "--into", tmp_path / "again")
    assert cli("compare", tmp_path / "again", "--format", "csv").out == table.out


def test_an_unfinished_fold_is_known_to_be_lacking(tmp_path, store):
    folder = results_folder(tmp_path / "net", 60, range(2))
    (folder / "fold_2").mkdir()
    assert "fold 2 has no summary.json" in cli("import", folder, "--into", store).err
    assert Store(store).arm("net").seeds == []
    assert cli("import", results_folder(folder, 60, [2]), "--into", store).status == 0
    assert Store(store).arm("net").seeds == [1]


def test_the_first_version_gives_the_same_rows_as_the_second(tmp_path):
    counts = {"a": (3, 1, 2), "missed": (0, 0, 4), "alarm": (0, 5, 0), "empty": (0, 0, 0)}
    second = summary(tmp_path / "2.json", {case: {"1": each} for case, each in counts.items()})
    cases = [
        {
            "0": {"Dice": 0.99, "Jaccard": 0.98},
            "1": {"Dice": own["Dice"], "Jaccard": own["IoU"], "False Positive Rate": 0.01}
            | {"Total Positives Reference": own["n_ref"], "Total Positives Test": own["n_pred"]},
            "reference": case["reference_file"],
            "test": case["prediction_file"],
        }
        for case in json.loads(second.read_text())["metric_per_case"]
        for own in case["metrics"].values()
    ]
    (tmp_path / "1.json").write_text(json.dumps({"results": {"all": cases, "mean": {}}}))
    for name in "12":
        cli("import", tmp_path / f"{name}.json", "--into", tmp_path / name, "--arm", "net")
    pd.testing.assert_frame_equal(Store(tmp_path / "1").scores(), Store(tmp_path / "2").scores())


def test_a_stray_pixel_on_empty_references_is_no_collapse(store, bring):
    bring("case,dice,tp,fp,fn\na,,0,1,0\nb,,0,0,0\n", "--arm", "x")
    assert not Store(store).arm("x").runs[0].info.collapsed


def test_collapse_is_seen(tmp_path, store, bring):
    bring("arm,case,dice\nblank,a,0\nblank,b,0.001\nweak,a,0\nweak,b,0.2\n")
    flooding = summary(tmp_path / "s.json", {"a": {"1": (900, 9000, 0)}})
    cli("import", flooding, "--into", store, "--arm", "flooding")
    assert [arm.runs[0].info.collapsed for arm in Store(store).arms] == [True, False, True]


@pytest.mark.parametrize("text", ['{"results": {"all": []}}', "[" * 100_000, "3"], ids=len)
def test_other_json_is_refused(tmp_path, store, text):
    (tmp_path / "s.json").write_text(text)
    assert "nnU-Net" in cli("import", tmp_path / "s.json", "--into", store, "--arm", "x").err


def test_parquet_keeps_full_precision(tmp_path, store):
    values = np.random.default_rng(1).random(50) ** 9
    pd.DataFrame({"case": range(50), "dice": values}).to_parquet(tmp_path / "s.parquet")
    cli("import", tmp_path / "s.parquet", "--into", store, "--arm", "x")
    assert list(Store(store).scores()["value"]) == list(values)


def test_names_that_start_like_a_summary_are_kept(bring, store):
    rows = ["SD.001,median nerve", "SD 02,Total lung", "SD 02,mean of organs", "Mean Dice,x"]
    result = bring("case,structure,dice\n" + "".join(f"{row},0.5\n" for row in rows), "--arm", "a")
    assert result.status == 0, result.err
    assert list(Store(store).scores()["structure"]) == ["median nerve", "Total lung"]


@pytest.mark.parametrize("text", ["case,dice,hd95\na,0,0\nb,1,0\n", "case,n_pred,hd95\na,0,0\n"])
def test_a_miss_is_not_a_perfect_distance(bring, text):
    result = bring(text, "--arm", "a")
    assert result.status == 2 and "line 2: hd95 is 0" in result.err
    assert bring("case,dice,hd95\na,0,99\nb,1,0\n", "--arm", "a").status == 0


def rows_of(store, *columns):
    scores = Store(store).scores()[list(columns)]
    return [tuple(None if pd.isna(cell) else cell for cell in row) for row in scores.to_numpy()]


@pytest.mark.parametrize(("answer", "kept"), [("0", ["1"]), ("none", ["0", "1"])])
def test_a_structure_called_0_is_dropped_only_on_request(store, bring, answer, kept):
    bring("case,structure,dice\na,0,0.6\na,1,0.8\n", "--arm", "x", "--background", answer)
    assert list(Store(store).scores()["structure"]) == kept


def test_an_auc_is_what_the_user_says(store, bring):
    bring("case,AUC\na,0.9\n", "--arm", "theirs", "--rename", "auc=roc_auc")
    bring('case,metric,value,definition\na,auc,0.8,"auc, v1"\n', "--arm", "ours")
    assert list(Store(store).scores()["metric"]) == ["roc_auc", "balanced_accuracy"]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (
            "case,structure,value\na,liver,.9\na,spleen,.5\nb,liver,.8\nb,spleen,.4\n",
            "--metric dice",
        ),
        (
            "case,task,DSC\na,liver,.9\na,spleen,.5\nb,liver,.8\nb,spleen,.4\n",
            "--column structure=task",
        ),
        ("case,liver,spleen,Mean\na,.9,.5,.7\nb,.8,.4,.6\n", "--metric Dice"),
        ("case,age,liver,spleen,dice_avg\na,54,.9,.5,.7\nb,61,.8,.4,.6\n", "--metric dice"),
        ("case,metric,background,liver,spleen\na,dice,.99,.9,.5\nb,dice,.99,.8,.4\n", ""),
        ("case_id,dice_liver,dice_spleen,mean_dice\na,.9,.5,.7\nb,.8,.4,.6\n", ""),
        ("case,liver Dice (%),Dice (spleen) %\na,90,50\nb,80,40\n", ""),
    ],
)
def test_layouts_give_the_same_scores(store, bring, text, options):
    result = bring(text, "--arm", "x", *options.split())
    assert result.status == 0, result.err
    assert rows_of(store, "case", "structure", "metric", "value") == [
        ("a", "liver", "dice", 0.9),
        ("a", "spleen", "dice", 0.5),
        ("b", "liver", "dice", 0.8),
        ("b", "spleen", "dice", 0.4),
    ]


def test_a_structure_may_lack_a_metrics_column(store, bring):
    bring("case,dice_liver,dice_spleen,hd95_liver\na,.9,.5,3.5\n", "--arm", "x")
    assert rows_of(store, "structure", "metric", "value") == [
        ("liver", "dice", 0.9),
        ("liver", "hd95", 3.5),
        ("spleen", "dice", 0.5),
    ]


def test_monais_report(tmp_path, store):
    report = tmp_path / "val_mean_dice_raw.csv"
    report.write_text("filename,class0,class1,mean\n/d/a.nii.gz,.9,.5,.7\n/d/b.nii.gz,.8,nan,.8\n")
    assert cli("import", report, "--into", store, "--arm", "x").status == 0
    assert rows_of(store, "case", "structure", "metric", "value", "status") == [
        ("a", "class0", "dice", 0.9, "ok"),
        ("a", "class1", "dice", 0.5, "ok"),
        ("b", "class0", "dice", 0.8, "ok"),
        ("b", "class1", "dice", None, "absent"),
    ]
    report.write_text("filename,class0,class1,mean\na.nii.gz,.99,.5,.745\n")
    assert "--background class0" in cli("import", report, "--into", store, "--arm", "y").err


def test_panopticas_table_and_lines(tmp_path):
    names = ["n_ref_instances", "n_pred_instances", "tp", "rq", "global_bin_dsc", "sq_assd"]
    cases = {"a": [2.0, 2.0, 1.0, 0.5, 0.8, 1.5], "b": [0.0, 3.0, 0.0, 0.0, 0.0, None]}
    frame = pd.DataFrame(cases.values(), cases, [f"lesion-{name}" for name in names])
    frame.rename_axis("subject_name").to_csv(tmp_path / "s.tsv", sep="\t")
    lines = (
        json.dumps({"subject_name": case, "groups": {"lesion": dict(zip(names, row, strict=True))}})
        for case, row in cases.items()
    )
    (tmp_path / "s.jsonl").write_text("\n".join(lines))
    for kind in "tsv", "jsonl":
        cli("import", tmp_path / f"s.{kind}", "--into", tmp_path / kind, "--arm", "x")
        assert rows_of(tmp_path / kind, "case", "structure", "metric", "value", "fp") == [
            ("a", "lesion", "rq", 0.5, None),
            ("a", "lesion", "dice", 0.8, None),
            ("b", "lesion", "rq", None, 3),
            ("b", "lesion", "dice", None, 3),
        ]


def test_an_empty_reference_keeps_the_scores_that_are_defined_on_it(store, bring):
    bring("case,n_ref,dice,specificity\na,0,0,0.7\n", "--arm", "x")
    assert rows_of(store, "value", "status") == [(None, "absent"), (0.7, "ok")]


@pytest.mark.parametrize(
    ("text", "options", "runs"),
    [
        ("a,fold_0,.8\nb,Fold 1,.7\n", "", [("0", "cv"), ("1", "cv")]),
        ("a,0,.8\nb,1,.7\n", "--split validation", [("0", "cv"), ("1", "cv")]),
        ("a,0,.8\na,1,.7\n", "", [("0", "test"), ("1", "test")]),
        ("a,0,.8\nb,1,.7\n", "--as-attribute fold", [("", "test")] * 2),
        ("a,0,.8\nb,1,.7\n", "--deterministic", [("", "test")] * 2),
    ],
)
def test_a_fold_column(store, bring, text, options, runs):
    bring("case,fold,dice\n" + text, "--arm", "x", *options.split())
    assert rows_of(store, "fold", "split") == runs


def test_files_with_other_columns_join(tmp_path, store):
    (tmp_path / "1.csv").write_text("case,dice,Site,tp,fp,fn\na,0.8,Leeds,4,1,1\n")
    (tmp_path / "2.csv").write_text("case,hd95,SITE,grade\nb,3.5,Oslo,2\n")
    cli("import", tmp_path / "1.csv", tmp_path / "2.csv", "--into", store, "--arm", "x")
    assert rows_of(store, "metric", "Site", "grade", "tp") == [
        ("dice", "Leeds", None, 4),
        ("hd95", "Oslo", "2", None),
    ]


def test_a_name_typed_in_another_case_is_the_same_name(store, bring):
    bring("arm,case,structure,dice\nunet,a,liver,.9\nUNET,b,Liver,.8\nunet,c,liver,.7\n")
    assert set(rows_of(store, "arm", "structure")) == {("unet", "liver")}


def test_a_name_is_spelt_as_in_the_first_file(tmp_path, store):
    (tmp_path / "1.csv").write_text("arm,seed,case,structure,dice\nunet,1,a,liver,.9\n")
    (tmp_path / "2.csv").write_text("arm,seed,case,structure,dice\nUNet,2,a,Liver,.8\n")
    cli("import", tmp_path / "1.csv", tmp_path / "2.csv", "--into", store)
    assert rows_of(store, "arm", "structure") == [("unet", "liver")] * 2
