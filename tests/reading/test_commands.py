import html
import json
import re
import subprocess
import sys

import numpy as np
import pytest
from markdown_it import MarkdownIt
from study_store import FLAGGED, GROUPS, SUBJECTS, scores
from support import cli, write_arm

from workbench import cases, compare

REQUIRED = {
    "compare": "arm subset seeds cases mean difference low high p q floor multiple verdict",
    "list": "arm seed state steps stop_reason seconds",
    "cases": "arm seed case structure metric value",
}
HOSTILE = ["a_b & <i>50%</i>", "=1+1", "# *x* | [y](z) `w` _v_", r"\input{/etc} $x^2$ ~"]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = tmp_path_factory.mktemp("store")
    write_arm(store, {"loss": "cce_dice"}, scores(), **GROUPS)
    write_arm(store, {"loss": "focal"}, scores(0.02), **GROUPS)
    write_arm(store, "observer", scores(0.05)[0], tp=[8] * 12, fp=[1] * 11 + [109])
    return store


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    store = tmp_path_factory.mktemp("hostile")
    columns = GROUPS | {"case": ["=1+1", *"abcdefghijk"]}
    write_arm(store, "base", scores(), **columns)
    for name in HOSTILE:  # each opens a caution too
        write_arm(store, name, scores(np.where(FLAGGED, 0.04, -0.02)), **columns)
    return store


@pytest.mark.parametrize("command", REQUIRED)
def test_csv_and_json_hold_the_same_columns_and_values(store, command):
    frame = cli(command, store, "--format", "csv").frame
    rows = json.loads(cli(command, store, "--format", "json").out)
    assert set(REQUIRED[command].split()) <= set(frame)
    assert [list(row) for row in rows] == [list(frame)] * len(frame)
    for key in frame.select_dtypes("number"):
        values = [np.nan if row[key] is None else row[key] for row in rows]
        assert list(frame[key]) == pytest.approx(values, rel=1e-15, nan_ok=True)


def test_json_keeps_every_digit(store):
    rows = json.loads(cli("cases", store, "--arms", "loss=focal", "--format", "json").out)
    assert [row["value"] for row in rows] == list(scores(0.02).ravel())


@pytest.mark.parametrize("command", REQUIRED)
def test_the_shown_formats_have_a_line_a_row(store, command):
    rows = len(cli(command, store, "--format", "csv").frame)
    text, markdown, latex = (
        cli(command, store, "--format", name).out for name in ("table", "markdown", "latex")
    )
    assert len(re.findall(r"^(loss=|observer)", text, re.MULTILINE)) == rows
    assert MarkdownIt().enable("table").render(markdown).count("<tr>") == rows + 1
    assert latex.count("\\\\\n") == rows + 1 and r"\bottomrule" in latex


def test_arms_and_baseline_choose_the_rows(store):
    arguments = "--baseline", "observer", "--arms", "loss=focal", "loss=cce_dice", "--format", "csv"
    frame = cli("compare", store, *arguments).frame
    assert list(frame["arm"]) == ["observer", "loss=focal", "loss=cce_dice"]
    assert list(frame["verdict"]) == ["baseline", "worse", "worse"]


@pytest.mark.parametrize("by", [None, "flagged,disease"])
@pytest.mark.parametrize("name", ["short", "x" * 70])
def test_a_table_fits_100_columns(tmp_path, by, name):
    long = {"loss": "boundary", "loss.surface_share": 0.3, "train.validate_every": 100}
    for settings, shift in ({"loss": "cce_dice"}, 0), (long, 0.1), (name, -0.0001):
        write_arm(tmp_path, settings, scores(shift), **GROUPS | SUBJECTS)
    text = compare(tmp_path, by=by).to_text()
    assert max(map(len, text.splitlines())) <= 100
    assert text.count(" to ") == (10 if by else 2)
    assert not by or "\nflagged=true:\n" in text


def test_a_summary_averages_seeds_and_then_cases(store):
    found = cases(store, summary=True).frame.iloc[0]
    means = scores().mean(axis=0)
    expected = means.mean(), means.std(ddof=1), np.median(means), means.min()
    assert tuple(found[["mean", "sd", "median", "worst"]]) == pytest.approx(expected)
    assert found["worst_case"] == "case000"


def test_pooled_dice_sums_the_counts_in_groups_that_other_arms_know(store):
    frame = cases(store, pooled=True, by="flagged").frame.query("arm == 'observer'")
    assert list(frame["subset"]) == ["all", "flagged=false", "flagged=true"]
    assert list(frame["pooled"]) == pytest.approx([192 / 324, 128 / 252, 16 / 18])


@pytest.mark.parametrize(("metric", "worst"), [("dice", ["a", "c"]), ("hd95", ["b", "c"])])
def test_worst_follows_the_metrics_direction(tmp_path, metric, worst):
    write_arm(tmp_path, "x", [0.1, 0.9, 0.5], metric=metric, case=list("abc"))
    assert list(cases(tmp_path, metric=metric, worst=2).frame["case"]) == worst


def test_names_stay_text_in_html_and_markdown(hostile):
    table = compare(hostile, by="flagged")
    rendered = MarkdownIt("commonmark").enable("table").render(table.to_markdown())
    for page in table.to_html(), rendered:
        tags = set(re.findall(r"<(\w+)", page)) - {"caption"}
        assert tags == {"table", "thead", "tbody", "tr", "th", "td", "ul", "li"}
        cells = map(html.unescape, re.findall(r"<td[^>]*>(.*?)</td>", page))
        assert set(HOSTILE) <= set(cells)


def test_names_stay_text_in_latex(hostile):
    latex = compare(hostile).to_latex()
    assert r"a\_b \& \textless{}i\textgreater{}50\%\textless{}/i\textgreater{} &" in latex
    assert r"\textbackslash{}input\{/etc\} \$x\textasciicircum{}2\$ \textasciitilde{} &" in latex
    assert not re.search(r"(?<!\\)[%#_]", latex)


def test_names_stay_text_in_a_spreadsheet(hostile):
    frame = cli("cases", hostile, "--format", "csv").frame
    assert "'=1+1" in set(frame["case"]) & set(frame["arm"])
    assert HOSTILE[0] in set(frame["arm"])
    assert cli("compare", hostile, "--format", "csv").frame["difference"].dtype == float


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "workbench", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "compare" in result.stdout and "typer" in result.stderr
    assert not re.search(r"\| +(torch|pandas|numpy)$", result.stderr, re.MULTILINE)
