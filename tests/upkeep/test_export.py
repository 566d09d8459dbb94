import numpy as np
import pandas as pd
import pytest
from support import cli, write_arm

from workbench.store.store import Store


@pytest.fixture
def copy(tmp_path):
    return tmp_path / "shared" / "copy"


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_nothing_private_leaves(store, copy):
    assert cli("export", store, copy, "--keep-attributes", "site").status == 0
    files = contents(copy)
    assert {path.name for path in files if not path.match("study-mine-*.json")} == {
        *("run.json", "added.json", "attempt.json", "store.json"),
        *("scores.parquet", "history.parquet"),
    }
    for path, content in files.items():
        parquet = path.suffix == ".parquet"
        text = pd.read_parquet(copy / path).to_csv() if parquet else content.decode()
        assert "SECRET" not in f"{path} {text}"
    assert cli("verify", copy).status == 0
    exported = Store(copy)
    arguments = ["data=folder", "data.root=PATH", "++model.init=PATH", "loss=dice"]
    assert exported.studies[0].command == exported.arms[0].arguments == arguments


@pytest.mark.parametrize("metric", ["dice", "iou"])
def test_the_copy_gives_the_same_table(store, copy, metric):
    cli("export", store, copy, "--keep-attributes", "site")
    options = ["--metric", metric, "--by", "site", "--format", "csv"]
    ours, theirs = (cli("compare", each, *options) for each in (store, copy))
    expected = ours.frame.replace("/SECRET/w", "path-1", regex=True)
    pd.testing.assert_frame_equal(theirs.frame, expected, rtol=1e-12)
    assert "seed 4, failed: OSError." in theirs.err


def test_neither_pseudonyms_nor_order_follow_the_names(tmp_path):
    write_arm(tmp_path / "store", "x", np.linspace(0, 1, 40))
    orders = set()
    for name in "ab":
        cli("export", tmp_path / "store", tmp_path / name)
        scores = Store(tmp_path / name).scores()
        assert scores["case"].is_monotonic_increasing
        orders.add(tuple(scores["value"]))
    assert len(orders) == 2


def test_keeping_names_gives_the_same_bytes(store, tmp_path):
    for name in "ab":
        cli("export", store, tmp_path / name, "--keep-names")
    assert contents(tmp_path / "a") == contents(tmp_path / "b")
    scores = Store(tmp_path / "a").scores()
    assert set(scores["case"]) == set(Store(store).scores()["case"])
    assert "born" not in scores
    assert not any(b"/SECRET" in content for content in contents(tmp_path / "a").values())


def test_joined_attributes_are_exported(store, copy, tmp_path):
    rows = "".join(f"SECRET-case-{n},p{n // 4}\n" for n in range(8))
    (tmp_path / "more.csv").write_text("case,subject\n" + rows)
    cli("export", store, copy, "--attributes", tmp_path / "more.csv")
    assert set(Store(copy).scores()["subject"]) == {"subject-001", "subject-002"}


def test_refusals_write_nothing(store, copy, tmp_path):
    assert "never overwritten" in cli("export", store, tmp_path).err
    assert "inside the store" in cli("export", store, store / "copy").err
    assert "no attribute sight" in cli("export", store, copy, "--keep-attributes", "sight").err
    max(store.glob("*/seed-*/history.parquet")).write_bytes(b"other")
    assert "changed" in cli("export", store, copy).err
    assert not copy.parent.exists()
