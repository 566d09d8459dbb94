"""What the words of a paired table mean: only those that it shows."""

from collections.abc import Collection, Sequence

import pandas as pd

from workbench.analysis.columns import plain_subset, spelt
from workbench.analysis.judging import TOO_FEW, UNSTABLE_RIVAL
from workbench.analysis.looks import look_notes
from workbench.analysis.panel import FALSE_PIXELS, Panel
from workbench.messages import some

MEANINGS = {
    "unresolved": "these runs cannot tell, which does not mean that the arms are equal.",
    "needs seeds": "one run shows nothing of the noise of training. Train three seeds of each.",
    "unstable": "the runs that went well say too little of an arm whose others did not.",
    "mixed": "the score and the false alarms point in opposite directions.",
}


def legend(
    panels: Sequence[Panel],
    frame: pd.DataFrame,
    margin: float | None,
    against_baseline: bool,
    keys: Collection[str],
) -> list[str]:
    """`keys` are the columns that are shown of `frame`, which holds paired rows."""

    def shown(key: str) -> bool:
        return any(each == key or each.endswith(f"_{key}") for each in keys)

    first, notes = panels[0], []
    if shown("verdict") or shown("q"):
        notes += _test(panels, frame, shown("q"))
    notes += look_notes(first)
    if shown("verdict"):
        notes += _verdicts(frame, margin)
    if first.alarms:
        sizes = " false pixels: how many it marked there, on average."
        notes.append(
            "false alarms: the share of empty references on which a run marked something."
            + sizes * (FALSE_PIXELS in set(frame["metric"]))
        )
    if shown("floor") or shown("multiple"):
        notes += _floor(frame, against_baseline, shown("multiple"))
    if shown("own_pair"):
        notes.append("seed gap: the mean gap between two of the arm's own seeds.")
    if shown("sd"):
        notes.append(f"SD: between the {first.unit}s, each averaged over runs.")
    return notes + [
        f"The {cases.cases} cases come from {len(cases.units)} subjects, and each counts once."
        for cases in (panel.everything for panel in panels)
        if len(cases.units) < cases.cases and len(first.arms) > 1
    ]


def _test(panels: Sequence[Panel], frame: pd.DataFrame, with_q: bool) -> list[str]:
    if not (tests := frame.groupby(["metric", "subset"])["p"].count().max()):
        return []
    scores = [panels[0].scores(arm) for arm in panels[0].arms]
    sources = ["folds"] * any(each.has_folds for each in scores)
    sources += ["seeds"] * any(each.seeds > 1 and not each.deterministic for each in scores)
    noise = " and ".join(filter(None, [", ".join(sources), f"{panels[0].unit}s"]))
    text = f"Verdicts allow for the noise of {noise}, and need {'q' if with_q else 'p'} < 0.05"
    if tests > 1:
        text += ". q is the p value" * with_q + f" after adjusting for {tests} tests."
    elif frame["p"].count() > 1:
        text += ". Each metric and subset is tested on its own" + ", so q is p" * with_q + "."
    else:
        text += "." + " With one test, q is its p value." * with_q
    if lower := [spelt(panel.metric) for panel in panels if panel.direction < 0]:
        text += f" Lower is better for {some(lower, 12)}."
    return [text]


def _verdicts(frame: pd.DataFrame, margin: float | None) -> list[str]:
    meanings = MEANINGS | {"equivalent": f"the whole interval lies within +-{margin or 0:g}."}
    called, remarks = set(frame["verdict"]), set(frame["remark"].dropna())
    notes = [f"{word}: {meaning}" for word, meaning in meanings.items() if word in called]
    if counted := [remark for remark in remarks if remark.endswith(" tests")]:
        notes.append(
            f"unresolved ({max(counted)}): the interval excludes 0, but among so many, one can do "
            "so by chance."
        )
    notes += [
        f"unresolved ({remark}): the interval excludes 0, but so few can agree by luck. Add more."
        for remark in sorted(remarks)
        if remark.startswith(TOO_FEW)
    ]
    if UNSTABLE_RIVAL in remarks:
        notes.append("An unstable arm's good runs flatter it, so no arm is called worse than it.")
    return notes


def _floor(frame: pd.DataFrame, against_baseline: bool, with_multiple: bool) -> list[str]:
    floors = frame.drop_duplicates(["metric", "subset"]).dropna(subset="floor")
    if floors.empty:
        return []
    text = "The floor is the usual gap between two seeds of the arm under 'against'."
    if against_baseline:
        words = {"metric": spelt, "subset": plain_subset}
        parts = [floors[key].map(say) for key, say in words.items() if floors[key].nunique() > 1]
        rows = zip(floors["floor"], *parts, strict=True)
        each = (f"{value:.2g}" + f" ({', '.join(names)})" * bool(names) for value, *names in rows)
        text = f"The floor is the usual gap between two baseline seeds: {some(each, 24)}."
    return [text + " x floor is the difference in such gaps, and decides nothing." * with_multiple]
