"""Programs as entries, through the commands."""

import gzip
import json
import re
import shutil
import subprocess
from pathlib import Path

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from challenges.entry_programs import (
    COPY,
    case_runs,
    docker_archive,
    make_challenge,
    needs_sandbox,
    script,
    submit,
)
from mask_files import GUESS, TRUTH, dice, disc, refusal, save, save_volume, score
from support import cli, write_arm
from sweep.conftest import set_apart

from workbench.challenges.hosting import entries
from workbench.challenges.programs import mounts, unpacking
from workbench.messages import UserError
from workbench.store.store import Store

pytestmark = needs_sandbox

FAIR = pytest.approx([dice(TRUTH, GUESS)])
CSV = "--format", "csv"


@pytest.fixture
def contest(tmp_path):
    examples = save(tmp_path / "open/shown.png", disc(20)).parent
    return make_challenge(tmp_path, "ab", "--examples", examples)


def records(contest):
    return Store(contest / "private/records").versions


def board(contest):
    assert cli("challenge", "board", contest).status == 0
    return re.sub("<wbr>", "", (contest / "public/index.html").read_text())


def test_a_zip_runs_and_the_board_shows_its_time(contest, tmp_path):
    archive = shutil.make_archive(
        tmp_path / "z", "zip", tmp_path, script(tmp_path / "p", COPY).name
    )
    assert list(submit(contest, archive, "Team A", *CSV).frame["dice"]) == FAIR
    assert "this week's" in refusal(submit(contest, archive))
    cli("challenge", "submit", contest, tmp_path / "scans", "--participant", "Masks")
    cli("challenge", "publish", contest, "--participant", "Masks")
    assert "time per case" not in board(contest)
    cli("challenge", "publish", contest, "--participant", "Team A")
    (path,) = contest.glob("private/runs/*/cases.csv")
    case_runs(contest).assign(seconds=[12.345, 14.321]).to_csv(path)
    assert ">13 s\n" in board(contest)


def test_a_program_that_fails_everywhere_spends_its_attempt(contest, tmp_path):
    result = submit(contest, script(tmp_path / "p", "exit 1"))
    assert "2 cases ending in an error" in " ".join(result.out.split()) and records(contest)
    assert "this week's" in refusal(submit(contest, tmp_path / "p"))


def test_feedback_on_a_program_names_no_hidden_case(tmp_path):
    contest = make_challenge(tmp_path, ["smith", "jones"])
    result = submit(contest, script(tmp_path / "p", COPY))
    (page,) = contest.glob("private/feedback/*")
    said = page.read_text() + result.out + result.err
    assert "smith" not in said and f"{dice(TRUTH, GUESS):.4f}" in said


def test_cases_that_are_numbered_from_zero_are_no_channels(tmp_path):
    for number in 0, 2:
        examples = save(tmp_path / f"open/shown_{number:04}.png", disc(20)).parent
    contest = make_challenge(tmp_path, ["scan_0000", "scan_0001"], "--examples", examples)
    assert "2 examples" in submit(contest, script(tmp_path / "p", COPY), "A", "--check").out
    # As a packed arm does, which takes a lone scan_0000 for a channel.
    program = script(tmp_path / "p", "cp /input/* /output/$(ls /input | sed s/_0000//)")
    assert list(submit(contest, program, "A", *CSV).frame["dice"]) == FAIR


def test_an_unfinished_program_leaves_nothing_to_another(contest, tmp_path, monkeypatch):
    def fail(*_):
        raise UserError("The disk is full.")

    first, second = script(tmp_path / "p", f"echo first; {COPY}"), script(tmp_path / "q", "true")
    with monkeypatch.context() as patch:
        patch.setattr(entries, "record_files", fail)
        assert submit(contest, first).status == submit(contest, second).status == 2
    assert list(submit(contest, first, "Team A", *CSV).frame["dice"]) == FAIR
    assert {log.read_text() for log in contest.glob("private/runs/*/logs/*")} == {"first\n"}


def test_check_shows_the_logs_of_examples_and_costs_no_attempt(contest, tmp_path):
    def check(text):
        return submit(contest, script(tmp_path / "p", text), "Team A", "--check")

    passed = check(f"ls /input; printf '\\033[2J'; {COPY}")
    assert passed.status == 0 and "| shown.png" in passed.out and "\x1b" not in passed.out
    failed = check("echo x > /output/shown.png")
    assert failed.status == 2 and "/output/shown.png cannot be read" in failed.out
    assert "holds 'mask.png'" in check("cp /input/* /output/mask.png").out
    assert not records(contest) and not list(contest.glob("private/.check*"))
    shutil.copy(tmp_path / "scans/a.png", contest / "examples/leaked.png")
    assert "one of the hidden images" in refusal(check(COPY))
    shutil.rmtree(contest / "examples")
    assert "has none" in refusal(check(COPY))


