"""The false verdicts of `seed=auto`, and the runs that it saves: `python benchmarks/auto_seeds.py`.

It takes a few minutes. With the word `bank`, it draws from the real runs in bank/ instead.
"""

import runpy
import sys
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np
from scipy.stats import false_discovery_control

from workbench.stats.noise import Scores, noise_of
from workbench.stats.sequential import HOPELESS, Look
from workbench.stats.significance import LEVEL, p_values

TRIALS = 10_000


@dataclass(frozen=True)
class Design:
    max_seeds: int = 10
    shared: bool = True  # runs are paired by seed, as seed=auto pairs all that it trains
    deterministic: bool = False  # the baseline is, like a second observer
    folds: int = 0
    arms: int = 1  # beside the baseline
    cases: int = 30
    raised_from: int = 0  # the max_seeds of an earlier sweep, which left the arm unresolved

    @property
    def looks(self):
        return range(1 if self.folds else 3, self.max_seeds + 1)


@dataclass(frozen=True)
class Noise:
    """Standard deviations of a mean over the cases, for a difference of two runs."""

    cases: float  # what no seed averages away
    residual: float = 0.3  # a run's luck on single cases. Its luck on all of them at once is 1.
    correlation: float = 0  # between the arms' luck
    unequal: float = 1  # how much noisier the baseline's runs are
    heavy: bool = False  # Student's t on 3 degrees of freedom, in place of the normal


def draw_arms(design, noise, trials, effects=None, seed=0):
    """Trials x seeds x cases for each arm, the baseline first."""
    rng, folds, cases = np.random.default_rng(seed), design.folds or 1, design.cases

    def draw(*shape):
        shape = (trials, *shape)
        return rng.standard_t(3, shape) / 3**0.5 if noise.heavy else rng.standard_normal(shape)

    common, share = draw(design.max_seeds, folds), abs(noise.correlation)
    arms = []
    for place, effect in enumerate([0, *(effects or [0] * design.arms)]):
        sign = np.sign(noise.correlation) if place else 1
        luck = sign * share**0.5 * common + (1 - share) ** 0.5 * draw(design.max_seeds, folds)
        luck *= (1 if place else noise.unequal) * (folds / (1 + noise.unequal**2)) ** 0.5
        own = noise.cases * draw(1, cases) + noise.residual * draw(design.max_seeds, cases)
        arms.append(effect + luck[..., np.arange(cases) % folds] + own * (cases / 2) ** 0.5)
    return arms


def contrasts(design, arms, seeds):
    held_out = np.tile(np.arange(design.cases) % design.folds, (seeds, 1)) if design.folds else None
    base, *others = (
        Scores(arm[:, :seeds, None], streams="shared" if design.shared else None, held_out=held_out)
        for arm in arms
    )
    if design.deterministic:
        base = Scores(arms[0][:, :1, None] * 0, deterministic=True)
    return [[(1, each), (-1, base)] for each in others]


def difference(contrast):
    return sum(weight * each.by_unit for weight, each in contrast).mean(axis=-1)


def fixed_plan(design, arms, seeds):
    """Arms x trials: whether each has a verdict. Unrelated seeds get the plain Welch test."""
    tests = [p_values(noise_of(each), difference(each)) for each in contrasts(design, arms, seeds)]
    return false_discovery_control([p.strict if design.shared else p.total for p in tests]) < LEVEL


def every_look(design, arms, last, give_up):
    """Looks x 2 x arms x trials: p, and the chance of a verdict."""
    first, raised = design.looks[0], 0 < design.raised_from < last

    def at(seeds):
        looks = [Look(k, seeds, first, last, raised) for k in contrasts(design, arms, seeds)]
        p = [
            p_values(each.noise, difference(each.contrast)).strict * each.penalty for each in looks
        ]
        return np.minimum(p, 1), [each.chance for each in looks] if give_up else np.ones_like(p)

    return np.array([at(seeds) for seeds in range(first, last + 1)])


def auto_plan(design, arms, give_up=True):
    """Arms x trials: whether each has a verdict, and its seeds."""
    first, resolved = design.looks[0], False
    seeds = np.full((len(arms) - 1, len(arms[0])), first)
    for last in filter(None, [design.raised_from, design.max_seeds]):
        table, earlier = every_look(design, arms, last, give_up), resolved
        while True:
            p, chance = np.take_along_axis(table, seeds[None, None] - first, axis=0)[0]
            resolved = earlier | (false_discovery_control(p) < LEVEL)
            if not (due := ~resolved & (chance >= HOPELESS) & (seeds < last)).any():
                break
            seeds = seeds + due
    return resolved, seeds


DESIGNS = {
    "up to 5 seeds": Design(5),
    "up to 10 seeds": Design(),
    "up to 20 seeds": Design(20),
    "6 cases": Design(cases=6),
    "100 cases": Design(cases=100),
    "any of 4 arms": Design(arms=4),
    "against a deterministic arm": Design(deterministic=True),
    "5 folds, up to 3 seeds": Design(3, folds=5),
    "5 folds, up to 10 seeds": Design(folds=5),
    "up to 5 seeds, and then up to 10": Design(raised_from=5),
}


HARD = Noise(0.2, 0.05, -0.9), Noise(0.2, 0.05, 0.9, 10)  # where few seeds hide their own noise


def false_verdicts(design, noise, trials, give_up=True, seed=0):
    """The share of tables with any verdict."""
    arms = draw_arms(design, noise, trials, seed=seed)
    return auto_plan(design, arms, give_up)[0].any(axis=0).mean()


