"""The verdicts on real runs."""

import re
import runpy
from itertools import combinations
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DRAWS = runpy.run_path(str(ROOT / "benchmarks/bank/draws.py"))
BANK = DRAWS["load"]()


def test_the_bank_has_four_arms_at_ten_seeds():
    assert [arm.shape for arm in BANK.values()] == [(10, 34)] * 4


@pytest.mark.parametrize("names", list(combinations(BANK, 2)), ids=" and ".join)
def test_real_arms_that_are_made_equal_seldom_get_a_verdict(names):
    shared, _ = DRAWS["two_arms"](*map(BANK.get, names), 0, draws=3000)
    assert shared <= 0.06


def test_sharing_seeds_finds_a_small_gain_of_a_close_arm_far_more_often():
    shared, unrelated = DRAWS["two_arms"](BANK["train.lr=0.03"], BANK["default"], 0.002, draws=3000)
    assert shared >= 1.8 * unrelated > 0


def test_the_worked_example_prints_what_the_manual_shows(monkeypatch, capsys):
    page = (ROOT / "docs/statistics.md").read_text()
    code, shown = re.search(r"```python\n(.*?)```\s+```text\n(.*?)```", page, re.DOTALL).groups()
    monkeypatch.chdir(ROOT)
    exec(code, {})
    assert capsys.readouterr().out == shown
