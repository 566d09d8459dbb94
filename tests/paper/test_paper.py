import html
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from markdown_it import MarkdownIt
from PIL import Image
from support import cli, write_arm, write_study

from workbench.analysis.compare import compare
from workbench.report import figures
from workbench.store.attempts import Attempt
from workbench.store.store import Store

ODD = "a_b & <i>50%</i>"
STORE = "<!-- workbench: store ../records -->\n"
END = "<!-- /workbench -->\n"
TABLE = f"<!-- workbench: table by=flagged -->\n{END}"
READER = """
from workbench.analysis.cases import cases
from workbench.analysis.compare import compare

def tables(store):
    return {"all arms": compare(store), "cases": cases(store, ["loss=focal"])}
"""


def span(asked, value=""):
    return f'<span data-workbench="{asked}">{value}</span>'


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    store, rng = tmp_path_factory.mktemp("records"), np.random.default_rng(0)
    level = rng.uniform(0.7, 0.9, 8)
    columns = {"case": ["=1+1", *"bcdefgh"], "flagged": ["true", "false"] * 4}
    base, focal, _ = (
        write_arm(store, arm, level + gain + rng.normal(0, 0.004, (3, 8)), **columns)
        for arm, gain in (({"loss": "cce_dice"}, 0), ({"loss": "focal"}, -0.05), (ODD, 0.001))
    )
    write_study(store, "losses", {"cce_dice": base, "focal": focal})
    return store


@pytest.fixture
def folder(original, tmp_path):
    shutil.copytree(original, tmp_path / "records")
    (tmp_path / "my paper").mkdir()
    (tmp_path / "my paper/mine.py").write_text(READER)
    return tmp_path / "my paper"


def written(folder, text, name="paper.md"):
    path = folder / name
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    result = cli("paper", path)
    assert result.status == 0, result.err
    return path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def change_one_score(folder, by):
    (path,) = folder.parent.glob("records/*focal*/seed-2/scores.parquet")
    scores = pd.read_parquet(path)
    scores.loc[3, "value"] += by
    scores.to_parquet(path, schema=pq.read_schema(path))


def rendered(path):
    return MarkdownIt("commonmark").enable("table").render(path.read_text())


def test_numbers_are_those_of_compare(folder):
    frame = compare(folder.parent / "records", by="flagged").frame.set_index(["arm", "subset"])
    row, flagged = frame.loc["loss=focal", "all"], frame.loc["loss=focal", "flagged=true"]
    expected = {
        "difference arm=loss=focal": f"{row['difference']:+.4f}",
        "difference arm=loss=focal by=flagged": f"{row['difference']:+.4f}",
        "difference arm=loss=focal subset=flagged=true": f"{flagged['difference']:+.4f}",
        "interval arm=loss=focal format=.2f": f"{row['low']:.2f} to {row['high']:.2f}",
        "interval 'mine.py:all arms' arm=loss=focal": f"{row['low']:+.4f} to {row['high']:+.4f}",
        "floor": f"{row['floor']:.4f}",
        "verdict arm=loss=focal": "worse",
        "verdict baseline=loss=focal arms=loss=cce_dice arm=loss=cce_dice": "better",
        "p arm=loss=focal": "&lt;0.001",
        f"verdict arm='{html.escape(ODD)}'": "unresolved",
        "flagged_difference losses:losses arm=focal": f"{flagged['difference']:+.4f}",
        "arm losses:losses arm=loss=focal": "focal",
        "case mine.py:cases case==1+1 seed=2": "=1+1",
    }
    path = written(folder, STORE + "\n".join(map(span, expected)))
    assert path.read_text().splitlines()[1:] == [span(*each) for each in expected.items()]


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_every_other_byte_is_kept(folder, newline):
    text = f"\ufeff{STORE}\nSo {span('floor')} \t\n\n{TABLE}\nno end".encode()
    before = text.replace(b"\n", newline).replace(b"So", b"caf\xe9\x0c\xe2\x80\xa8")
    after = written(folder, before).read_bytes()
    assert after.count(b"\n") == after.count(newline) > before.count(b"\n") + 10
    emptied = re.sub(rb" scores=\w+|0\.\d+(?=</span>)", b"", after)
    assert re.sub(rb"(?s)(flagged -->\r?\n).*(<!-- /)", rb"\1\2", emptied) == before


def test_code_and_comments_are_left_alone(folder):
    bad = span("nonsense")
    examples = (
        f"````md\n```\n{TABLE}```\n{bad}\n````\n\n~~~\n{bad}\n~~~\n\n    {bad}\n\n"
        f"- item\n\n  ```\n  {bad}\n  ```\n\nWrite `{bad}` or ``a ` {END[:-1]}``.\n\n"
        f"<!-- cut: {bad} -->\n\n- a stray `\n"
    )
    text = written(folder, f"{STORE}{examples}- {span('seeds')} `\n").read_text()
    assert text.endswith(f"{examples}- {span('seeds', 3)} `\n")


