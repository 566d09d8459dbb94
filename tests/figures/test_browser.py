"""The report, the board and the feedback in Chromium: on a phone, on a desk and on paper."""

import re
import shutil
import subprocess

import numpy as np
import pytest
from mask_files import TRUTH, disc, save
from support import cli, write_arm

from workbench import Store, compare

playwright = pytest.importorskip("playwright.sync_api")
pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")

FLAGS = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
FLAGS += ["--disable-component-update", "--disable-sync"]
AWKWARD = "a_b & <i>50%</i>"
PAGES = "report", "board", "feedback"
TEXTS = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent.trim()))"
# After a swipe to the end: whether anything is hidden, is said to be, and the names have stayed.
SWIPED = """boxes => boxes.filter(box => box.checkVisibility()).map(box => {
  box.scrollLeft = box.scrollWidth;
  const figure = box.closest("figure"), left = (each) => each.getBoundingClientRect().left;
  const fixed = figure.querySelectorAll("figcaption, tbody th, .notes");
  return {
    hidden: box.scrollLeft > 1 || box.scrollHeight > box.clientHeight + 1,
    told: figure.querySelector(".more").textContent != "",
    stayed: [...fixed].every((each) => Math.abs(left(each) - left(figure)) < 1),
    room: box.clientWidth - box.querySelector("th").offsetWidth,
  };
})"""
IS_ON_TOP = """() => {
  const focus = document.activeElement, box = focus.getBoundingClientRect();
  const seen = (x) => focus.contains(document.elementFromPoint(x, box.y + box.height / 2));
  return seen(box.left + 1) && seen(box.right - 1);
}"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A report on 15 arms and 30 cases, and the pages of a challenge."""
    folder, rng = tmp_path_factory.mktemp("pages"), np.random.default_rng(0)
    cases = ["=1+1", "<img src=x>", *(f"scan{n}" for n in range(28))]
    for n in range(14):
        name = f"loss.surface_share=0.{n + 11}5" if n else "loss.lr=1e-05"
        write_arm(folder / "store", name, rng.uniform(0.6, 0.9, 30), case=cases)
    write_arm(folder / "store", AWKWARD, rng.uniform(0.2, 0.5, 30), case=cases)
    for name, mask in ("truth", TRUTH), ("entry", disc(33)):
        save(folder / name / "a.png", mask)
    entrant = folder / "c", "--participant", AWKWARD
    for command in (
        ("report", folder / "store", "--names", "--out", folder / "report.html"),
        ("challenge", "init", folder / "c", "--references", folder / "truth"),
        ("challenge", "submit", *entrant, folder / "entry", "--jobs", 1),
        ("challenge", "publish", *entrant),
        ("challenge", "board", folder / "c", "--out", folder / "board.html"),
    ):
        assert (result := cli(*command)).status == 0, result.err
    next(folder.glob("c/private/feedback/*")).rename(folder / "feedback.html")
    return folder


@pytest.fixture(scope="module")
def visit(folder):
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(
            executable_path=shutil.which("chromium"), args=FLAGS
        ).new_page()
        trouble = []
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("console", lambda message: trouble.append(message.text))
        page.on("request", lambda r: r.url.startswith(("file:", "data:")) or trouble.append(r.url))

        def visit(name, width=1280):
            page.set_viewport_size({"width": width, "height": 800})
            page.goto((folder / f"{name}.html").as_uri())
            page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
            assert not trouble
            return page

        yield visit


@pytest.mark.parametrize("width", [390, 1280])
def test_no_table_hides_anything_in_silence(visit, width):
    titles, hidden = set(), 0
    for name in PAGES:
        page = visit(name, width)
        titles.add(page.title())
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.locator("i, table img").count() == 0 and AWKWARD in page.inner_text("body")
        assert page.evaluate("[...document.images].every(each => each.naturalWidth)")
        for table in page.eval_on_selector_all(".scroll", SWIPED):
            assert table["hidden"] == table["told"] and table["stayed"] and table["room"] > 150
            hidden += table["hidden"]
    assert len(titles) == 3 and hidden


def test_the_verdicts_are_those_of_compare(visit, folder):
    rows = visit("report").eval_on_selector_all("#verdicts tbody tr", TEXTS)
    expected = compare(folder / "store").frame[1:].itertuples()
    assert [row[:3] for row in rows[1:]] == [
        [r.arm, r.verdict, f"{r.difference:+.4f}"] for r in expected
    ]


def test_the_keyboard_sorts_from_the_top_and_its_focus_stays_in_sight(visit, folder):
    page = visit("report", 390)
    box = page.locator("#cases .scroll").first
    box.evaluate("box => box.scrollTop = 400")
    box.locator("button").last.focus()
    page.keyboard.press("Enter")
    means = Store(folder / "store").scores().groupby(["arm", "case"])["value"].mean()
    gaps = (means[AWKWARD] - means["loss.lr=1e-05"]).sort_values()
    rows = box.locator("tbody tr").evaluate_all(TEXTS)
    assert [(row[0], row[-1]) for row in rows] == [(c, f"{g:+.4f}") for c, g in gaps.items()]
    assert box.evaluate("box => box.scrollTop") == 0
    for _ in range(15):
        page.keyboard.press("Shift+Tab")
        assert page.evaluate(IS_ON_TOP)
    page.keyboard.press("Space")
    assert [row[0] for row in box.locator("tbody tr").evaluate_all(TEXTS)][11:13] == [
        "scan9",
        "scan10",
    ]


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs pdftotext")
@pytest.mark.parametrize("name", PAGES)
def test_paper_has_every_number(visit, folder, name):
    page = visit(name, 390)
    numbers = re.findall(r"\d\.\d{4}", " ".join(page.locator("td").all_text_contents()))
    page.pdf(path=folder / "page.pdf", format="A4")
    text = subprocess.check_output(["pdftotext", "-layout", folder / "page.pdf", "-"], text=True)
    assert numbers and set(numbers) <= set(re.findall(r"\d\.\d{4}", text))
    assert name != "report" or (text.count("0.245") >= 5 and "Each case's difference" in text)
