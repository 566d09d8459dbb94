"""Any program as a trainer."""

import importlib
import os
import signal
import subprocess
import sys
import time
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from data_sets import load, write_folder, write_manifest
from mask_files import TRUTH, save, save_volume
from support import cli
from trainer_runs import arm_of, record, scores

from workbench import Store, UserError
from workbench.scoring.arrays import Prediction
from workbench.store.arms import Arm, name_arms
from workbench.store.manifests import ArmInfo
from workbench.sweep.arms import ArmBuilder
from workbench.sweep.baseline import choose_baseline
from workbench.sweep.composing import composing
from workbench.trainers.case_list import to_predict, write_case_list
from workbench.trainers.catalogue import trainer_of
from workbench.trainers.contract import CaseImage, Task
from workbench.trainers.identity import Code
from workbench.trainers.orientation import refuse_turned
from workbench.trainers.outputs import read_outputs
from workbench.trainers.program import run_program
from workbench.trainers.running import for_trainers

DATA = ["data.size=32", "data.train_cases=4", "data.val_cases=3", "data.test_cases=4"]


def task_of(dataset, work):
    cases = list(map(CaseImage.of, dataset.split("val", "cv", "test")))
    return Task(for_trainers(dataset), cases, 1, None, 1, "cpu", work, work, print)


def test_the_list_leads_to_no_held_out_mask(tmp_path):
    splits = ["train"] * 8 + ["test"] * 2
    rows = [(f"c{n}", split, "York", f"second/c{n}.png") for n, split in enumerate(splits)]
    dataset = load(write_manifest(tmp_path, rows, "split,site,second"), folds=2).of_fold("1")
    path = write_case_list(task_of(dataset, tmp_path))
    listed = pd.read_csv(path)
    assert list(listed)[:5] == ["case", "image", "mask", "split", "site"] and len(listed) == 10
    assert set(listed["split"]) == {"train", "val", "cv", "test"}
    assert all(Path(image).is_absolute() and Path(image).exists() for image in listed["image"])
    for case, split in listed[["case", "split"]].to_numpy():
        for folder in "masks", "second":
            assert (f"{folder}/{case}.png" in path.read_text()) == (split in ("train", "val"))


def test_cases_of_one_name_get_a_file_each(tmp_path):
    cases = {"train": ["a", "b"], "val": ["1"], "test": ["1", "test-1"]}
    write_folder(tmp_path, cases=cases)
    save(tmp_path / "test/images/1.png", np.random.default_rng(0).random(TRUTH.shape) > 0.5)
    assert set(to_predict(task_of(load(tmp_path), tmp_path))) == {"val-1", "test-test-1", "test-1"}


def predictions(tmp_path, files, mask=TRUTH):
    dataset = load(write_folder(tmp_path / "data", mask))
    (out := tmp_path / "out").mkdir()
    for name, values in files.items():
        np.save(out / name, values) if name.endswith(".npy") else save(out / name, values)
    return list(read_outputs(out, to_predict(task_of(dataset, tmp_path)), dataset))


CHANCES = np.where(TRUTH, 0.8, 0.2).astype(np.float32)


@pytest.mark.parametrize(
    ("suffix", "values"),
    [
        (".tif", CHANCES),
        (".png", (255 * CHANCES).astype(np.uint8)),
        (".npy", CHANCES),
        (".npy", np.stack([1 - CHANCES, CHANCES])),
    ],
)
def test_probability_maps(tmp_path, suffix, values):
    for each in predictions(tmp_path, {f"c{suffix}": values, f"d{suffix}": values}):
        assert (each.labels == TRUTH).all()
        assert np.allclose(each.class_probabilities(), [1 - CHANCES, CHANCES])


def test_predictions_may_share_a_suffix(tmp_path):
    files = {"c_pred.png": TRUTH, "d_pred.png": np.zeros_like(TRUTH)}
    assert [each.labels.any() for each in predictions(tmp_path, files)] == [True, False]