def test_it_renders_and_names_stay_text(folder):
    start = f"One\n{span('verdict arm=loss=focal')} *two*\nthree.\n\n"
    name = span(f"arm arm='{html.escape(ODD)}'")
    quoted = "> <!-- workbench: table mine.py:cases seed=1 columns=case,value -->\n> " + END
    page = rendered(written(folder, f"{STORE}\n{start}{name}\n{TABLE}After.\n\n{quoted}"))
    assert "worse</span> <em>two</em>\nthree.</p>" in page
    assert page.count(f">{html.escape(ODD)}</td>") == 3 and f">{html.escape(ODD)}</span>" in page
    assert "<i>" not in page and "<p>After.</p>" in page
    assert re.search(r"(?s)<blockquote>.*>=1\+1</td>.*</blockquote>", page)


def test_check_names_each_stale_place_and_changes_nothing(folder):
    figure = f"<!-- workbench: figure forest 'figures/a b.svg' -->\n{END}"
    numbers = f"{span('difference arm=loss=focal')}\n{span('seeds')}\n"
    path = written(folder, f"{STORE}\n{numbers}\n{figure}{TABLE}")
    assert "![](figures/a%20b.svg)" in path.read_text()
    assert cli("paper", path, "--check").status == 0
    change_one_score(folder, 0.05)
    before = contents(folder)
    result = cli("paper", path, "--check")
    assert result.status == 1 and contents(folder) == before
    assert re.findall(r"paper\.md:(\d+): ", result.out) == ["1", "3", "6", "11"]
    assert cli("paper", path).status == cli("paper", path, "--check").status == 0


@pytest.mark.parametrize(
    ("name", "text"), [("a.qmd", STORE + TABLE), ("a.tex", "% workbench: store ../records\n")]
)
def test_a_change_that_rounding_hides_fails_the_check(folder, name, text):
    path = written(folder, text, name)
    change_one_score(folder, 1e-12)
    result = cli("paper", path, "--check")
    assert (result.status, result.out) == (1, f"{path}:1: changed scores in ../records\n")


def test_the_same_records_give_the_same_bytes_anywhere(folder, monkeypatch):
    names = "forest a.pdf", "subsets b.png", "curves c.svg"
    text = STORE + TABLE + "".join(f"<!-- workbench: figure {n} -->\n{END}" for n in names)
    written(folder, text)
    copy = shutil.copytree(folder.parent / "records", folder.parent / "elsewhere/records").parent
    (copy / "doc").mkdir()
    monkeypatch.chdir(copy)
    written(Path("doc"), text)
    for name in "paper.md", "a.pdf", "b.png", "c.svg":
        assert (copy / "doc" / name).read_bytes() == (folder / name).read_bytes()
    Image.open(folder / "b.png").verify()
    assert ElementTree.parse(folder / "c.svg").getroot().tag.endswith("svg")


def test_a_figure_is_judged_by_its_numbers_and_options(folder, monkeypatch):
    path = written(folder, f"{STORE}<!-- workbench: figure forest a.svg -->\n{END}")
    monkeypatch.setattr(figures, "draw", None)
    picture = folder / "a.svg"
    picture.write_text(picture.read_text().replace("#", "#0"))
    assert cli("paper", path).status == cli("paper", path, "--check").status == 0
    path.write_text(path.read_text().replace("a.svg -->", "a.svg width=5 -->"))
    assert "stale file a.svg" in cli("paper", path, "--check").out
    picture.unlink()
    assert "missing file a.svg" in cli("paper", path, "--check").out


LATEX = rf"""\documentclass{{article}}
\usepackage{{booktabs,graphicx}}
% workbench: store ../records
% workbench: number \gain difference arm=loss=focal
% workbench: number \odd arm arm='{ODD}'
\input{{paper-numbers}}
\begin{{document}}
Gain \gain, or $\gain$, for \odd. 5\% workbench: no marker
\begin{{verbatim}}
% workbench: nonsense
\end{{verbatim}}
\input{{tables/all}} % workbench: table tables/all.tex columns=arm,difference,interval,verdict

\input{{cases}} % workbench: table cases.tex mine.py:cases seed=1

\includegraphics{{forest}} % workbench: figure forest forest.pdf
\end{{document}}
"""


def test_latex_files_are_written_and_checked(folder):
    path = written(folder, LATEX, "paper.tex")
    assert path.read_text() == LATEX and r"\toprule" in (folder / "tables/all.tex").read_text()
    numbers = folder / "paper-numbers.tex"
    numbers.write_bytes(numbers.read_bytes().replace(b"\n", b"\r\n"))  # as git may check it out
    assert cli("paper", path, "--check").status == 0
    change_one_score(folder, 0.05)
    stale = cli("paper", path, "--check").out
    assert re.findall(r"paper\.tex:(\d+): ", stale) == ["3", "4", "12", "16"]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs pdftotext")
