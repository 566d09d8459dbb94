"""Several metrics, chosen columns, LaTeX that fits, and notes that can be read."""

import re
import shutil
import subprocess

import numpy as np
import pytest
from study_store import SUBJECTS, scores
from support import cli, write_arm

from workbench import compare

ROWS = {
    "case": [f"case{n // 2}" for n in range(12)] * 2,
    "structure": ["Anterior", "Posterior"] * 12,
    "metric": ["dice"] * 12 + ["hd95"] * 12,
    "definition": ["dice, v1"] * 12 + ["hd95 in mm, v1"] * 12,
}


def write(store, name, shift, **more):
    write_arm(store, name, np.hstack([scores(shift), 30 * scores(-shift)]), **ROWS, **more)


@pytest.fixture
def store(tmp_path):
    write(tmp_path, "2d", 0, status=(["missed"] + ["ok"] * 11) * 2)
    write(tmp_path, "3d_fullres", 0.02)
    return tmp_path


@pytest.mark.parametrize("asked", ["--metric dice,hd95", "--metric dice --metric HD95"])
def test_each_metric_is_its_own_family(store, asked):
    frame = cli("compare", store, *asked.split(), "--format", "csv").frame
    alone = [compare(store, metric=name).frame["q"][1] for name in ("dice", "hd95")]
    assert list(frame["q"].dropna()) == pytest.approx(alone, rel=1e-12, abs=0)
    assert list(frame["unit"].fillna("")) == ["", "", "mm", "mm"]
    assert cli("compare", store, *asked.split(), "--margin", 1).status == 2


@pytest.mark.parametrize(("command", "option"), [("compare", "--by"), ("cases", "--metric")])
def test_no_repeated_option_is_dropped(store, command, option):
    result = cli(command, store, option, "a", option, "b")
    assert result.status == 2 and f"{option} is given more than once" in result.err


def test_sd_is_between_the_units_of_the_mean(tmp_path):
    write_arm(tmp_path, "a", scores(), **SUBJECTS)
    table = compare(tmp_path, columns="arm,mean,sd")
    by_subject = scores().mean(axis=0).reshape(6, 2).mean(axis=1)
    assert table.frame["sd"][0] == pytest.approx(by_subject.std(ddof=1))
    assert "SD: between the subjects" in table.to_text()


@pytest.mark.parametrize("format", ["table", "markdown", "latex"])
@pytest.mark.parametrize("metric", ["hd95", "dice,hd95"])
@pytest.mark.parametrize("columns", ["arm,mean", "arm,verdict"])
def test_formats_name_the_metric_and_explain_only_what_they_show(store, format, metric, columns):
    text = cli("compare", store, "--metric", metric, "--columns", columns, "--format", format).out
    assert "hd95 (mm)" in text.lower()
    assert not re.search(r"[Ff]loor|\b[xq] ", text)


def test_large_values_lose_decimals(store):
    cells = compare(store, metric=["dice", "hd95"], columns=["mean"]).cells()
    assert re.fullmatch(r"0\.\d{4}", cells[1][1]) and re.fullmatch(r"\d\d\.\d\d", cells[3][1])


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_is_never_wider_than_the_line(store):
    write(store, "a_very_long_name_" * 4, 0.01)
    latex = compare(store, metric="dice,hd95", by="structure").to_latex()
    assert "HD95 (mm), Anterior" in latex and "structure=" not in latex
    (store / "t.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}"
        rf"\begin{{document}}\begin{{table}}{latex}\end{{table}}{latex}\end{{document}}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "t"]
    log = subprocess.run(command, cwd=store, check=True, capture_output=True).stdout
    assert b"Overfull" not in log


def test_a_miss_is_explained(store):
    dice, distance = (" ".join(compare(store, metric=name).notes) for name in ("dice", "hd95"))
    assert "2d has 3" in dice and "diagonal" not in dice and "diagonal" in distance


def test_own_code_is_told_from_changed_code(tmp_path):
    write_arm(tmp_path, {"loss": "dice"}, scores(seeds=1))
    own = {"loss": "edge", "loss._target_": "losses.Edge"}
    write_arm(tmp_path, own, scores(0.01, seeds=1), code="own")
    notes = " ".join(compare(tmp_path).notes)
    assert "differ in" not in notes and "family" not in notes
    write_arm(tmp_path, own | {"loss.alpha": 2}, scores(0.02, seeds=1), code="edited")
    assert "differ in your code or files (losses.Edge)" in " ".join(compare(tmp_path).notes)


def test_a_marker_takes_several_metrics_and_says_what_it_wrote(store):
    markers = "% workbench: store .\n% workbench: table t.tex metric=dice,hd95 columns=arm,sd\n"
    (store / "p.tex").write_text(markers)
    assert "wrote file t.tex" in cli("paper", store / "p.tex").out
    assert re.search(r"(?s)SD.*Dice.*HD95 \(mm\)", (store / "t.tex").read_text())


def test_the_remedy_for_an_outside_arm_removes_the_odd_run(tmp_path):
    write_arm(tmp_path, "odd", scores(seeds=1), structure="1")
    write_arm(tmp_path, "good", scores())
    error = cli("compare", tmp_path).err
    assert "names them 1" in error and "sweep" not in error
    assert "--arms odd --seed 1 --remove" in error


def test_a_paper_is_told_of_a_miss_once_and_of_uncorrected_tests(store):
    asked = {"metric": "dice,hd95", "by": "structure"}
    paper = compare(store, layout="paper", **asked)
    assert " ".join(paper.notes).count("missed altogether") == 1
    assert "for each metric and subset, with no correction" in paper.title
    assert "is tested on its own" in compare(store, **asked).notes[0]
    assert "no correction" not in compare(store, layout="paper").title
    text = cli("methods", store, "--metric", "dice,hd95").out
    assert "its distance was the image's diagonal" in text
    assert "The predictions of 2d and 3d_fullres were made elsewhere." in text


def test_latex_says_what_it_needs(store):
    assert r"\begin{table}" in cli("compare", store, "--format", "latex").err