def worst_mixes(design, trials):
    """The likeliest to give false verdicts, by a few trials of each, and those known to."""
    correlations = (0,) if design.deterministic else (-0.9, 0, 0.9)
    sizes = [(0.02, 0.05), (0.1, 0.3), (0.2, 0.05), (0.4, 0.05), (0.4, 1), (1, 0.3), (5, 1)]
    rest = product(correlations, (1, 10), (False, True))
    mixes = [Noise(*size, *others) for size, others in product(sizes, rest)]
    mixes.sort(key=lambda noise: false_verdicts(design, noise, trials, False))
    return [*mixes[-3:], *HARD]


def savings(design, arms, aim, halved=False):
    """The power on arm `aim`, the mean runs, and those of two fixed plans with that power.

    If `halved`, one half of the cases decides on the seeds, and the other half on the verdict.
    """
    if halved:
        looked, arms = zip(*(np.split(arm, 2, axis=-1) for arm in arms), strict=True)
        seeds, table = auto_plan(design, looked)[1], every_look(design, arms, design.max_seeds, 0)
        p = np.take_along_axis(table[:, 0], seeds[None] - design.looks[0], axis=0)[0]
        resolved = false_discovery_control(p) < LEVEL
    else:
        resolved, seeds = auto_plan(design, arms)
    power, runs = resolved[aim].mean(), (seeds.sum(axis=0) + seeds.max(axis=0)).mean()
    fixed = []
    for shared in False, True:
        plan, powers = Design(shared=shared), [0.0]
        while powers[-1] < power and len(powers) + 2 <= arms[0].shape[1]:
            powers.append(fixed_plan(plan, arms, len(powers) + 2)[aim].mean())
        needed = np.interp(power, powers, np.arange(len(powers)) + 2, right=np.nan)
        fixed.append(len(arms) * max(needed, 3))
    return power, runs, *fixed


def simulated_savings(correlation, effects, trials, halved=False):
    """`effects` count in a gain that ten shared seeds find about three times in four."""
    noise = Noise(0.1, correlation=correlation)
    unit = 3.9 * (noise.cases**2 + (1 - correlation + noise.residual**2) / 10) ** 0.5
    parts = 1 + halved
    noise = replace(noise, cases=noise.cases / parts**0.5, residual=noise.residual / parts**0.5)
    design = Design(50, cases=30 * parts)
    arms = draw_arms(design, noise, trials, [unit * each for each in effects])
    return savings(Design(), arms, effects.index(1), halved)


def real_arms(baseline, arm, trials, seeds=50, parts=1):
    """New seeds and subjects from two real arms, made equal. Both keep what they have in common."""
    rng, shared = np.random.default_rng(0), min(len(baseline), len(arm))
    both = np.stack([baseline[:shared], arm[:shared]])
    of_subjects = both.mean(axis=1)
    of_seeds = both.mean(axis=2) - of_subjects.mean(axis=1, keepdims=True)
    residuals = both - of_subjects[:, None] - of_seeds[..., None]
    subjects = rng.integers(both.shape[2], size=(trials, 1, parts * both.shape[2]))
    picks = rng.integers(shared, size=(2, trials, seeds, 1))
    signs = rng.choice([-1, 1], picks.shape)
    lasting = (of_subjects - of_subjects.mean(axis=1, keepdims=True))[:, subjects]
    return lasting + signs[0] * of_seeds[:, picks[0]] + signs[1] * residuals[:, picks[1], subjects]


def real_draws(trials):
    bank = runpy.run_path(str(Path(__file__).parent / "bank/draws.py"))["load"]()
    baseline = bank.pop("default")
    for name, arm in bank.items():
        rate = auto_plan(Design(), real_arms(baseline, arm, trials, 10))[0].mean()
        print(f"{name}, from {min(len(arm), len(baseline))} seeds: {rate:.1%} false verdicts")
        for halved, gain in product((False, True), (0.003, 0.005)):
            theirs, ours = real_arms(baseline, arm, trials // 10, parts=1 + halved)
            found = savings(Design(), [theirs, ours + gain], 0, halved)
            show(f"  gain {gain}" + ", on other cases" * halved, *found)


def show(name, power, runs, *fixed):
    shares = "".join(f"  {each:5.1f} ({runs / each:.2f})" for each in fixed)
    print(f"{name:38}power {power:4.0%}  runs {runs:4.1f}{shares}", flush=True)


def main(trials):
    print("False verdicts at worst: as the sweep stops, and if no arm is ever given up")
    for name, design in DESIGNS.items():
        mixes = worst_mixes(design, trials // 25)
        most = {noise: false_verdicts(design, noise, trials, False, seed=1) for noise in mixes}
        noise = max(most, key=most.get)
        rate = false_verdicts(design, noise, trials, seed=1)
        print(f"{name:34}{rate:7.1%}{most[noise]:7.1%}  {noise}", flush=True)
    print("\nRuns of seed=auto, and of fixed plans of its power with unrelated and shared seeds")
    for effects, correlation in product([(0, 0, 1, 3), (1,)], (0, 0.5, 0.8)):
        name = f"gains {effects}, correlation {correlation}"
        show(name, *simulated_savings(correlation, effects, trials // 10))
        show("  on other cases", *simulated_savings(correlation, effects, trials // 10, True))


if __name__ == "__main__":
    if sys.argv[1:] == ["bank"]:
        real_draws(TRIALS)
    else:
        main(TRIALS)
