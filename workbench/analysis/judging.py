"""Verdicts on a panel. Every table, figure and leaderboard gets its own from `paired_frame`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import repeat
from typing import Any

import numpy as np
import pandas as pd

from workbench.analysis.looks import Weights, contrasted
from workbench.analysis.panel import FALSE_ALARMS, FALSE_PIXELS, Panel, Subset
from workbench.analysis.runs import failed_runs
from workbench.stats.noise import Scores, pairing
from workbench.stats.paired import (
    NOTHING_VARIES,
    Paired,
    difference,
    estimate,
    own_pair,
    seed_floor,
)
from workbench.stats.significance import LEVEL
from workbench.stats.verdicts import adjust, verdict
from workbench.store.arms import Arm

KEYS = [
    *("arm", "subset", "seeds", "cases", "mean", "difference", "low", "high", "p", "q", "floor"),
    *("multiple", "verdict", "subjects", "own_pair", "metric", "split", "reason", "sd", "unit"),
    *("folds", "paired_by", "remark", "max_seeds"),
]
TYPES = dict.fromkeys(["subjects", "folds", "max_seeds"], "Int64")
TYPES |= dict.fromkeys(["reason", "unit", "paired_by", "remark"], "object")
UNSTABLE_RIVAL = "against an unstable arm"
TOO_FEW = "too few "
SPLIT_SUBJECTS = "folds split subjects"
Pair = tuple[Arm, Arm]  # an arm, and the one that it is set against
Row = dict[str, Any]


def paired_frame(
    panel: Panel,
    subset: Subset,
    pairs: Sequence[Pair],
    margin: float | None = None,
    untested: int = 0,
    weights: Sequence[Weights] = (),
) -> pd.DataFrame:
    """A row for each pair, as one family of tests, which holds `untested` further pairs.

    An arm paired with itself is the baseline. With `weights`, each row tests that contrast of
    arms, and its pair says which arm speaks for each side.
    """
    rows = _tested(panel, subset, pairs, margin, untested, weights)
    alarms = [_tested(*each, pairs, None, untested, weights) for each in panel.alarms_in(subset)]
    for row, pair, *on_alarms in zip(rows, pairs, *alarms, strict=True):
        row |= _with_alarms(row["verdict"], on_alarms)
        if row["verdict"] in ("better", "worse", "equivalent") and panel.uncounted & set(pair):
            row["remark"] = "false alarms unknown"
        row |= _with_stability(row["verdict"], pair[0], pair[1], panel)
    return pd.DataFrame(rows, columns=KEYS).astype(TYPES)


def alarm_frames(
    panel: Panel, subset: Subset, pairs: Sequence[Pair]
) -> Iterator[tuple[Panel, pd.DataFrame]]:
    for alarms, empty in panel.alarms_in(subset):
        yield alarms, paired_frame(alarms, empty, pairs)


def _tested(
    panel: Panel,
    subset: Subset,
    pairs: Sequence[Pair],
    margin: float | None,
    untested: int,
    weights: Sequence[Weights],
) -> list[Row]:
    """The rows by these scores alone."""
    scores = {arm: panel.scores(arm, subset) for arm in panel.arms}
    results: dict[int, Paired] = {}
    designs: dict[int, Row] = {}
    for n, ((arm, against), own) in enumerate(zip(pairs, weights or repeat({}), strict=False)):
        if arm is not against and {arm, against, *own} <= scores.keys():
            read, look = contrasted(panel, scores, own or {arm: 1.0, against: -1.0})
            result = _difference(panel, read, arm, against, own, scores[against])
            results[n] = look.widen(result, panel.span) if look else result
            paired_by = _paired_by(read[arm], read[against])
            designs[n] = {"paired_by": paired_by, "max_seeds": look and look.last}
    family = adjust([result.p for result in results.values()] + [1.0] * untested)
    strict = adjust([result.strict_p for result in results.values()] + [1.0] * untested)
    q, strict_q = (dict(zip(results, each, strict=False)) for each in (family, strict))

    def row(n: int, arm: Arm, against: Arm) -> Row:
        facts: Row = {"arm": panel.names[arm.id], "subset": subset.name, "metric": panel.metric}
        facts |= {"split": panel.split, "seeds": 0, "cases": 0, "verdict": None}
        if arm not in scores:
            return facts
        facts |= _described(panel, subset, scores[arm])
        if arm is against:
            return facts | {"floor": seed_floor(scores[arm].by_seed), "verdict": "baseline"}
        if not (result := results.get(n)):
            return facts
        called = verdict(result, strict_q[n], panel.direction, margin)
        if called == "unresolved" and (result.low > 0 or result.high < 0):
            tests = f"{np.isfinite(family).sum()} tests"
            facts["remark"] = TOO_FEW + result.too_few if q[n] < LEVEL else tests
        if result.reason == SPLIT_SUBJECTS:
            facts["remark"] = SPLIT_SUBJECTS
        return facts | designs[n] | vars(result) | {"q": q[n], "verdict": called}

    return [row(n, *pair) for n, pair in enumerate(pairs)]


def _difference(
    panel: Panel,
    scores: Mapping[Arm, Scores],
    arm: Arm,
    against: Arm,
    weights: Weights,
    floor_from: Scores,
) -> Paired:
    if weights:
        result = estimate([(weight, scores[each]) for each, weight in weights.items()], panel.span)
    else:
        result = difference(scores[arm], scores[against], panel.span, floor_from)
    if panel.leaky & {arm, against, *weights}:
        # Memorising a person pays there, and a subject's mean hides the luck of the runs.
        return Paired(result.difference, result.floor, result.multiple, reason=SPLIT_SUBJECTS)
    if panel.metric in (FALSE_ALARMS, FALSE_PIXELS) and result.reason == NOTHING_VARIES:
        # An alarm on every case against one on none is no lack of evidence: the sign test.
        p = 2.0 ** (1 - len(scores[arm].by_unit)) if result.difference else 1.0
        return replace(result, p=p, strict_p=p, reason=None)
    return result


def _described(panel: Panel, subset: Subset, scores: Scores) -> Row:
    folds = len(scores.folds) if scores.held_out is None else scores.held_out.max() + 1
    return {
        "seeds": scores.seeds,
        "folds": folds or None,
        "cases": subset.cases,
        "subjects": len(subset.units) if panel.unit == "subject" else None,
        "mean": scores.by_unit.mean(),
        "sd": scores.by_unit.std(ddof=1) if len(subset.units) > 1 else np.nan,
        "unit": panel.measured_in or None,
        "own_pair": own_pair(scores.by_seed),
    }


def _paired_by(arm: Scores, against: Scores) -> str:
    if arm.held_out is not None and against.held_out is not None:
        return "fold" if np.array_equal(arm.held_out[0], against.held_out[0]) else "case"
    if arm.has_folds != against.has_folds or pairing(arm) != pairing(against):
        return "case"
    return "fold" if arm.folds else "seed"


def _with_alarms(called: str | None, alarms: Sequence[Row]) -> Row:
    """False alarms that point the other way overrule a verdict, or hold it up for more runs."""
    sign = {"better": 1, "equivalent": 1, "worse": -1}.get(called or "", 0)
    opposed = [row for row in alarms if sign * row.get("difference", 0) > 0]
    proven = [row for row in opposed if row["verdict"] in ("better", "worse")]
    # By p, since adjusting this check for other arms would favour the arm. The sign test, which
    # has a p and no interval, says that every case went the same way.
    pending = [
        row
        for row in opposed
        if row["verdict"] == "needs seeds" or row["p"] < (1 if np.isnan(row["low"]) else LEVEL)
    ]
    if not (rows := proven or pending):
        return {}
    remark = f"{'more' if sign > 0 else 'fewer'} {rows[0]['metric'].replace('_', ' ')}"
    return {"verdict": "mixed" if proven else "unresolved", "remark": remark}


def _with_stability(called: str | None, arm: Arm, against: Arm, panel: Panel) -> Row:
    """The runs that survive flatter an arm, so no verdict may favour an unstable one."""
    why = panel.unstable.get(arm)
    if why and arm is against:
        return {"remark": why}
    # A collapsed run's scores are in the mean, so `worse` is no trick of survival.
    if why and (failed_runs(arm) or called != "worse"):
        return {"verdict": "unstable", "remark": why}
    if against in panel.unstable and called in ("worse", "equivalent", "higher", "lower"):
        return {"verdict": "unresolved", "remark": UNSTABLE_RIVAL}
    return {}
