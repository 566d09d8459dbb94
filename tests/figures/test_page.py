import re
from base64 import b64decode
from html import unescape

import numpy as np
import pytest
from mask_files import TRUTH, disc, save
from support import cli, write_arm

from workbench.report.page.rendering import breakable
from workbench.store.attempts import Attempt


def report(store, folder, *options):
    result = cli("report", store, "--out", folder / "report.html", *options)
    assert result.status == 0, result.err
    return (folder / "report.html").read_text(encoding="utf-8")


def sections(page):
    return re.findall(r'<section id="(\w+)"', page)


def all_text(page):
    """With that of its drawings."""
    drawings = [b64decode(code).decode() for code in re.findall(r'svg\+xml;base64,([^"]+)', page)]
    return re.sub(r'base64,[^"]+|<wbr>', "", page) + "".join(drawings)


def words(page):
    return " ".join(unescape(re.sub("<[^>]*>", " ", all_text(page))).split())


@pytest.fixture(scope="module")
def page(study, tmp_path_factory):
    return report(study, tmp_path_factory.mktemp("page"), "--by", "flagged")


def test_verdicts_come_first_and_the_page_explains_itself(page):
    assert sections(page) == [
        "verdicts",
        "arms",
        "figures",
        "subsets",
        "cases",
        "cost",
        "provenance",
    ]
    for said in "The runs took 12 min in all.", "Higher is better.", "an early stop":
        assert said in words(page)
    assert "loss=boundary (baseline: cce_dice), loss.alpha=0.9" in page
    addresses = re.findall(r'(?:src|srcset|href)="([^"]*)', page)
    assert all(address.startswith(("data:", "#")) for address in addresses)


def test_a_default_that_an_arm_brings_along_is_shown(tmp_path):
    write_arm(tmp_path, {"grid": "tiled", "grid.size": 64, "grid.overlap": 0.2}, [[0.8, 0.9]])
    write_arm(tmp_path, {"grid": "resized", "grid.size": 256}, [[0.7, 0.8]])
    assert "grid.size=256 (baseline: 64); without grid.overlap" in report(tmp_path, tmp_path)


@pytest.mark.parametrize("number", ["0.125", "1e-05", "-0.30000000000000004", "20000"])
def test_a_name_never_breaks_inside_a_number(number):
    pieces = re.sub("</?span[^>]*>", "", breakable(f"loss.surface_share={number}")).split("<wbr>")
    assert pieces == ["loss.", "surface_", "share=", number]


def ward(store, order=range(20), **more):
    """Twenty patients, four of them positive. `order` deals their names."""
    rng = np.random.default_rng(0)
    columns = {"case": [f"patient-{n:02}" for n in order], "subject": [f"Ms-{n}" for n in order]}
    columns["hiv"] = ["positive"] * 4 + ["negative"] * 16
    values = rng.uniform(0.6, 0.9, (2, 20))
    values[:, [2, 3, 10, 11]] = 0  # ties must not fall back on the names
    rows = np.argsort(list(order))
    columns = {key: np.array(own)[rows] for key, own in (columns | more).items()}
    for name, own in zip(("old", "new"), values, strict=True):
        write_arm(store, name, own[rows], **columns)
    return store


@pytest.mark.parametrize("options", [(), ("--by", "hiv")])
def test_the_default_page_is_the_same_whoever_the_patients_are(tmp_path, options):
    """So nothing in it, be it a number, an order or a pixel, can tell who is positive."""
    dealt = range(20), np.random.default_rng(1).permutation(20)
    one, other = (
        report(ward(tmp_path / str(n), o), tmp_path, *options) for n, o in enumerate(dealt)
    )
    assert one == other and "case 20" in one and ("hiv" in all_text(one)) == bool(options)
    assert "patient-" not in one and "Ms-" not in one