def test_a_faint_map_is_read_like_the_others(tmp_path):
    files = {"c.png": TRUTH.astype(np.uint8), "d.png": (255 * CHANCES).astype(np.uint8)}
    assert [each.labels.any() for each in predictions(tmp_path, files)] == [False, True]


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({}, r"no prediction for 1 case: d\."),
        ({"d_pred.png": TRUTH}, r"no prediction for 1 case: d\."),
        ({"d.png": TRUTH[:-1]}, r"the image of d has 48 x 64, and .*d.png has 47 x 64"),
        ({"d.png": TRUTH, "d.npy": TRUTH}, "d.npy, d.png"),
        ({"d.png": TRUTH * np.uint8(3)}, "d.png holds the labels 3"),
        ({"d.npy": 9 * CHANCES - 4}, "d.npy holds fractions"),
    ],
)
def test_a_wrong_prediction_is_named(tmp_path, files, said):
    with pytest.raises(UserError, match=said):
        predictions(tmp_path, {"c.png": TRUTH} | files)


@pytest.mark.parametrize("spacing", [None, [0.5, 0.5, 2]])
def test_a_volume_is_placed_by_its_header(tmp_path, spacing):
    labels, rng = np.zeros((6, 7, 8), np.uint8), np.random.default_rng(0)
    labels[:2, :3], labels[4:, :, :2] = 2, 5
    for split, name in ("train", "a"), ("val", "b"), ("test", "c"):
        save_volume(tmp_path / split / "images" / f"{name}.nii", rng.random(labels.shape))
        save_volume(tmp_path / split / "masks" / f"{name}.nii", labels)
    flipped = np.array([[-1, 0, 0, 5], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1.0]])
    saved = (labels, None) if spacing else (labels[::-1], flipped)
    for name in "b.nii.gz", "c.nii":
        save_volume(tmp_path / "out" / name, *saved)
    dataset = load(tmp_path, spacing=spacing)
    made, _ = read_outputs(tmp_path / "out", to_predict(task_of(dataset, tmp_path)), dataset)
    assert (made.labels == labels).all()


def test_a_value_stays_one_argument_and_the_log_is_kept(own, dataset, tmp_path):
    text = "a b; touch x > {seed} $HOME"
    run = record(arm_of(own, f"trainer=cut trainer.how='{text}'"), dataset, tmp_path, seed=7)
    assert f"arguments: {['7', '10.0', text]}" in (run.folder / "log.txt").read_text()
    store = Store(tmp_path / "store")
    assert store.history()[["step", "loss"]].to_numpy().tolist() == [[1, 0.7], [2, 0.4]]
    assert cli("export", store.path, tmp_path / "copy").status == 0
    assert not list((tmp_path / "copy").rglob("log*"))


def test_a_crash_is_told_by_its_last_words(own, dataset, tmp_path):
    with pytest.raises(UserError, match=r"status 1: ValueError: no such layer. Log: .*log.txt"):
        record(arm_of(own, "trainer=cut trainer.how=crash"), dataset, tmp_path)


def test_an_ignored_seed_counts_once(own, dataset, tmp_path):
    arm = arm_of(own, "trainer=cut trainer.how=unseeded")
    assert scores(record(arm, dataset, tmp_path))["tp"].any()
    with pytest.raises(UserError, match=r"as at seed 1.* ignores its seed"):
        record(arm, dataset, tmp_path, seed=2)
    assert Store(tmp_path / "store").arms[0].seeds == [1]


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("python cut.py {cases} {out} {share} {how} {rate}", "no key `rate`"),
        ("python cut.py {cases} {share} {how}", "needs {out}"),
        ("python cut.py {cases} {out} {how}", "trainer.share would change nothing"),
        ("python cut.py {cases} {out} {share} {how} > log", "no shell"),
        ("python 'cut.py", "cannot be split"),
        ("pyhton cut.py {cases} {out} {share} {how}", "pyhton, which was not found"),
        ("python cat.py {cases} {out} {share} {how}", "names cat.py"),
    ],
)
def test_a_wrong_command_is_refused(own, dataset, command, said):
    arm = arm_of(own, "trainer=cut")
    with pytest.raises(UserError, match=said):
        wrong = replace(arm, settings=arm.settings | {"trainer.command": command})
        trainer_of(wrong).check(dataset, "cpu")