def test_cases_run_side_by_side(contest, tmp_path):
    submit(contest, script(tmp_path / "p", "date +%s.%N; sleep 1; date +%s.%N"), "A", "--jobs", 2)
    starts, ends = np.array([np.loadtxt(log) for log in contest.glob("private/runs/*/logs/*")]).T
    assert max(starts) < min(ends)


@pytest.mark.parametrize("form", ["docker-archive", "gzip", "oci", "oci-archive"])
def test_an_image_runs_as_its_config_says(contest, tmp_path, form):
    secret = contest / "private/references"
    text = f'[ "$GREETING $PWD" = "a=b /app" -a ! -e /usr/share -a ! -e /shortcut/a.png ] && {COPY}'
    config = {"Entrypoint": ["sh"], "Cmd": ["go"], "Env": ["GREETING=a=b"], "WorkingDir": "/app"}
    links = {"shortcut": secret, "output": secret}
    image = docker_archive(tmp_path / "image.tar", config, {"app/go": text.encode()}, links)
    if form == "gzip":
        image.write_bytes(gzip.compress(image.read_bytes(), 1))
    elif form != "docker-archive":
        places = f"docker-archive:{image}", f"{form}:{tmp_path / 'oci'}:v1"
        subprocess.check_call(["skopeo", "--insecure-policy", "copy", "--quiet", *places])
        image = (tmp_path / "oci").rename(tmp_path / "with: colon")
    assert list(submit(contest, image, "Team A", *CSV).frame["dice"]) == FAIR


def test_links_in_a_program_lead_nowhere(contest, tmp_path):
    program = script(tmp_path / "p", "cp truth/a.png /output")
    (program / "truth").symlink_to(contest / "private/references")
    assert submit(contest, program).status == 0
    assert set(case_runs(contest)["failure"]) == {"ending in an error"}
    (program / "a.png").hardlink_to(contest / "private/references/a.png")
    assert "hard link" in refusal(submit(contest, program, "Team B"))


def test_what_is_no_program_costs_no_attempt(contest, tmp_path, monkeypatch):
    (tmp_path / "notes.txt").write_text("no image")
    (script(tmp_path / "windows", "") / "run").write_bytes(b"#!/bin/sh\r\n")
    for given, said in {
        tmp_path / "absent": "neither a folder",
        tmp_path / "scans": "is not a program",
        tmp_path / "notes.txt": "cannot be unpacked",
        tmp_path / "windows": "line endings",
        tmp_path: "overlaps",
        docker_archive(tmp_path / "image.tar", {}): "names no command",
    }.items():
        assert said in refusal(submit(contest, given))
    monkeypatch.setattr(unpacking, "MAX_BYTES", 5)
    assert "over the limit" in refusal(submit(contest, script(tmp_path / "p", COPY)))
    monkeypatch.setattr(unpacking, "SPARE_BYTES", 10**18)
    assert "the free disk" in refusal(submit(contest, tmp_path / "image.tar"))
    assert not records(contest)


def test_nothing_runs_without_a_sandbox(contest, tmp_path, monkeypatch):
    program = script(tmp_path / "p", COPY)
    with monkeypatch.context() as patch:
        patch.setattr(mounts, "SYSTEM_FILES", [contest])
        assert "which programs can read" in refusal(submit(contest, program))
    (tools := tmp_path / "tools").mkdir()
    for name in "setpriv", "unshare":
        (tools / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(tools))
    assert "apt install bubblewrap" in refusal(submit(contest, program))
    (tools / "bwrap").write_text("#!/bin/sh\necho No permissions to create a namespace; exit 1")
    (tools / "bwrap").chmod(0o755)
    assert "cannot be made (No permissions" in refusal(submit(contest, program))
    assert not records(contest)


def test_init_refuses_images_that_do_not_fit(contest, tmp_path):
    def init(*more):
        return cli("challenge", "init", tmp_path / "new", "--references", tmp_path / "truth", *more)

    scans = tmp_path / "scans"
    assert "need --images" in refusal(init("--max-seconds", 5))
    assert "its own reference" in refusal(init("--images", tmp_path / "truth"))
    assert "hidden images" in refusal(init("--images", scans, "--examples", scans))
    save(scans / "b.png", GUESS[1:])
    assert "not on the grid" in refusal(init("--images", scans))
    (scans / "b.png").unlink()
    assert "b.png" in refusal(init("--images", scans))
    assert init().status == 0
    assert "no images" in refusal(submit(tmp_path / "new", script(tmp_path / "p", COPY)))


