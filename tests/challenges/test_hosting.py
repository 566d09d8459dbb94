"""Continuous evaluation, through the commands."""

import gzip
import json
import os
import re
import shutil
import stat
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import nibabel
import numpy as np
import pytest
from mask_files import dice, disc, refusal, save, save_volume, score
from PIL import Image
from support import cli

from workbench.challenges.hosting import checking, entries
from workbench.challenges.hosting.folder import Challenge
from workbench.messages import UserError

AFFINE = np.array([[0.7, 0, 0, 123.5], [0, 0.9, 0, 0], [0, 0, 2.5, 0], [0, 0, 0, 1]])
SHAPE = (23, 19, 7)


def organs(shift=0, shape=SHAPE):
    values = np.zeros(shape, np.uint8)
    values[2:12, 2:8, 1:5], values[2:12, 10:16, 1:5] = 1, 2
    return np.roll(values, shift, axis=0)


def masks(folder, shift=0, cases="abc"):
    for case in cases:
        save_volume(folder / f"scan_{case}.nii.gz", organs(shift), AFFINE)
    return folder


def init(folder, references, *more):
    result = cli("challenge", "init", folder, "--references", references, *more)
    assert result.status == 0, result.err
    return folder


def submit(folder, submission, name="Team A", *more):
    return cli("challenge", "submit", folder, submission, "--participant", name, *more)


def publish(folder, name, *more):
    return cli("challenge", "publish", folder, "--participant", name, *more)


def board(folder):
    assert cli("challenge", "board", folder).status == 0
    return read(folder / "public/index.html")


def read(page):
    return re.sub(r"<wbr>|\n", "", page.read_text(encoding="utf-8"))


def records(folder):
    return sorted((folder / "private/records").glob("*/seed-1"))


def age(folder, **by):
    for record in records(folder):
        info = json.loads((record / "run.json").read_text())
        info["created"] = (datetime.now(UTC) - timedelta(**by)).isoformat()
        (record / "run.json").write_text(json.dumps(info))


@pytest.fixture
def contest(tmp_path):
    options = "--labels", "1=liver,2=spleen", "--metrics", "dice,hd,tp,REFVOL"
    return init(tmp_path / "contest", masks(tmp_path / "truth"), *options)


@pytest.mark.slow
def test_a_whole_challenge_on_the_hippocampus(shared, tmp_path):
    labels = shared / "data/hippocampus/labelsTr"
    folder = init(tmp_path / "contest", labels, "--labels", "1=anterior,2=posterior")
    files = sorted(labels.glob("hippocampus*"))
    perturbations = {
        "Shifted": lambda truth: np.roll(truth, 1, axis=1),
        "Anterior only": lambda truth: np.roll(truth == 1, 1, axis=2).astype(np.uint8),
        "Secretive": lambda truth: truth * (np.roll(truth, 1, axis=1) > 0),
    }
    expected = {}
    for name, perturb in perturbations.items():
        for file in files:
            image = nibabel.load(file)
            truth = np.asarray(image.dataobj).astype(np.uint8)
            guess = perturb(truth)
            if (name, file) == ("Anterior only", files[0]):
                guess = np.zeros_like(guess)  # and no file is delivered
            else:
                save_volume(tmp_path / name / file.name, guess, image.affine)
            expected.setdefault(name, []).append([dice(truth == n, guess == n) for n in (1, 2)])
    means = {name: np.mean(scores, axis=0) for name, scores in expected.items()}
    archive = shutil.make_archive(tmp_path / "entry", "zip", tmp_path, "Shifted")

    complete = submit(folder, archive, "Shifted", "--format", "csv").frame
    assert list(complete["dice"]) == pytest.approx(means["Shifted"])
    partial = submit(folder, tmp_path / "Anterior only", "Anterior only", "--format", "csv").frame
    assert list(partial["entered"]) == [True, False] and partial["missed"][0] == 1
    assert list(partial["dice"]) == pytest.approx(means["Anterior only"])  # as the board counts it
    assert "this week's" in refusal(submit(folder, tmp_path / "Secretive", "shifted"))
    assert "No entry has been published" in board(folder)
    assert publish(folder, "Shifted").status == publish(folder, "anterior ONLY").status == 0
    page = board(folder)

    assert submit(folder, tmp_path / "Secretive", "Secretive").status == 0
    assert len(records(folder)) == 3 and min(means["Secretive"] - means["Shifted"]) > 0.01
    assert board(folder) == page  # the best entry is private, and leaves no trace
    for shown in f"*{means['Shifted'][1]:.4f}<", ">-<", ">1 of 2<", "hd95", "avg_hausdorff in mm":
        assert shown in page
    assert "hippocampus_" not in page and str(tmp_path) not in page
    assert [path.name for path in (folder / "public").iterdir()] == ["index.html"]
    (feedback,) = (folder / "private/feedback").glob("Secretive*")
    text = read(feedback)
    assert f"{means['Secretive'][0]:.4f}" in text and "hippocampus_001" in text
    assert "Shifted" not in text


