import json

import numpy as np
import pandas as pd
import pytest
from support import cli, write_arm

from workbench.importing import recording as importing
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
    publish = importing.publish

    def failing(store, draft, info):
        if info.seed == 2:
            raise OSError("disk trouble")
        return publish(store, draft, info)

    monkeypatch.setattr(importing, "publish", failing)
    assert bring("arm,seed,case,dice\np,1,a,0.8\np,2,a,0.7\n").status == 2
    assert not list(store.glob("[!.]*"))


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


def test_other_json_is_refused(tmp_path, store):
    (tmp_path / "s.json").write_text('{"results": {"all": []}}')
    assert "nnU-Net v2" in cli("import", tmp_path / "s.json", "--into", store, "--arm", "x").err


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
