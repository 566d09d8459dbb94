"""What `compare` says of folds, failed runs, false alarms and thresholds, every output says."""

import re

import numpy as np
import pytest
from made_runs import arm_info, rows, write_folds, write_run
from matplotlib.text import Text
from support import cli, write_arm

from workbench import compare
from workbench.report.figures import draw
from workbench.report.page.build import report_page
from workbench.store.attempts import Attempt

END = "\n<!-- /workbench -->\n\n"


def said(figure):
    return " ".join(" ".join(text.get_text() for text in figure.findobj(Text)).split())


def paper(store, *markers):
    path = store.parent / "paper.md"
    path.write_text(f"<!-- workbench: store {store.name} -->\n\n" + "".join(markers))
    assert (result := cli("paper", path)).status == 0, result.err
    assert cli("paper", path, "--check").status == 0
    return path.read_text()


def number(asked):
    return f'<span data-workbench="{asked}"></span>\n\n'


@pytest.fixture(scope="module")
def lesions(tmp_path_factory):
    """Two arms have a higher Dice: one marks every healthy case, and one diverges half the time."""
    store, rng = tmp_path_factory.mktemp("lesions") / "store", np.random.default_rng(0)
    counts = {"tp": [80] * 10 + [0] * 20, "fn": [9] * 10 + [0] * 20}
    counts["status"] = ["ok"] * 10 + ["absent"] * 20
    for loss, dice, alarms, cut in (
        ("cce", 0.7, 1, 0.5),
        ("paint", 0.9, 20, 0.3),
        ("nan", 0.9, 1, 0.5),
    ):
        arm, fp = arm_info(f"loss={loss}"), [9] * 10 + [900] * alarms + [0] * (20 - alarms)
        for seed in 1, 2, 3:
            values = np.r_[rng.normal(dice, 0.01, 10), [np.nan] * 20]
            write_run(store, arm, seed, rows(values, fp=fp, **counts), threshold=cut)
    for each, seed in (arm, 4), (arm, 5), (arm, 6), (arm_info("loss=dead"), 1):
        Attempt(each, seed, failure="The loss became NaN", blame="run").save(store)
    return store


@pytest.mark.parametrize("kind", ["forest", "subsets"])
def test_figures_give_the_verdict_with_its_reason_and_the_threshold(lesions, kind):
    text = said(draw(kind, lesions))
    assert re.search(r"mixed \S+ more false alarms", text) and "0.3 for loss=paint" in text
    assert re.search(r"unstable \S+ 3 of 6 runs failed", text) and text.count("better") == 1


def test_a_paper_cannot_quote_survivors_without_saying_so(lesions):
    asked = (
        "difference arm=loss=nan",
        "verdict arm=loss=paint",
        "mean arm=loss=paint metric=false_alarms",
    )
    table = "<!-- workbench: table columns=arm,difference notes=false -->" + END
    text = paper(lesions, *map(number, asked), table)
    gain, verdict, alarms = re.findall('">([^<]*)</span>', text)
    assert gain.endswith(" (unstable)") and verdict == "mixed (more false alarms)"
    assert float(alarms) == 1 and "| unstable (3 of 6 runs failed) |" in text


def test_the_report_has_no_better_arm(lesions):
    page = report_page(lesions)
    assert re.findall(r"<b>(\d \w+)</b>", page) == ["1 mixed", "2 unstable"]
    assert "Differences in false alarms" in page and "0.3 for loss=paint" in page


def test_doses_and_curves_name_an_unstable_arm(tmp_path):
    write_arm(tmp_path, {"loss": "cce_dice"}, np.eye(2, 4) / 9)
    run, _ = write_arm(tmp_path, {"loss": "cce_dice", "train.lr": 1}, 0.5 + np.eye(2, 4) / 8)
    Attempt(run.info.arm, 3, failure="The loss became NaN", blame="run").save(tmp_path)
    assert "unstable" in said(draw("dose", tmp_path, setting="train.lr"))
    assert "unstable: 1 of 3 runs failed" in said(draw("curves", tmp_path))


def test_curves_count_steps_where_patches_are_drawn_at_random(tmp_path):
    write_arm(tmp_path, {"train.sampling": "random"}, [[0.8, 0.8]])
    figure = draw("curves", tmp_path)
    assert "Step" in said(figure) and list(figure.axes[0].lines[0].get_xdata()) == [10, 20, 30]


def test_every_output_reads_a_cross_validation(tmp_path):
    store, sites = tmp_path / "store", np.repeat(["Hull", "Leeds", "York"], 5)
    level = np.random.default_rng(0).uniform(0.6, 0.8, (1, 15))
    write_folds(store, "loss=cce", level, sites)
    arm = write_folds(store, "loss=dice", level + np.repeat([0.05, 0.06, 0.07], 5), sites)
    Attempt(arm, 2, fold="Leeds").save(store)
    row = compare(store).frame.iloc[1]
    assert row["verdict"] == "better"

    dots = [line for line in draw("forest", store).axes[0].lines if line.get_marker() == "o"]
    assert dots[1].get_xdata() == pytest.approx([0.05, 0.06, 0.07])
    text = paper(
        store, number("interval arm=loss=dice"), "<!-- workbench: figure subsets s.svg -->" + END
    )
    page, interval = report_page(store, names=True), f"{row['low']:+.4f} to {row['high']:+.4f}"
    assert interval in text and interval in page and "15 cross-validation cases" in page
    assert "fold held-out" in page and not re.search(
        "Hull|Leeds|York", re.sub('base64,[^"]+', "", page)
    )
