"""An arm with no record yet still shapes the others' names, and must block no table."""

from dataclasses import replace

import numpy as np
import pytest
from support import cli, write_arm, write_study

from workbench.store.attempts import Attempt


@pytest.mark.parametrize(
    "command",
    [
        *("compare STORE", "cases STORE", "cases STORE --summary", "leaderboard STORE"),
        *("read losses STORE", "read boundary STORE", "plan STORE --detect 0.01"),
        *("figure forest STORE --out f.svg", "figure curves STORE --out f.svg"),
        *("figure subsets STORE --out f.svg", "report STORE --out page.html"),
    ],
)
def test_the_rest_is_shown(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    store, rng = tmp_path / "STORE", np.random.default_rng(0)
    baseline = write_arm(store, {"loss": "cce_dice"}, rng.uniform(0.7, 0.9, (3, 5)))
    settings = {"loss": "boundary", "loss.surface_share": 0.1}
    runs = write_arm(store, settings, rng.uniform(0.7, 0.9, (3, 5)))
    for name in "losses", "boundary":
        write_study(store, name, {"cce_dice": baseline, "boundary 0.1": runs})
    for run in runs:
        manifest = run.folder / "run.json"  # 0.1 is the default, and so no override
        manifest.write_text(manifest.read_text().replace(',\n   "loss.surface_share"\n', "\n"))
    arm = run.info.arm
    failed = replace(arm, id="f" * 12, settings=arm.settings | {"loss.surface_share": 0.3})
    Attempt(failed, 1, failure="Diverged").save(store)
    result = cli(*command.split())
    assert result.status == 0, result.err
    assert "--out" in command or "boundary" in result.out.lower()
