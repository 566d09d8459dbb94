"""`score --into` and `rescore`."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
from mask_files import GUESS, TRUTH, dice, disc, refusal, save, save_volume, score, values
from support import cli, write_arm

from workbench.formats.rasters import read_raster
from workbench.metrics.structures import score_structures
from workbench.scoring import replay, sources
from workbench.scoring.case_files import FilePair
from workbench.scoring.from_files import Destination, record_files
from workbench.scoring.pairs import ScoreOptions
from workbench.store.store import Store

CASES = {"a": disc(28), "b": disc(30), "c": disc(32), "d": disc(36)}


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def record(tmp_path, store):
    for case, mask in CASES.items():
        save(tmp_path / "r" / f"{case}.png", mask)
        save(tmp_path / "p" / f"{case}.png", GUESS)
    return lambda arm, *more: score(
        tmp_path / "r", tmp_path / "p", "--into", store, "--arm", arm, *more
    )


def stored(store, *more):
    return cli("cases", store, *more, "--format", "csv")


def test_a_record_holds_what_was_printed(record, store):
    assert values(record("net", "--seed", 0), "case") == values(stored(store), "case")
    (run,) = Store(store).arm("net").runs
    assert (run.seed, run.info.arm.kind, run.info.collapsed) == (0, "scored", False)
    assert np.array_equal(
        read_raster(run.folder / "artifacts/masks/test/a.png").values, GUESS * 255
    )
    assert cli("verify", store).status == 0


def test_seeds_and_determinism_do_not_mix(record):
    assert record("net", "--seed", 2).status == 0
    assert "never overwritten" in refusal(record("net", "--seed", 2))
    assert "with seeds" in refusal(record("net", "--seed", 3, "--deterministic"))
    assert record("filter", "--deterministic").status == 0
    assert "has one run" in refusal(record("filter", "--seed", 2))


def test_a_failed_case_leaves_no_record(record, tmp_path, store):
    (tmp_path / "p/d.png").write_bytes(b"")
    assert "d.png" in refusal(record("net"))
    assert not Store(store).versions and not list(store.rglob("*.png"))


def test_an_arm_that_predicts_nothing_is_marked(record, tmp_path, store):
    for case in CASES:
        save(tmp_path / "p" / f"{case}.png", GUESS & False)
    assert "finds next to nothing" in record("net").err
    assert Store(store).arm("net").runs[0].info.collapsed


def test_a_second_observer_stands_beside_trained_arms(record, store):
    known = [score_structures(CASES[case], GUESS, [])[0] for case in "abc"]
    columns = {"case": list("abc"), "split": ["val", "test", "test"], "subject": list("xyz")}
    columns |= {key: [getattr(each, key) for each in known] for key in ("reference", "tp", "fn")}
    columns["definition"] = "dice, v1"
    write_arm(store, {"loss": "dice"}, [[0.5, 0.6, 0.7], [0.6, 0.6, 0.8]], **columns)
    assert "Left out of the record: 1 case" in record("observer", "--deterministic").err
    rows = Store(store).scores().query("arm == 'observer'")
    assert rows[["case", "split", "structure", "subject"]].to_numpy().tolist() == [
        ["a", "val", "vessel", "x"],
        ["b", "test", "vessel", "y"],
        ["c", "test", "vessel", "z"],
    ]
    table = cli("compare", store, "--baseline", "loss=dice", "--format", "csv").frame
    assert table.set_index("arm").loc["observer", "cases"] == 2
    assert cli("rescore", store, "--metrics", "hd", "--arms", "observer").status == 0
    assert set(stored(store, "--arms", "observer").frame["structure"]) == {"vessel"}


def test_other_references_are_noted_and_never_compared(record, tmp_path, store):
    record("one", "--deterministic")
    save(tmp_path / "r/b.png", GUESS)
    assert "other reference masks for b" in record("other", "--deterministic").err
    assert "different reference" in refusal(cli("compare", store, "--baseline", "one"))


def organs(shift, stray=0):
    volume = np.zeros((12, 10, 8), np.uint8)
    volume[2:6, 2:6, 2:5], volume[7:9, 2:4, 5:7], volume[0, 0, 0] = 1, 2, stray
    return np.roll(volume, shift, 1)


def write_organs(folder):
    affine = np.diag([0.7, 1.1, 3, 1])
    flipped = affine @ [[-1, 0, 0, 11], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    for case, truth in {"a": organs(0), "b": organs(0) % 2}.items():
        save_volume(folder / "r" / f"{case}.nii.gz", truth, affine)
        save_volume(folder / "p" / f"{case}.nii.gz", organs(1, stray=9)[::-1], flipped)
    return ["--labels", "1=liver,2=spleen"]


def write_small_probabilities(folder):
    save(folder / "r/a.jpg", TRUTH)
    save(folder / "p/a.tif", np.where(GUESS, 0.4, 0.1).astype(np.float32)[::2, ::2])
    return ["--resize", "--threshold", 0.3, "--spacing", "2,3"]


def write_sparse_labels(folder):
    for case, labels in {"a": (1, 1), "b": (255, 1), "c": (0, 255), "d": (128, 128)}.items():
        for side, mask, label in zip("rp", (TRUTH, GUESS), labels, strict=True):
            save(folder / side / f"{case}.png", mask * np.uint8(label))
    return []


@pytest.mark.parametrize("write", [write_organs, write_small_probabilities, write_sparse_labels])
def test_rescoring_gives_what_scoring_would_have(tmp_path, store, write):
    arguments = [tmp_path / "r", tmp_path / "p", *write(tmp_path)]
    assert score(*arguments, "--into", store, "--arm", "net").status == 0
    assert "Added hd95 to 1 run" in cli("rescore", store, "--metrics", "dice,hd95").out
    direct = score(*arguments, metrics="hd95").frame
    assert stored(store, "--metric", "hd95").frame[direct.columns].equals(direct)
    assert "Nothing to add" in cli("rescore", store, "--metrics", "hd95").out
    assert len(list(store.glob("*/seed-1/added-*"))) == 1


def test_rescoring_reads_each_reference_once(record, store, monkeypatch):
    for arm in "abc":
        record(arm)
    read, original = [], sources.reference_like
    monkeypatch.setattr(
        sources, "reference_like", lambda *a: read.append(a[0].stem) or original(*a)
    )
    assert "3 runs" in cli("rescore", store, "--metrics", "hd").out
    assert sorted(read) == list(CASES)


def test_rescoring_checks_moved_references(record, tmp_path, store):
    record("net")
    moved = (tmp_path / "r").rename(tmp_path / "moved")
    assert "--data" in refusal(cli("rescore", store, "--metrics", "hd"))
    assert cli("rescore", store, "--metrics", "hd", "--data", moved).status == 0
    save(moved / "c.png", TRUTH)
    message = refusal(cli("rescore", store, "--metrics", "assd", "--data", moved))
    assert "case c has another reference" in message
    assert len(list(store.glob("*/seed-1/added-*"))) == 1


def test_rescoring_says_why_masks_are_lacking(record, tmp_path, store):
    record("net")
    (tmp_path / "s.csv").write_text("arm,seed,case,structure,metric,value\nold,1,a,1,dice,0.5\n")
    assert cli("import", tmp_path / "s.csv", "--into", store).status == 0
    result = cli("rescore", store, "--metrics", "hd")
    assert "1 run" in result.out and "old (seed 1): it was imported" in result.err
    save(next(store.glob("net*/seed-1/artifacts/masks/test/a.png")), TRUTH)
    assert "not the one that was scored" in refusal(cli("rescore", store, "--metrics", "assd"))
    shutil.rmtree(next(store.glob("net*/seed-1/artifacts")))
    assert "pruned" in refusal(cli("rescore", store, "--metrics", "assd", "--arms", "net"))


def test_a_file_for_each_structure_is_recorded_and_replayed(tmp_path, store):
    truth, guess = save(tmp_path / "r.png", TRUTH), save(tmp_path / "p.png", GUESS)
    cases = [FilePair("a", "liver", truth, guess), FilePair("a", "spleen", truth, None)]
    (run,), _ = record_files(cases, ScoreOptions(), Destination(store, "entry", deterministic=True))
    liver, spleen = replay.Replay(Store(store)).arrays(run, "a")
    assert np.array_equal(liver.reference, TRUTH) and np.array_equal(liver.prediction, GUESS)
    assert liver.image is None and not spleen.prediction.any()
    assert cli("rescore", store, "--metrics", "hd").status == 0
    assert values(stored(store, "--metric", "hd"))["spleen"] == 80


def test_rescoring_imports_no_torch(record, store):
    record("net")
    script = "import sys; sys.modules['torch'] = None; from workbench.cli import main; main()"
    command = [sys.executable, "-c", script, "rescore", store, "--metrics", "hd"]
    assert b"Added hd" in subprocess.run(command, capture_output=True, check=True).stdout


def test_a_trained_run_is_rescored_and_replayed(store):
    data = ["data.size=64", "data.train_cases=2", "data.val_cases=2", "data.test_cases=2"]
    network = ["model.filters=2", "model.blocks=2", "grid.size=32", "train.max_steps=1"]
    sweep = [sys.executable, "-m", "workbench.sweep", "seed=1", f"records={store}"]
    subprocess.run([*sweep, *data, *network], capture_output=True, check=True)
    assert cli("rescore", store, "--metrics", "FMEASR").status == 0
    frame = stored(store).frame.set_index("case")
    old, new = frame.query("metric == 'dice'")["value"], frame.tail(2)["value"]
    assert frame["metric"].iloc[-1] != "dice" and new.to_dict() == pytest.approx(old.to_dict())
    opened = Store(store)
    (arrays,) = replay.Replay(opened).arrays(opened.arms[0].runs[0], old.index[0])
    assert arrays.image.shape[:2] == arrays.reference.shape == (64, 64)
    assert dice(arrays.reference, arrays.prediction) == pytest.approx(old.iloc[0])


def test_a_store_has_one_spacing_for_a_case(record, store):
    assert record("one", "--spacing", "0.5").status == 0
    assert "0.5" in refusal(record("other", "--spacing", "1"))
    assert record("other", "--spacing", "0.5").status == 0
    assert record("in pixels").status == 0  # its definitions keep it apart


def test_the_spacing_and_a_fold_attribute_survive_an_import(record, tmp_path, store):
    record("net", "--spacing", "0.5")
    table = stored(store).frame.assign(fold="3")
    table.to_csv(tmp_path / "s.csv", index=False)
    options = "--into", tmp_path / "other", "--as-attribute", "fold"
    assert cli("import", tmp_path / "s.csv", *options).status == 0
    scores = Store(tmp_path / "other").scores()[["reference_spacing", "fold", "case_fold"]]
    assert scores.drop_duplicates().to_numpy().tolist() == [["0.5 x 0.5", "", "3"]]


def test_merged_stores_compare_dice_but_no_distances_at_other_spacings(record, tmp_path, store):
    for arm, spacing in {"one": "1,2", "rounded": "1.00001,2", "swapped": "2,1"}.items():
        record(arm, "--deterministic", "--spacing", spacing)
        cli("rescore", store, "--metrics", "hd95")
        shutil.copytree(store, tmp_path / "merged", dirs_exist_ok=True)
        shutil.rmtree(store)
    compare = ["compare", tmp_path / "merged", "--baseline", "one", "--metric"]
    assert cli(*compare, "dice").status == 0
    assert cli(*compare, "hd95", "--arms", "rounded").status == 0
    assert "1 x 2 mm for swapped" in refusal(cli(*compare, "hd95"))
