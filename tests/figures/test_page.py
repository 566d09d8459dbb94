import html
import json
import re
import shutil
import subprocess
from base64 import b64decode

import numpy as np
import pytest
from support import cli, write_arm

from workbench import Store, compare
from workbench.store.attempts import Attempt

AWKWARD = "a_b & <i>50%</i>"

# Run inside the page, which then prints what it saw.
VISIT = """<script>addEventListener("load", () => {
  const table = document.querySelector("#differences");
  const texts = (cells) => [...cells].map((cell) => cell.textContent.trim());
  const click = (n) => {
    table.tHead.querySelectorAll("button")[n].click();
    return [...table.tBodies[0].rows].map((row) => texts(row.cells));
  };
  const seen = {
    headings: texts(table.tHead.rows[0].cells), up: click(3), down: click(3), named: click(0),
    verdicts: [...document.querySelectorAll("#verdicts tbody tr")].map((row) => texts(row.cells)),
    strays: document.querySelectorAll("i, table img").length,
    pictures: [...document.images].map((picture) => picture.naturalWidth > 0),
    fetched: performance.getEntriesByType("resource").length,
    overflow: document.documentElement.scrollWidth > innerWidth,
  };
  document.body.textContent = "SEEN" + JSON.stringify(seen) + "SEEN";
});</script>"""


def report(store, folder, *options):
    result = cli("report", store, "--out", folder / "report.html", *options)
    assert result.status == 0, result.err
    return (folder / "report.html").read_text(encoding="utf-8")


def sections(page):
    return re.findall(r'<section id="(\w+)"', page)


def all_text(page):
    """With that of its drawings."""
    drawings = [b64decode(code).decode() for code in re.findall(r'svg\+xml;base64,([^"]+)', page)]
    return re.sub(r'base64,[^"]+', "", page) + "".join(drawings)


@pytest.fixture(scope="module")
def page(study, tmp_path_factory):
    return report(study, tmp_path_factory.mktemp("page"), "--title", AWKWARD)


@pytest.fixture(scope="module")
def seen(page, tmp_path_factory):
    if not (browser := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    folder = tmp_path_factory.mktemp("browser")
    (folder / "page.html").write_text(page.replace("</body>", VISIT + "</body>"), encoding="utf-8")
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={folder / 'profile'}"]
    flags += ["--window-size=500,800", "--dump-dom", (folder / "page.html").as_uri()]
    shown = subprocess.run([browser, *flags], capture_output=True, check=True, timeout=120).stdout
    return json.loads(html.unescape(shown.decode().split("SEEN")[1]))


def test_a_click_sorts_the_cases(seen, study):
    means = Store(study).scores().groupby(["arm", "case"])["value"].mean()
    gaps = (means[seen["headings"][3]] - means["loss=cce_dice"]).sort_values()
    assert gaps.min() < 0 < gaps.max()
    assert [(row[0], row[3]) for row in seen["up"]] == [(c, f"{g:+.4f}") for c, g in gaps.items()]
    assert seen["down"] == seen["up"][::-1]
    assert [row[0] for row in seen["named"]][2:] == ["case9", "case10", "e", "f"]


def test_names_stay_text_in_a_browser(seen):
    assert seen["headings"][-1] == AWKWARD and seen["strays"] == 0
    assert {"=1+1", "<img src=x>"} <= {row[0] for row in seen["up"]}


def test_the_verdicts_are_those_of_compare(seen, study):
    rows = compare(study).frame[1:].itertuples()
    expected = [[row.arm, row.verdict, f"{row.difference:+.4f}"] for row in rows]
    assert [row[:3] for row in seen["verdicts"][1:]] == expected


def test_the_page_fetches_nothing_and_fits_a_narrow_window(seen, page):
    assert seen["pictures"] == [True] * 4 and seen["fetched"] == 0 and not seen["overflow"]
    addresses = re.findall(r'(?:src|srcset|href)="([^"]*)', page)
    assert all(address.startswith(("data:", "#")) for address in addresses)


def test_verdicts_come_first(page):
    assert sections(page) == ["verdicts", "figures", "subsets", "cases", "cost", "provenance"]
    assert "The runs took 12 min in all." in page and "<i>" not in page


def test_attributes_that_single_out_a_case_need_asking_for(page, study, tmp_path):
    assert "flagged=true" in page and "ward" not in all_text(page)
    asked = report(study, tmp_path, "--by", "ward", "--arms", "loss=cce_dice")
    assert "ward=u" in asked and '<td class="text">u' in asked


def test_pictures_need_asking_for_and_an_export_has_none(scored, tmp_path):
    plain = report(scored, tmp_path)
    assert "<img" not in plain and plain == report(scored, tmp_path)
    pictured = report(scored, tmp_path, "--images")
    assert "pictures" in sections(pictured) and pictured.count("<img") == 1
    assert tmp_path.name not in all_text(pictured)

    assert cli("export", scored, tmp_path / "copy").status == 0
    exported = report(tmp_path / "copy", tmp_path)
    assert "case-001" in exported and "case0" not in exported
    refused = cli("report", tmp_path / "copy", "--out", tmp_path / "none.html", "--images")
    assert refused.status == 2 and "needs kept masks" in refused.err


def test_no_path_reaches_the_page(tmp_path):
    store = tmp_path / "alice"
    store.mkdir()
    columns = {"case": [f"/home/alice/{n % 2}/scan{n // 2}.nii" for n in range(6)]}
    columns["source"] = [r"C:\Users\alice\old", r"C:\Users\alice\new"] * 3
    settings = {"loss": "dice", "model.weights": "/home/alice/start.pt"}
    (run, _) = write_arm(store, settings, np.eye(2, 6), **columns)
    write_arm(store, "masks in /home/alice/out", np.eye(2, 6) / 2, **columns)
    Attempt(run.info.arm, 3, failure="OSError: /home/alice/x.png is damaged").save(store)
    text = all_text(report(store, tmp_path, "--baseline", "masks in /home/alice/out"))
    assert "alice" not in text
    assert "seed 3, failed: OSError" in text and "source=old" in text
    assert len(set(re.findall(r"scan\d\.nii \(\d\)", text))) == 6


def test_imported_scores_make_a_page(tmp_path):
    rows = [
        f"{arm},1,c{n},{organ},dice,0.{7 + n}{digit}"
        for arm, digit in (("old", 1), ("new", 5))
        for n in range(3)
        for organ in ("liver", "spleen")
    ]
    (tmp_path / "in.csv").write_text("\n".join(["arm,seed,case,structure,metric,value", *rows]))
    assert cli("import", tmp_path / "in.csv", "--into", tmp_path / "store").status == 0
    page = report(tmp_path / "store", tmp_path)
    assert "1 needs seeds" in page and "structure=liver" in page and "cost" not in sections(page)


def test_only_an_html_file_is_written(study, tmp_path):
    result = cli("report", study, "--out", tmp_path / "scores.csv")
    assert result.status == 2 and "report.html" in result.err and not list(tmp_path.iterdir())


def test_an_attribute_that_names_one_person_stays_off_the_page(tmp_path):
    columns = {"subject": list("aaabbb"), "surname": ["Quill"] * 3 + ["Vane"] * 3}
    write_arm(tmp_path, "net", np.linspace(0.5, 0.9, 6), **columns)
    assert cli("report", tmp_path, "--out", tmp_path / "r.html").status == 0
    assert "Quill" not in (tmp_path / "r.html").read_text()