def test_latex_compiles_and_names_stay_text(folder):
    written(folder, LATEX, "paper.tex")
    for command in "pdflatex -interaction=nonstopmode paper", "pdftotext -layout paper.pdf":
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    text = (folder / "paper.txt").read_text("utf-8")
    assert text.count("b & <i>50%</i>") >= 3 and "=1+1" in text
    assert re.search(r"Gain \u22120\.0\d+, or \u22120\.0\d+", text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<!-- workbench: table -->\nMy prose.\n\n" + TABLE, "has no end"),
        (END, "closes nothing"),
        ("<!-- workbench: table\n", "never closed"),
        ("See <!-- workbench: table -->\n" + END, "a line of its own"),
        ("<!-- workbench: tabel -->\n" + END, "not a kind"),
        ('<span data-workbench="floor">1 and <span>mine</span>', "plain text"),
        (span("difference"), "Choose one by arm="),
        (span("difference arm=loss=cce_dice"), "has no difference"),
        (span("diference"), "no column 'diference'"),
        (span("floor arm=loss=dice"), "'loss=focal'"),
        (span("floor metrc=dice"), "metrc= is neither"),
        (span("floor margin=big"), "give a number"),
        (span("floor arm='open"), "Quote names"),
        (span("verdict arm=loss=focal format=.2f"), "does not fit"),
        (span("floor mine.py"), "'mine.py:all arms'"),
        ("<!-- workbench: store nowhere -->", "not a folder"),
        ("<!-- workbench: figure forest a.gif -->\n" + END, ".png, .svg or .pdf"),
        ("<!-- workbench: figure forest a.svg colour=red -->\n" + END, "no option colour"),
        ("<!-- workbench: figure forest mine.pdf -->\n" + END, "left alone"),
    ],
)
def test_a_mistake_names_its_line_and_nothing_is_written(folder, text, message):
    (folder / "good.md").write_text(STORE + TABLE)
    (folder / "mine.pdf").write_text("my own")
    (folder / "bad.md").write_text(f"{STORE}\n{span('floor')}\n\n{text}")
    before = contents(folder)
    result = cli("paper", folder / "good.md", folder / "bad.md")
    assert result.status == 2 and "bad.md:5: " in result.err and message in result.err
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("markers", "message"),
    [
        (["table paper.tex"], "left alone"),
        (["table a.tex", "table a.tex by=flagged"], "Another marker writes"),
        (["number \\hd95 floor"], "letters only"),
        (["number \\a floor", "number \\a seeds"], "named twice"),
    ],
)
def test_latex_mistakes(folder, markers, message):
    path = folder / "paper.tex"
    path.write_text("".join(f"% workbench: {each}\n" for each in ["store ../records", *markers]))
    before = contents(folder)
    assert message in cli("paper", path).err and contents(folder) == before


def test_a_document_without_markers_or_a_store_is_refused(folder):
    for text, message in ("Plain.", "no marker"), (TABLE, "No store"):
        (folder / "a.md").write_text(text)
        result = cli("paper", folder / "a.md", "--check")
        assert result.status == 2 and message in result.err


def test_a_failed_write_leaves_the_document_as_it_was(folder):
    path = folder / "a.md"
    path.write_text(f"{STORE}{TABLE}<!-- workbench: figure forest mine.py/a.svg -->\n{END}")
    before = contents(folder)
    assert cli("paper", path).status == 2 and contents(folder) == before


def test_a_link_and_a_mode_survive(folder):
    path, link = folder / "a.md", folder.parent / "link.md"
    path.write_text(STORE + TABLE)
    path.chmod(0o600)
    link.symlink_to(path)
    assert cli("paper", link).status == 0
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o600
    assert "loss=focal" in path.read_text()


@pytest.mark.parametrize(
    ("suffix", "main", "part"),
    [
        (
            ".tex",
            "\\input{parts/a}\n% \\input{lost}\n\\input{paper-numbers}",
            "% workbench: store ../../records\n",
        ),
        (".qmd", "{{< include parts/a.qmd >}}", "<!-- workbench: store ../../records -->\n"),
    ],
)
def test_included_files_are_checked_too(folder, suffix, main, part):
    (folder / "parts").mkdir()
    written(folder, part, f"parts/a{suffix}")
    path = written(folder, part.replace("../../", "../") + main, f"paper{suffix}")
    change_one_score(folder, 0.05)
    assert f"a{suffix}:1: changed scores" in cli("paper", path, "--check").out
    assert cli("paper", path).status == 0
    assert cli("paper", folder / f"parts/a{suffix}", "--check").status == 0


@pytest.mark.parametrize("opening", ["[^1]: A long note.", "!!! note", "Term\n:   Meaning."])
def test_an_indented_footnote_or_box_is_not_code(folder, opening):
    text = f"{STORE}\n{opening}\n\n    It has {span('seeds', '99')} seeds.\n"
    assert span("seeds", "3") in written(folder, text).read_text()


def test_a_table_does_not_quote_why_a_run_failed(folder):
    store = Store(folder.parent / "records")
    Attempt(store.arms[0].info, 4, failure="OSError: /wards/Quill.png is cut").save(store.path)
    text = written(folder, STORE + TABLE).read_text()
    assert "seed 4, failed: OSError" in text and "Quill" not in text
