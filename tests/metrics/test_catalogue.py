import csv
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

from workbench.cli import main
from workbench.messages import UserError
from workbench.metrics.catalogue import find_metric, formulas, parse_metric, parse_metrics


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (" Dice ", "dice"),
        ("jacrd", "iou"),
        ("BAVD(unit=Voxel)", "balanced_avg_hausdorff(unit=voxel)"),
        ("cldice(peels=all, erosion='cross')", "cldice"),
        ("clDice( erosion = square, peels = 12 )", "cldice(peels=12,erosion=square)"),
        ("nsd(tolerance=1.0)", "nsd"),
        ("nsd(tolerance=2.0)", "nsd(tolerance=2)"),
        ("nsd(tolerance=0.25)", "nsd(tolerance=0.25)"),
    ],
)
def test_each_spelling_has_one_name(text, name):
    metric = parse_metric(text)
    assert metric.name == name
    assert parse_metric(name) == metric == pickle.loads(pickle.dumps(metric))


def test_lists_split_outside_brackets_and_lose_repeats():
    names = [m.name for m in parse_metrics("dice, cldice(peels=12,erosion=square),DICE,hd,")]
    assert names == ["dice", "cldice(peels=12,erosion=square)", "hd"]
    assert parse_metrics(["dice,hd", "iou"]) == parse_metrics("dice,hd,iou")


def test_the_visceral_group_passes_its_unit_to_the_distances():
    changed = set(parse_metrics("VISCERAL(unit=voxel)")) - set(parse_metrics("visceral"))
    assert {metric.formula.symbol for metric in changed} == {"AVGDIST", "bAVD", "HDRFDST"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("dcie", "Did you mean dice"),
        ("jaccard", "Did you mean iou"),
        ("dice(peels=1)", "takes none"),
        ("nsd(tol=2)", "takes tolerance and unit"),
        ("nsd(2)", "Cannot read"),
        ("nsd(tolerance=2", "Cannot read"),
        ("nsd(tolerance=1,tolerance=2)", "twice"),
        ("nsd(tolerance=-1)", "0 or more"),
        ("nsd(tolerance=inf)", "0 or more"),
        ("cldice(peels=1.5)", "whole number"),
        ("hd(unit=cm)", "mm or voxel"),
        ("HDRFDST(percentile=0.95)", "above 1"),
        ("visceral(peels=2)", "only unit"),
        (" , ", "No metric"),
    ],
)
def test_mistakes_are_explained(text, message):
    with pytest.raises(UserError, match=message):
        parse_metrics(text)


def test_a_foreign_name_is_not_found():
    assert find_metric("Betti error (dim 0)") is None
    assert find_metric("HD95").direction == -1
    assert find_metric("TP").direction == 0


def test_scoring_imports_no_heavy_library():
    code = "import sys, workbench.metrics.structures; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"scipy", "cv2", "pandas", "torch"} & set(modules)


def test_the_command_lists_every_metric(capsys):
    with pytest.raises(SystemExit) as stop:
        main(["metrics", "--format", "csv"])
    assert stop.value.code == 0
    rows = {row["metric"]: row for row in csv.DictReader(capsys.readouterr().out.splitlines())}
    assert list(rows) == [formula.name for formula in formulas()]
    shown = [rows["avg_hausdorff"][key] for key in ("better", "unit", "if_missed", "symbol")]
    assert shown == ["lower", "mm or voxel", "diagonal", "AVGDIST"]


def test_the_manual_covers_every_metric():
    manual = (Path(__file__).parents[2] / "docs/metrics.md").read_text()
    for formula in formulas():
        assert f"`{formula.name}`" in manual
        assert formula.symbol in manual
