"""How often equal arms get a verdict: `python benchmarks/false_verdicts.py [TRIALS]`.

For each design it prints the worst rate over many mixes of noise. It takes a few minutes.
The rule is that of the product, called on all trials at once.
"""

import sys
from dataclasses import dataclass
from itertools import product
from math import prod

import numpy as np

from workbench.stats.effects import effect_weights
from workbench.stats.noise import Scores, noise_of
from workbench.stats.significance import LEVEL, half_width, p_values, threshold
from workbench.stats.tuning import best_values, lucky_lead

FIVE = (6,) * 5


@dataclass(frozen=True)
class Design:
    seeds: int
    folds: tuple[int, ...] = ()  # the sizes of the held-out folds
    on_test: bool = False  # each fold's run scores every case
    shared: bool = True  # the arms draw the same random numbers
    other: str = "alike"  # or deterministic, "10 seeds", "no folds", "other folds"
    cases: int = 30


@dataclass(frozen=True)
class Noise:
    """Standard deviations, relative to the standard error that the cases cause."""

    run: float  # a run's shift of all its cases
    residual: float  # a run's shift of one case
    unequal: float = 1  # how much noisier the first arm's runs are
    correlation: float = 0  # between the arms' runs
    heavy: bool = False  # Student's t on 3 degrees of freedom, in place of the normal
    of_fold: float = 0  # what a fold does to an arm at every seed, as a site would
    of_seed: float = 0  # what a seed does to all its folds


DESIGNS = {
    "2 shared seeds": Design(2),
    "3 shared seeds": Design(3),
    "3 shared seeds, 100 cases": Design(3, cases=100),
    "3 shared seeds, 6 cases": Design(3, cases=6),
    "5 shared seeds": Design(5),
    "5 shared seeds, 6 cases": Design(5, cases=6),
    "2 unrelated seeds": Design(2, shared=False),
    "3 unrelated seeds": Design(3, shared=False),
    "3 unrelated seeds, 100 cases": Design(3, shared=False, cases=100),
    "5 unrelated seeds": Design(5, shared=False),
    "5 unrelated seeds, 2 cases": Design(5, shared=False, cases=2),
    "5 unrelated seeds, 3 cases": Design(5, shared=False, cases=3),
    "5 unrelated seeds, 6 cases": Design(5, shared=False, cases=6),
    "3 against 10 unrelated seeds": Design(3, shared=False, other="10 seeds"),
    "3 seeds against a deterministic arm": Design(3, shared=False, other="deterministic"),
    "5 folds": Design(1, FIVE),
    "3 seeds of 5 folds": Design(3, FIVE),
    "2 unrelated seeds of 5 folds": Design(2, FIVE, shared=False),
    "3 unrelated seeds of 5 folds": Design(3, FIVE, shared=False),
    "3 unrelated seeds of 10 folds": Design(3, (3,) * 10, shared=False),
    "3 sites of 24, 4 and 2 cases": Design(1, (24, 4, 2)),
    "4 sites of 15, 8, 4 and 3 cases": Design(1, (15, 8, 4, 3)),
    "6 sites of 20, 2, 2, 2, 2 and 2 cases": Design(1, (20, 2, 2, 2, 2, 2)),
    "5 sites of 10, 8, 6, 4 and 2 cases": Design(1, (10, 8, 6, 4, 2)),
    "3 sites of 15, 10 and 5 cases": Design(1, (15, 10, 5)),
    "5 folds against other folds": Design(1, FIVE, shared=False, other="other folds"),
    "5 folds against a deterministic arm": Design(1, FIVE, other="deterministic"),
    "5 folds against 3 seeds without folds": Design(1, FIVE, other="no folds"),
    "2 folds against 3 seeds without folds": Design(1, (15, 15), other="no folds"),
    "5 folds on a test split": Design(1, FIVE, on_test=True),
    "2 folds on a test split": Design(1, (15, 15), on_test=True),
    "3 folds on a test split": Design(1, (10,) * 3, on_test=True),
    "3 seeds of 5 folds on a test split": Design(3, FIVE, on_test=True),
}