@pytest.mark.parametrize("start", ["python src/fit.py", "python -m src.fit", "bash go.sh"])
def test_the_id_covers_the_script_and_its_local_imports(own, tmp_path, monkeypatch, start):
    monkeypatch.chdir(tmp_path)
    Path("src").mkdir()
    files = {
        "go.sh": 'python src/fit.py "$@"',
        "src/fit.py": "from src import parts" if "-m" in start else "import numpy, parts",
        "src/parts.py": "RATE = 1",
        "plan.yaml": "rate: 1",
        "unused.py": "",
    }
    settings = {"trainer": "x", "trainer.command": start + " --plan=plan.yaml {cases} {out}"}
    arm = replace(arm_of(own, "trainer=cut"), settings=settings)

    def digest(changed=None):
        for name, text in files.items():
            Path(name).write_text(text + "\nmore = 2" * (name == changed))
        importlib.invalidate_caches()
        return Code.of(arm).digest

    moving = {name for name in files if digest(name) != digest()}
    assert moving == {"src/fit.py", "src/parts.py", "plan.yaml", *({"go.sh"} & {*start.split()})}


@pytest.mark.parametrize(
    ("start", "text", "lib"),
    [
        ("bash run/go.sh", 'python "$(dirname "$0")/fit.py"', "run"),
        ("bash run/go.sh", "python $HERE/fit.py", "run"),
        ("bash run/go.sh", "cd run && python fit.py", "run"),
        ("bash run/go.sh", "python -m run.fit", "src"),
        ("run/go", "#!/bin/sh\npython run/fit.py", "run"),
        ("run/go", "#!/usr/bin/env python3\nimport fit", "run"),
        ("python run/fit.py", "", "."),
        ("python run/fit.py", "", "src"),
        ("env PYTHONPATH=lib python run/fit.py", "", "lib"),
    ],
)
def test_the_id_follows_the_usual_ways_to_find_code(tmp_path, monkeypatch, start, text, lib):
    monkeypatch.chdir(tmp_path)
    for folder in "run", lib:
        Path(folder).mkdir(exist_ok=True)
    for name in "run/go", "run/go.sh":
        Path(name).write_text(text)
    Path("run/fit.py").write_text("import layers")
    settings = {"trainer": "x", "trainer.command": start + " {cases} {out}"}
    arm, digests = ArmInfo("", "", "trained", settings=settings, trainer="command"), set()
    for width in 1, 2:
        Path(lib, "layers.py").write_text(f"WIDTH = {width}")
        importlib.invalidate_caches()
        digests.add(Code.of(arm).digest)
    assert len(digests) == 2


@pytest.mark.parametrize(
    ("turn", "said"),
    [(np.transpose, "swapped"), (np.flipud, "flipped"), (np.array, None), (np.logical_not, None)],
)
def test_turned_predictions_fail_the_run(dataset, turn, said):
    made = [Prediction("val", c.name, turn(c.read_classes())) for c in dataset.split("val")]
    with pytest.raises(UserError, match=f"{said} axes.* 1.00 once") if said else nullcontext():
        assert len(list(refuse_turned(made, dataset))) == len(made)


def test_a_killed_guard_is_no_fault_of_the_program(dataset, tmp_path):
    with pytest.raises(ChildProcessError, match="SIGKILL"):
        run_program(["sh", "-c", "kill -9 $PPID"], task_of(dataset, tmp_path), tmp_path)


def swept(own, line, baseline=None):
    with composing(own) as composer:
        composed = list(map(composer.arm, composer.expand([*DATA, *line.split()])))
        builder = ArmBuilder(composer, composed)
        arms = list(map(builder.build, composed))
        arms.insert(0, choose_baseline(baseline, arms, None, builder, None))
    return name_arms([Arm(info) for info in {a.info.id: a.info for a in arms}.values()])