def test_one_scored_submission_a_week_however_the_name_is_typed(contest, tmp_path):
    entry = masks(tmp_path / "entry", 1)
    assert submit(contest, entry).status == 0
    for name in "team a", " TEAM\tA ", "TeamA", "team_a", "Team\u200b A", "\uff34eam\u00a0A":
        assert "this week's" in refusal(submit(contest, entry, name))
    assert "passes" in submit(contest, entry, "Team A", "--check").out
    age(contest, days=6, hours=23, minutes=59)
    assert "this week's" in refusal(submit(contest, entry))
    age(contest, days=7)
    assert "Team A, entry 2" in submit(contest, entry, "team a").out
    assert "this week's" in refusal(submit(contest, entry))


def test_simultaneous_submissions_are_scored_once(contest, tmp_path):
    entry, hosted = masks(tmp_path / "entry", 1), Challenge.open(contest)
    with ThreadPoolExecutor(3) as pool:
        tries = [pool.submit(entries.submit, hosted, n, entry) for n in ("Ab", "aB", "a b")]
    refused = [each.exception() for each in tries if each.exception()]
    assert len(records(contest)) == 1 and len(refused) == 2
    assert all(isinstance(each, UserError) and "this week's" in str(each) for each in refused)


def test_the_participant_chooses_what_is_published(contest, tmp_path):
    submit(contest, masks(tmp_path / "first", 1))
    age(contest, days=8)
    publish(contest, "team a")
    page = board(contest)
    submit(contest, masks(tmp_path / "second", 2))
    assert board(contest) == page and "0.9000" in page
    publish(contest, "Team A")
    assert "0.8000" in board(contest) and "0.9000" not in board(contest)
    publish(contest, "Team A", "--entry", 1)
    assert board(contest) == page
    assert "Choose from 1, 2" in refusal(publish(contest, "Team A", "--entry", 3))
    assert "Team A" not in refusal(publish(contest, "Team B"))
    publish(contest, "Team A", "--withdraw")
    assert not (contest / "public/index.html").exists()
    assert "Team A" not in board(contest)


@pytest.mark.parametrize(
    ("edit", "message"),
    [({"tie": "0,01"}, "tie is '0,01'"), ({"metrics": []}, "metrics is"), ({"cut": 1}, "cutoff")],
)
def test_a_slip_in_the_terms_is_named(contest, edit, message):
    path = contest / "challenge.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | edit))
    assert message in refusal(cli("challenge", "board", contest))


def test_counts_and_volumes_reach_no_page(contest, tmp_path):
    told = submit(contest, masks(tmp_path / "entry", 1), "Team A", "--format", "json").out
    publish(contest, "Team A")
    (feedback,) = (contest / "private/feedback").iterdir()
    for text in told, board(contest), feedback.read_text():
        assert "reference_volume" not in text and "240." not in text and "216." not in text
    assert stat.S_IMODE((contest / "private").stat().st_mode) == 0o700


def bomb(path):
    path.write_bytes(gzip.compress(gzip.decompress(path.read_bytes()) + bytes(3_000_000)))


FAULTS = {
    "not on the grid": lambda path, truth: save_volume(path, organs(shape=(20, 20, 6))),
    "origin": lambda path, truth: save_volume(path, organs(), np.diag([0.7, 0.9, 2.5, 1])),
    "values 3, 6": lambda path, truth: save_volume(path, organs() * 3, AFFINE),
    "fractions": lambda path, truth: save_volume(path, organs() * 0.3, AFFINE),
    "NaN": lambda path, truth: save_volume(path, organs() * np.nan, AFFINE),
    "cannot be read": lambda path, truth: path.write_bytes(b"not a volume"),
    "far larger": lambda path, truth: bomb(path),
    "no case has that name": lambda path, truth: path.rename(path.with_name("other.nii.gz")),
    "both the case": lambda path, truth: save_volume(path.with_suffix(""), organs(), AFFINE),
    "is a link": lambda path, truth: (path.unlink(), path.symlink_to(truth)),
    "link or": lambda path, truth: (path.unlink(), path.hardlink_to(truth)),
    "a link": lambda path, truth: (path.parent / "more").symlink_to(truth.parent),
    "special file": lambda path, truth: (path.unlink(), os.mkfifo(path)),
    "only as NIfTI": lambda path, truth: path.rename(path.with_name("scan_a.nrrd")),
    "taken only": lambda path, truth: path.rename(path.with_name("scan_a.MHA")),
}