def test_the_default_page_is_the_same_whoever_is_positive(tmp_path):
    """So it tells nothing even to someone who holds each patient's scores by name."""
    one, other = (
        report(ward(tmp_path / str(n), hiv=np.roll(["yes"] * 4 + ["no"] * 16, n)), tmp_path)
        for n in (0, 7)
    )
    assert one == other


def test_named_cases_come_with_no_subset_that_was_not_asked_for(tmp_path):
    ward(tmp_path, site=["north", "south"] * 10)
    named = all_text(report(tmp_path, tmp_path, "--names"))
    assert "patient-19" in named and "hiv" not in named and "north" not in named
    asked = all_text(report(tmp_path, tmp_path, "--names", "--by", "site"))
    assert "site=north" in asked and "hiv" not in asked


def test_subjects_and_listed_cases_have_pseudonyms_too(tmp_path):
    columns = {"case": ["Ann", "Bea", "Cy"], "subject": ["Quill", "Quill", "Vane"]}
    columns["patient"] = columns["subject"]
    write_arm(tmp_path, {"data.test_cases": ["Bea"]}, [[0.9, 0.5, 0.7]], **columns)
    text = words(report(tmp_path, tmp_path, "--by", "subject,patient"))
    assert not re.search("Ann|Bea|Quill|Vane", text) and "subject=subject 2" in text


def test_a_table_leads_to_an_arms_largest_loss(tmp_path):
    shifts = {"old": [12, 0, 3], "new": [12, 6, 1]}  # its lowest score is not its largest loss
    (tmp_path / "wards.csv").write_text(
        "case,ward\n" + "".join(f"scan{n},w{n % 2}\n" for n in range(6))
    )
    for arm, own in shifts.items():
        for n, shift in enumerate(own * 2):
            save(tmp_path / f"truth/scan{n}.png", TRUTH)
            save(tmp_path / f"{arm}/scan{n}.png", disc(30 + shift))
        record = "--into", tmp_path / "store", "--arm", arm, "--metrics", "dice", "--jobs", 1
        assert cli("score", tmp_path / "truth", tmp_path / arm, *record).status == 0
    page = report(tmp_path / "store", tmp_path, "--images", "--attributes", tmp_path / "wards.csv")
    anchor, case = re.search(
        r'id="([^"]+)">\s*<figcaption><b>([^<]+)</b>: largest loss', page
    ).groups()
    row = next(row for row in page.split("<tr>") if f'href="#{anchor}"' in row)
    assert case in row and "1.0000" in row
    assert not re.search(r"scan\d|ward=", all_text(page))  # a picture tells who it is


def test_attributes_that_single_out_a_case_need_asking_for(page, study, tmp_path):
    assert "flagged=true" in page and "ward" not in all_text(page)
    asked = report(study, tmp_path, "--by", "ward", "--arms", "loss=cce_dice")
    assert "ward=u" in asked and "case 1 u 0." in words(asked)


def test_pictures_need_asking_for_and_an_export_has_none(scored, tmp_path):
    plain = report(scored, tmp_path)
    assert "<img" not in plain and plain == report(scored, tmp_path)
    pictured = report(scored, tmp_path, "--images")
    assert "pictures" in sections(pictured) and pictured.count("<img") == 4 * 3
    assert tmp_path.name not in all_text(pictured)

    assert cli("export", scored, tmp_path / "copy").status == 0
    exported = report(tmp_path / "copy", tmp_path, "--names")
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
    options = "--baseline", "masks in /home/alice/out", "--names", "--by", "source"
    text = all_text(report(store, tmp_path, *options))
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
    assert (
        "1 needs seeds" in page
        and "structure=liver" in all_text(page)
        and "cost" not in sections(page)
    )


def test_only_an_html_file_is_written(study, tmp_path):
    result = cli("report", study, "--out", tmp_path / "scores.csv")
    assert result.status == 2 and "report.html" in result.err and not list(tmp_path.iterdir())