def mixes(design):
    correlations = (-0.9, 0, 0.9) if design.shared and design.other == "alike" else (0,)
    of_folds = (0, 2) if design.folds and design.seeds > 1 else (0,)
    of_seeds = (0, 5, 20) if design.folds and design.seeds > 1 and not design.shared else (0,)
    sizes = [(run, residual) for run in (0.1, 0.3, 1, 2, 3, 5, 20) for residual in (0.1, 1)]
    rest = product((1, 10), correlations, (False, True), of_folds, of_seeds)
    return [Noise(*size, *others) for size, others in product(sizes, rest)]


def false_verdict_rate(design, noise, trials):
    rng, cases = np.random.default_rng(0), design.cases

    def draw(*shape):
        shape = (trials, *shape)
        return rng.standard_t(3, shape) / 3**0.5 if noise.heavy else rng.standard_normal(shape)

    held_out = np.repeat(np.arange(len(design.folds) or 1), design.folds or cases)
    folds = len(design.folds) if design.on_test else 1

    def runs(seeds, held_out):
        if design.on_test:
            shifts = draw(seeds, folds, 1)
        else:
            shifts = draw(seeds, 1, held_out.max() + 1)[..., held_out]
        replicates = max(len(design.folds), 1) ** 0.5
        residuals = draw(seeds, folds, cases) * cases**0.5
        return noise.run * replicates * shifts + noise.residual * residuals

    def arm(of_runs, held_out, streams, deterministic=False, of_seed=noise.of_seed / noise.unequal):
        seeds = of_runs.shape[1]
        values = of_runs + draw(1, 1, cases) * (cases / 2) ** 0.5
        values += of_seed * draw(seeds, 1, 1)
        of_fold = noise.of_fold * draw(1, 1, held_out.max() + 1) * held_out.any()
        if design.on_test:
            values += of_fold.swapaxes(-1, -2)
            return Scores(values, deterministic, streams, tuple(map(str, range(folds))))
        layout = np.tile(held_out, (seeds, 1)) if held_out.any() else None
        return Scores(values + of_fold[..., held_out], deterministic, streams, held_out=layout)

    streams, common = "shared" if design.shared else None, runs(design.seeds, held_out)
    scale = 1 / np.hypot(1, noise.unequal)
    first = arm(common * noise.unequal * scale, held_out, streams, of_seed=noise.of_seed)
    if design.other == "deterministic":
        second = arm(0 * common[:, :1], 0 * held_out, None, deterministic=True)
    elif seeds := {"no folds": 3, "10 seeds": 10}.get(design.other):
        second = arm(runs(seeds, 0 * held_out) * scale, 0 * held_out, None)
    else:
        own = rng.permutation(held_out) if design.other == "other folds" else held_out
        rest = (1 - noise.correlation**2) ** 0.5 * runs(design.seeds, own)
        second = arm((noise.correlation * common + rest) * scale, own, streams)
    return (p_values(*measured([1, -1], [first, second])).strict < LEVEL).mean()


def measured(weights, arms):
    """A contrast's noise and its value."""
    contrast = [(weight, arm) for weight, arm in zip(weights, arms, strict=True) if weight]
    return noise_of(contrast), sum(weight * arm.by_unit for weight, arm in contrast).mean(axis=-1)


@dataclass(frozen=True)
class Sweep:
    """An ablation or, with `values`, two methods that are tuned over that many each."""

    seeds: int
    values: tuple[int, ...] = ()
    folds: int = 0
    shared: bool = True
    cases: int = 30
    factors: tuple[int, ...] = (2, 2)  # with one factor, a table of arms against a baseline


SWEEPS = {
    "3 arms, 3 shared seeds": Sweep(3, factors=(4,)),
    "10 arms, 3 shared seeds": Sweep(3, factors=(11,)),
    "3 arms, 3 unrelated seeds": Sweep(3, shared=False, factors=(4,)),
    "10 arms, 3 unrelated seeds": Sweep(3, shared=False, factors=(11,)),
    "10 arms, 5 unrelated seeds": Sweep(5, shared=False, factors=(11,)),
    "effects of 3 x 2, 3 shared seeds": Sweep(3, factors=(3, 2)),
    "effects of 3 x 2, 3 unrelated seeds": Sweep(3, shared=False, factors=(3, 2)),
    "effects, 3 shared seeds": Sweep(3),
    "effects, 3 unrelated seeds": Sweep(3, shared=False),
    "effects, 5 shared seeds": Sweep(5),
    "effects, 5 unrelated seeds": Sweep(5, shared=False),
    "effects, 5 folds": Sweep(1, folds=5),
    "tuning 2 and 2 values, 3 shared seeds": Sweep(3, (2, 2)),
    "tuning 3 and 3 values, 3 shared seeds": Sweep(3, (3, 3)),
    "tuning 3 and 1 values, 3 shared seeds": Sweep(3, (3, 1)),
    "tuning 8 and 1 values, 3 shared seeds": Sweep(3, (8, 1)),
    "tuning 3 and 1 values, 3 unrelated seeds": Sweep(3, (3, 1), shared=False),
    "tuning 8 and 1 values, 3 unrelated seeds": Sweep(3, (8, 1), shared=False),
    "tuning 5 and 1 values, 10 shared seeds": Sweep(10, (5, 1)),
    "tuning 3 and 3 values, 5 folds": Sweep(1, (3, 3), 5),
    "tuning 8 and 1 values, 5 folds": Sweep(1, (8, 1), 5),
}