@pytest.mark.parametrize(
    ("line", "baseline", "names"),
    [
        ("trainer=cut", None, "cut"),
        ("trainer=builtin,cut train.lr=0.1", None, "builtin|cut"),
        ("trainer=cut,small trainer.lr=1,2", None, "cut|small trainer.lr=1.0|small trainer.lr=2.0"),
        ("trainer=builtin,cut trainer.share=5", None, "builtin|cut"),
        ("trainer=builtin,cut loss=cce,dice", None, "builtin loss=cce|builtin loss=dice|cut"),
        ("trainer=cut trainer.share=5", "builtin", "builtin|cut"),
        ("trainer=cut trainer.share=5", "loss=dice", "builtin|cut"),
        ("loss=dice", "trainer=cut", "cut|builtin"),
    ],
)
def test_each_key_goes_to_its_trainer(own, line, baseline, names):
    assert list(swept(own, line, baseline).values()) == [f"trainer={n}" for n in names.split("|")]


def test_arms_of_one_trainer_are_named_by_their_keys_alone(own):
    names = swept(own, "trainer=cut trainer.share=5", "trainer.share=10").values()
    assert list(names) == ["trainer.share=10.0", "trainer.share=5.0"]


def test_ids_hold_only_what_their_trainer_reads(own):
    alone = [*swept(own, "loss=dice"), *swept(own, "trainer=cut trainer.share=5")]
    assert list(swept(own, "trainer=builtin,cut loss=dice trainer.share=5")) == alone
    assert [*swept(own, "trainer=nnunet")] == [*swept(own, "trainer=nnunet trainer.python=/a/b")]


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("trainer=cut train.lr=0.1", "train.lr=0.1 is a setting of the built-in trainer"),
        ("trainer=cut budget=full", "budget=full is a setting of the built-in trainer"),
        ("trainer=cut trainer.shar=1", "Did you mean trainer.share"),
        ("trainer=builtin,cut trainer.lr=1", "no setting trainer.lr"),
        ("trainer=cut share=1", "Did you mean trainer.share"),
        ("trainer.share=1", "Choose yours too: trainer=NAME"),
        ("+trainer.lr=1", "built-in trainer has no setting trainer.lr"),
    ],
)
def test_a_key_that_no_arm_reads_is_refused(own, line, said):
    with pytest.raises(UserError, match=said):
        swept(own, line)


def wait_until(holds):
    deadline = time.monotonic() + 120
    while not holds():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def is_alive(pid):
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return False
    return True


@pytest.mark.slow
def test_a_killed_sweep_leaves_no_process_and_goes_on_without_torch(own, tmp_path):
    (tmp_path / "torch.py").write_text("open('torch imported', 'w')")
    path = {"PYTHONPATH": f"{tmp_path}:{os.environ.get('PYTHONPATH', '')}"}
    command = [sys.executable, "-m", "workbench.sweep", *DATA, f"--config-dir={own}"]
    command += ["trainer=cut", "trainer.how=hang", "seed=1", "records=store"]
    place = {"cwd": tmp_path, "env": os.environ | path}
    with subprocess.Popen(command, start_new_session=True, **place) as sweep:
        try:
            wait_until(lambda: any(tmp_path.rglob("begun")) or sweep.poll() is not None)
        finally:
            os.killpg(sweep.pid, signal.SIGKILL)
    pids = next(tmp_path.rglob("begun")).read_text().split()
    wait_until(lambda: not any(map(is_alive, pids)))
    subprocess.run(command, check=True, timeout=120, **place)  # it hangs unless {work} was kept
    assert Store(tmp_path / "store").arms[0].seeds == [1]
    assert not (tmp_path / "torch imported").exists()


def test_a_dry_run_takes_trainers_with_and_without_steps(own, tmp_path):
    command = "sweep", *DATA, f"records={tmp_path}", "dry_run=true", f"--config-dir={own}"
    assert "most steps" in cli(*command, "trainer=builtin,cut").out
    alone = cli(*command, "trainer=cut").out
    assert "to train" in alone and "most steps" not in alone


def test_one_failure_of_many_runs_is_told_once(own, tmp_path):
    line = "trainer=cut", "trainer.how=silent", "seed=1,2", f"records={tmp_path}"
    err = cli("sweep", *DATA, *line, f"--config-dir={own}").err
    assert err.count("wrote no prediction") == 2  # as it happens, and at the end
    assert "FAILED, like" in err and "and 1 more run:" in err
    assert " ".join(cli("list", tmp_path).out.split()).count("wrote no prediction") == 1