def test_a_failed_check_costs_no_attempt_and_tells_nothing_of_the_references(contest, tmp_path):
    for place, (fault, spoil) in enumerate(FAULTS.items()):
        entry = masks(tmp_path / f"entry{place}", 1)
        spoil(entry / "scan_a.nii.gz", contest / "private/references/scan_a.nii.gz")
        message = refusal(submit(contest, entry))
        assert fault in message
        for secret in "private", "references", "123.5", "scan_b", "workbench-":
            assert secret not in message, fault
        assert fault == "origin" or "23 x 19" not in message
    assert "overlaps" in refusal(submit(contest, contest / "private/references"))
    assert "overlaps" in refusal(submit(contest, tmp_path))
    empty = save_volume(tmp_path / "empty/scan_a.nii", organs() * 0, AFFINE).parent
    assert "Every mask is empty" in refusal(submit(contest, empty))
    assert not records(contest)
    assert submit(contest, masks(tmp_path / "sound", 1)).status == 0


def test_a_damaged_reference_is_told_only_to_the_organiser(contest, tmp_path):
    (contest / "private/references/scan_b.nii.gz").write_bytes(b"broken")
    for cases in "a", "ab":  # found by the scoring, and by the check
        message = refusal(submit(contest, masks(tmp_path / cases, 1, cases)))
        assert "costs no attempt" in message and "scan_b" not in message
        assert "scan_b" in (contest / "private/last_failure.txt").read_text()
    assert not records(contest)


def test_zips_stay_inside_and_within_the_limit(contest, tmp_path, monkeypatch):
    entry, archive = masks(tmp_path / "entry", 1), tmp_path / "entry.zip"
    with zipfile.ZipFile(archive, "w") as file:
        file.write(entry / "scan_a.nii.gz", "run/scan_a.nii.gz")
        file.writestr("__MACOSX/run/._scan_a.nii.gz", "x")
        file.writestr("README.txt", "x")
    assert submit(contest, archive, "A", "--check").status == 0
    with monkeypatch.context() as patch:
        patch.setattr(checking, "MAX_BYTES", 50)
        assert all("limit" in refusal(submit(contest, each)) for each in (archive, entry))
    with zipfile.ZipFile(archive, "a") as file:
        file.writestr("../scan_b.nii.gz", "x")
    assert "leads outside" in refusal(submit(contest, archive))


def test_names_stay_text(tmp_path):
    folder = init(tmp_path / "c", masks(tmp_path / "truth"), "--title", "<b>T", "--metrics", "dice")
    names = ["../../<script>alert(1)</script>", "=1+1 {{ 7*7 }} #9", "北京大学", "清华大学"]
    for name in names:
        assert submit(folder, masks(tmp_path / "entry", 1), name).status == 0
        assert publish(folder, name).status == 0
    pages = [board(folder), *map(read, (folder / "private/feedback").iterdir())]
    assert len(pages) == 5 and all(p.count("<script") == 1 and "<b>" not in p for p in pages)
    assert "&lt;script&gt;" in pages[0] and all(name in pages[0] for name in names[1:])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["c", "entry", "truth"]
    assert "letter or digit" in refusal(submit(folder, tmp_path / "entry", " .. "))


def test_pictures_are_judged_by_their_content(tmp_path):
    for case in "ab":
        save(tmp_path / f"truth/{case}_mask.png", disc())
    folder = init(tmp_path / "contest", tmp_path / "truth", "--metrics", "dice")
    for disguised in "EPS", "JPEG":
        path = save(
            tmp_path / "entry/a.png", Image.fromarray(disc()).convert("L"), format=disguised
        )
        assert "cannot be read" in refusal(submit(folder, path.parent))
    save(path, disc(33).astype(np.uint8))
    frame = submit(folder, path.parent, "A", "--format", "csv").frame
    assert frame["dice"][0] == pytest.approx(dice(disc(), disc(33)) / 2)