def sweep_mixes(sweep):
    correlations = (-0.9, 0, 0.9) if sweep.shared else (0,)
    rest = product((0.1, 1, 10), correlations, (False, True))
    return [Noise(run, 0.3, *others) for run, others in product((0.3, 2, 4, 20), rest)]


def sweep_rate(sweep, noise, trials):
    """The share of tables with any verdict. A run is as lucky on validation as on test cases."""
    rng, folds, cases = np.random.default_rng(0), sweep.folds or 1, sweep.cases
    held_out = np.arange(cases) % folds

    def draw(*shape):
        shape = (trials, *shape)
        return rng.standard_t(3, shape) / 3**0.5 if noise.heavy else rng.standard_normal(shape)

    def luck(place, values):
        """Values x seeds x folds. A negative correlation holds between odd and even arms."""
        share = abs(noise.correlation)
        sign = np.sign(noise.correlation) ** place
        mixed = sign * share**0.5 * common + (1 - share) ** 0.5 * draw(values, sweep.seeds, folds)
        size = (1 if place else noise.unequal) / max(noise.unequal, 1)
        return mixed * size * noise.run * folds**0.5

    def arm(shifts):
        own = draw(1, cases) / 2**0.5 + noise.residual * draw(sweep.seeds, cases)
        values = (shifts[..., held_out] + own * cases**0.5)[..., None, :]
        layout = np.tile(held_out, (sweep.seeds, 1)) if sweep.folds else None
        return Scores(values, streams="shared" if sweep.shared else None, held_out=layout)

    common = draw(1, sweep.seeds, folds)
    if not sweep.values:
        arms = [arm(luck(place, 1)[:, 0]) for place in range(prod(sweep.factors))]
        p = [
            p_values(*measured(each, arms)).strict
            for each in effect_weights(sweep.factors).values()
        ]
        levels = LEVEL * np.arange(1, len(p) + 1) / len(p)  # Benjamini and Hochberg's
        return (levels > np.sort(p, axis=0).T).any(axis=1).mean()
    arms, leads = [], []
    for place, values in enumerate(sweep.values):
        shifts = luck(place, values)
        merits = shifts + noise.residual * draw(values, sweep.seeds, folds)
        chosen = best_values(merits)
        arms.append(arm(np.take_along_axis(shifts, chosen[:, None, None], axis=1)[:, 0]))
        leads.append(lucky_lead(merits, chosen))
    spread, difference = measured([1, -1], arms)
    half = half_width(spread.total) if spread.has_unrelated_seeds else threshold(spread)
    beyond_luck = abs(difference) - half > np.where(difference > 0, *leads)
    return (beyond_luck & (p_values(spread, difference).strict < LEVEL)).mean()


def worst_rate(design, trials):
    """The likeliest mixes are found on a few trials, and then measured on many."""
    rate, mixed = (
        (sweep_rate, sweep_mixes) if type(design) is Sweep else (false_verdict_rate, mixes)
    )
    rough = sorted(mixed(design), key=lambda noise: rate(design, noise, trials // 25))
    return max((rate(design, noise, trials), str(noise)) for noise in rough[-3:])


if __name__ == "__main__":
    trials = int(sys.argv[1]) if sys.argv[1:] else 25_000
    for name, design in (DESIGNS | SWEEPS).items():
        rate, noise = worst_rate(design, trials)
        print(f"{name:42}{rate:6.1%}  {noise}", flush=True)
