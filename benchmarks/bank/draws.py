"""False verdicts and power on real runs: `python benchmarks/bank/draws.py [STORE]`.

With a store, it first rewrites hippocampus.csv from it. See README.md in this folder.
"""

import sys
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from workbench import Store
from workbench.stats.noise import Scores, noise_of
from workbench.stats.significance import LEVEL, p_values

BANK = Path(__file__).with_name("hippocampus.csv")
GAIN = 0.002


def change(arm):
    keys = [key for key in arm.info.overrides if key != "data"]
    return " ".join(f"{key}={arm.setting(key)}" for key in keys) or "default"


def collect(store):
    store = Store(store)
    names = {store.names(store.arms)[arm.id]: change(arm) for arm in store.arms}
    scores = store.scores(None, "dice", "test").replace({"arm": names})
    by_case = scores.groupby(["arm", "seed", "subject", "case"], sort=False)["value"].mean()
    by_case.rename("dice").to_csv(BANK, float_format="%.6f")


def load():
    """Each arm's seeds by subjects."""
    arms = pd.read_csv(BANK).groupby("arm", sort=False)
    return {name: rows.pivot_table("dice", "seed", "subject").to_numpy() for name, rows in arms}


def rates(arm, baseline, gain):
    """The share of draws with a verdict if seeds are shared, and with p < 0.05 if unrelated.

    With a gain, only those in its direction count.
    """
    difference = (arm - baseline).mean(axis=(1, 2)) + gain
    counts = difference > 0 if gain else True
    shared, unrelated = (
        p_values(
            noise_of([(1, Scores.of(arm, streams)), (-1, Scores.of(baseline, streams))]), difference
        )
        for streams in ("shared", None)
    )
    return [np.mean(counts & (p < LEVEL)) for p in (shared.strict, unrelated.total)]


def orders(table, draws):
    return np.random.default_rng(0).random((draws, len(table))).argsort(axis=1)


def two_arms(arm, baseline, gain, seeds=3, draws=10_000):
    """The arms' means are made equal. A draw is some seeds, and subjects with replacement."""
    subjects = arm.shape[1]
    rows = orders(arm, draws)[:, :seeds, None]
    columns = np.random.default_rng(1).integers(subjects, size=(draws, 1, subjects))
    return rates(
        (arm - arm.mean())[rows, columns], (baseline - baseline.mean())[rows, columns], gain
    )


def one_arm(arm, seeds=3, draws=10_000):
    """Some of an arm's seeds against others of them, with which they share no luck."""
    order = orders(arm, draws)
    return rates(arm[order[:, :seeds]], arm[order[:, -seeds:]], 0)


if __name__ == "__main__":
    if sys.argv[1:]:
        collect(sys.argv[1])
    bank = load()
    print("Each pair of rates: shared seeds, then the interval for unrelated seeds.\n")
    for name, arm in bank.items():
        means, false = arm.mean(axis=1), "{:.1%}, {:.1%}".format(*one_arm(arm))
        print(f"{name}: Dice {means.mean():.4f}, SD {means.std(ddof=1):.4f}, false {false}")
    for (first, baseline), (second, arm) in combinations(bank.items(), 2):
        correlation = np.corrcoef(arm.mean(axis=1), baseline.mean(axis=1))[0, 1]
        print(f"\n{second} against {first}: correlation {correlation:.2f}")
        for seeds in 3, 5:
            found = [rate for gain in (0, GAIN) for rate in two_arms(arm, baseline, gain, seeds)]
            print("  {} seeds: false {:.1%}, {:.1%}; found {:.0%}, {:.0%}".format(seeds, *found))