def test_anatomy3_entries_may_be_partial_and_learn_nothing_from_the_check(tmp_path):
    def write(folder, *names, shift=0):
        for name in names:
            save_volume(tmp_path / folder / f"{name}.nii.gz", organs(shift) % 2, AFFINE)
        return tmp_path / folder

    truth = write("truth", "1_1_CT_wb_58_5", "2_1_CT_wb_58_5", "1_1_CT_wb_86_5", "3_2_MRT1_wb_58_5")
    folder = init(tmp_path / "contest", truth, "--metrics", "dice,AVGDIST")
    spleens = write("spleens", "1_1_CT_wb_86", "2_1_CT_wb_86", shift=1)
    (spleens / "2_1_CT_wb_86.nii.gz").write_bytes(b"broken, and without a reference")
    assert "cannot be read" in refusal(submit(folder, spleens, "S"))
    told = [
        submit(folder, write("spleens", "2_1_CT_wb_86"), "S"),
        submit(folder, write("livers", "1_1_CT_wb_58", shift=2), "L"),
        submit(folder, write("mr", "3_2_MRT1_wb_58"), "M"),
    ]
    assert all(each.status == 0 and len(each.err.splitlines()) == 1 for each in told)
    assert all(publish(folder, name).status == 0 for name in "SLM")
    page = board(folder)
    assert all(each in page for each in (">*0.900", ">0.400", ">*1.000", "MRT1 liver"))
    assert "_wb" not in page


def test_an_entry_with_nothing_in_any_scored_cell_breaks_no_page(tmp_path):
    for name in "truth/1_1_CT_wb_58_5", "truth/2_1_CT_wb_86_5", "entry/2_1_CT_wb_58":
        save_volume(tmp_path / f"{name}.nii.gz", organs() % 2, AFFINE)
    folder = init(tmp_path / "contest", tmp_path / "truth", "--metrics", "dice,hd")
    assert submit(folder, tmp_path / "entry").status == publish(folder, "Team A").status == 0
    assert "anything to rank" in board(folder)


def test_init_refuses_what_would_fail_later(contest, tmp_path):
    def again(folder, *more):
        return refusal(cli("challenge", "init", folder, "--references", tmp_path / "truth", *more))

    assert "already holds" in again(contest)
    assert "no better or worse" in again(tmp_path / "new", "--metrics", "tp")
    assert "needs probabilities" in again(tmp_path / "new", "--metrics", "dice,roc_auc")
    assert "missed case" in again(tmp_path / "new", "--metrics", "mahalanobis")
    (tmp_path / "truth/scan_a.nii.gz").write_bytes(b"broken")
    assert "scan_a" in again(tmp_path / "new") and not (tmp_path / "new").exists()
    assert "not a challenge" in refusal(cli("challenge", "board", tmp_path))


@pytest.mark.parametrize(
    "options",
    [
        ("--labels", "whole=1+2,spleen=2"),
        ("--labels", "1=liver", "--ignore", "2"),
        ("--labels", "0=around,1=liver,2=background"),
    ],
)
def test_regions_ignored_pixels_and_backgrounds_score_as_in_score(tmp_path, options):
    truth, entry = masks(tmp_path / "truth"), masks(tmp_path / "entry", 3, "ab")
    if "--ignore" in options:
        for case in "ab":
            save_volume(entry / f"scan_{case}.nii.gz", np.roll(organs() % 2, 4, axis=1), AFFINE)
    folder = init(tmp_path / "contest", truth, "--metrics", "dice", *options)
    found = submit(folder, entry, "A", "--format", "csv").frame.set_index("structure")["dice"]
    wanted = score(truth, entry, "--only-predicted", *options).frame.groupby("structure")["value"]
    assert found.to_dict() == pytest.approx((wanted.sum() / 3).to_dict())  # one case is missed


def test_an_entry_of_one_small_structure_can_win_it(tmp_path):
    truth = np.zeros((100, 100), np.uint8)
    truth[10:80, 10:80], truth[90:93, 90:93] = 1, 2
    drawn = {"truth": truth, "Small": truth * (truth == 2), "Both": np.roll(truth, 1, axis=0)}
    for name, values in drawn.items():
        (tmp_path / name).mkdir()
        Image.fromarray(values).save(tmp_path / name / "a.png")
    folder = init(tmp_path / "c", tmp_path / "truth", "--metrics", "dice")
    for name in "Small", "Both":
        assert submit(folder, tmp_path / name, name).status == publish(folder, name).status == 0
    page = board(folder)
    assert "*1.0000" in page and "*0.6667" not in page and "collapsed" not in page