def test_channels_in_nrrd_come_as_nifti_and_anatomy3_masks_go_by_their_names(tmp_path):
    truth, guess = (np.dstack([each] * 3).astype(np.uint8) for each in (TRUTH, GUESS))
    for organ in 58, 86:
        save_volume(tmp_path / f"truth/1_1_CT_wb_{organ}_5.nii.gz", truth)
    (tmp_path / "scans").mkdir()
    scan = sitk.ReadImage(save_volume(tmp_path / "scan.nii", guess))
    for channel in "0000", "0001":
        sitk.WriteImage(scan, tmp_path / f"scans/1_1_CT_wb_{channel}.nrrd")
    folders = "--references", tmp_path / "truth", "--images", tmp_path / "scans"
    assert cli("challenge", "init", tmp_path / "c", *folders, "--metrics", "dice").status == 0
    program = script(tmp_path / "p", "cp /input/1_1_CT_wb_0001.nii.gz /output/1_1_CT_wb_58.nii.gz")
    assert list(submit(tmp_path / "c", program, "A", *CSV).frame["dice"][:1]) == FAIR
    assert not submit(tmp_path / "c", script(program, "true"), "B", *CSV).frame["dice"].any()


def test_only_a_trained_arm_is_packed(tmp_path):
    write_arm(tmp_path / "store", "outside", [0.5, 0.6])
    write_arm(tmp_path / "store", {"loss": "dice"}, [[0.5, 0.6]])
    for arm in "outside", "loss=dice":
        result = cli("challenge", "pack", tmp_path / "store", arm, "--out", tmp_path / "p")
        assert "no weights" in refusal(result)


@pytest.mark.slow
def test_a_packed_arm_and_an_image_score_as_predict_and_score_do(shared, tmp_path):
    source = shared / "data/hippocampus"
    names = sorted(path.name for path in (source / "labelsTr").glob("hippocampus*"))[:20:2]
    hidden, tiny = names[8:], ["model.filters=4", "model.blocks=1", "train.max_steps=30"]
    with set_apart(tmp_path):
        for name in names:
            for kind in "images", "labels":
                folder = Path(kind) if name in hidden else Path("data", f"{kind}Tr")
                folder.mkdir(parents=True, exist_ok=True)
                shutil.copy(source / f"{kind}Tr" / name, folder)
        Path("data/dataset.json").write_text(json.dumps({"labels": {"a": 1, "p": 2}}))
        Path("folds.json").write_text(
            json.dumps([{"train": s[:4], "val": s[4:]} for s in _halves(names[:8])])
        )
        data = "data=hippocampus", "data.root=data", "folds=folds.json", "records=store"
        arm, metrics = "loss=cce_dice", "dice,hd95"
        for command in (
            ("sweep", *data, *tiny, "train.batch_size=2", "grid.size=24", "train.lr=0.02"),
            ("challenge", "pack", "store", arm, "--out", "packed"),
            ("predict", "store", arm, "images", "--out", "Packed"),
            ("predict", "store", arm, "images", "--out", "Image", "--fold", "0"),
            (
                "challenge",
                "init",
                "c",
                "--references=labels",
                "--images=images",
                "--metrics",
                metrics,
            ),
        ):
            assert (result := cli(*command)).status == 0, result.err
        files = [path for path in Path("packed").rglob("*") if path.is_file()]
        for path in files:
            secrets = [name.removesuffix(".nii.gz") for name in names] + [
                str(tmp_path),
                "folds.json",
            ]
            assert not any(s.encode() in path.read_bytes() for s in secrets)
        kept = {path.name for path in files if path.parts[1] != "workbench"}
        assert kept == {"run", "run.json", "inputs.json", "weights.safetensors"}
        shutil.rmtree("store")

        masks = {f"masks/{name}": Path("Image", name).read_bytes() for name in hidden}
        config = {"Cmd": ["sh", "-c", 'cd /input; for f in *; do cp "/masks/$f" /output; done']}
        programs = {"Packed": "packed", "Image": docker_archive(Path("image.tar"), config, masks)}
        for name, program in programs.items():
            assert (result := submit("c", program, name)).status == 0, result.err
            assert "Counted as missed" not in result.out
            assert np.any(nibabel.load(Path(name, hidden[0])).dataobj)
            store, keys = Store("c/private/records"), ["case", "structure", "metric"]
            found = store.scores([store.arm(f"{name} #1")]).set_index(keys)["value"]
            wanted = score("labels", name, metrics=metrics).frame.set_index(keys)["value"]
            assert found.to_dict() == wanted.to_dict() and found.xs("dice", level=2).any()


def _halves(names):
    cases = [name.removesuffix(".nii.gz") for name in names]
    return cases, cases[::-1]
