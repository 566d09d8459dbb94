"""The committed study, which is also the sample of format 1 that must keep opening."""

import subprocess
import sys

import pandas as pd
import pytest
from support import cli

from workbench import Store, compare
from workbench.files import shipped

STORE = shipped("records") / "published" / "chase"


def test_it_opens_whole_and_comes_from_one_clean_commit():
    assert cli("verify", STORE).status == 0
    store = Store(STORE)
    trained = [run.info for arm in store.versions for run in arm.runs if run.info.training]
    (commit,) = {info.commit for info in trained}
    assert len(trained) == 42 and "dirty" not in commit
    assert len(store.scores()) == 43 * 16 * 9 and len(store.history()) == 42 * 8
    assert sum(path.stat().st_size for path in STORE.rglob("*")) < 5e6


def test_a_difference_is_that_of_the_files_read_with_pandas_alone():
    def mean_dice(arm):
        scores = pd.concat(map(pd.read_parquet, STORE.glob(f"{arm}-*/seed-*/scores.parquet")))
        return scores.query("split == 'test' and metric == 'dice'")["value"].mean()

    row = compare(STORE, arms=["loss=dice"]).frame.iloc[1]
    expected = mean_dice("loss-dice") - mean_dice("loss-cce_dice-grid-tiled")
    assert row["difference"] == pytest.approx(expected, abs=1e-12)
    assert (row["cases"], row["subjects"], row["verdict"]) == (12, 6, "worse")


def test_every_reader_prints_it_with_no_argument_and_no_torch(tmp_path):
    script = (
        "import runpy, sys\n"
        "sys.modules['torch'] = None\n"
        "for path in [sys.argv.pop() for _ in range(5)]:\n"
        "    try: runpy.run_path(path, run_name='__main__')\n"
        "    except SystemExit as end: assert not end.code\n"
    )
    names = "losses", "boundary", "tiling", "quality", "cldice"
    readers = [shipped("measurements") / f"{name}_read.py" for name in names]
    printed = subprocess.check_output([sys.executable, "-c", script, *readers], cwd=tmp_path)
    for title in "Losses:", "Boundary dose:", "Tiled against", "pooled", "clDice beside Dice":
        assert title in printed.decode()
