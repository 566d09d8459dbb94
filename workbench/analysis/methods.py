"""A paper's methods, from the records alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from workbench.analysis.cautions import threshold_cautions
from workbench.analysis.columns import spelt
from workbench.analysis.compare import (
    baseline_first,
    load_panels,
    metric_names,
    paired_table,
    view_cautions,
)
from workbench.analysis.loading import DIAGONAL
from workbench.analysis.looks import stopping_rule
from workbench.analysis.panel import SPLIT_NAMES, Panel
from workbench.analysis.recipes import Recipe
from workbench.analysis.runs import instability
from workbench.analysis.view import Renames, View, open_views
from workbench.analysis.wording import listed, name_test, span
from workbench.messages import count
from workbench.store.arms import OWN_LAYOUTS, Arm, key_of
from workbench.store.record import UNDECLARED
from workbench.store.store import Store
from workbench.tables.escaping import latex_text, markdown_paragraph, one_line

LIBRARIES = {"workbench": "workbench", "torch": "PyTorch", "monai": "MONAI", "nnunetv2": "nnU-Net"}
INFERRED_SUBJECTS = (
    "The data set names no subjects, so ours are model-inferred: we took cases 2k-1 and 2k for "
    "one person, since their volumes agree."
)
ESCAPES = {"text": one_line, "markdown": markdown_paragraph, "latex": latex_text}


@dataclass
class Methods:
    paragraphs: list[str]
    notes: list[str]  # for the author: what the records cannot say, and the table's cautions

    def render(self, format: str = "text") -> str:
        return "\n\n".join(map(ESCAPES[format], self.paragraphs)) + "\n"

    def __repr__(self) -> str:
        return self.render()


def methods(
    store: Store | str | Path,
    baseline: str | Arm | None = None,
    arms: Sequence[str | Arm] | None = None,
    metric: str | Sequence[str] = "dice",
    split: str | None = None,
    trust_imports: bool = False,
    tune: str | Sequence[str] | None = None,
    rename: Renames | None = None,
) -> Methods:
    """The data, splits, recipes, seeds and test behind `compare`'s table with these options."""
    (view,) = open_views([store], tune, rename, metric_names(metric)[0], trust_imports)
    shown = baseline_first(view, baseline, arms, split)
    panels = load_panels(view, shown, metric, split, None, trust_imports)
    first, table = panels[0], paired_table(panels, store=view)
    scores = view.scores(first.arms)
    parts = [
        _data(view, first, scores),
        _recipes(first) + _tuning(view, first),
        _runs(first) + threshold_cautions(view, first.arms) + _software(first.arms),
        _scoring(panels, scores) + _test(first, table.frame),
    ]
    notes = ["Add what the records do not hold: the data's source, and its training cases."]
    notes += table.cautions + view_cautions(view, shown, bool(arms), first.split)
    return Methods([" ".join(part) for part in parts if part], notes)


def _data(view: View, panel: Panel, scores: pd.DataFrame) -> list[str]:
    structures = [f"label {n}" if n.isdigit() else n for n in panel.rows["structure"].unique()]
    held = f"{count(len(structures), 'structure')} ({listed(structures)})"
    # The arm with most to say: an outside one may have been scored on test cases alone.
    arm = max(panel.arms, key=lambda arm: (bool(arm.trainer), len(arm.folds)))
    data = arm.settings.get("data")
    is_named = data not in (None, *OWN_LAYOUTS) and view.title == view.path.resolve().name
    sentences = [f"We used the {data if is_named else view.title} data set, with {held}."]
    own = scores[(scores["arm"] == panel.names[arm.id]) & (scores["seed"] == arm.seeds[0])]
    splits = dict(list(own.drop_duplicates(["split", "fold", "case"]).groupby("split")))

    def size(rows: pd.DataFrame) -> str:
        rows = rows.drop_duplicates("case")
        subjects = rows["subject"].nunique() if "subject" in rows else 0
        whole = subjects and rows["subject"].notna().all()
        return count(len(rows), "case") + f" of {count(subjects, 'subject')}" * bool(whole)

    own_subjects = "data.subject" in map(key_of, arm.arguments)
    if data == "hippocampus" and "subject" in own and not own_subjects:
        sentences.append(INFERRED_SUBJECTS)
    if (cv := splits.get("cv")) is not None:
        folds = cv["fold"].nunique()
        sentences.append(f"We cross-validated on {size(cv)}, with {count(folds, 'held-out fold')}.")
        if "subject" in cv and cv.groupby("subject")["fold"].nunique().max() == 1:
            sentences.append("No subject was divided between folds.")
    if (val := splits.get("val")) is not None:
        sizes = sorted(val.groupby("fold").size())
        each = f"Each fold validated on {span(sizes)} of the cases that it did not hold out."
        sentences.append(each if len(sizes) > 1 else f"The validation set held {size(val)}.")
    if (test := splits.get("test")) is not None:
        sentences.append(f"The test set held {size(test)}.")
    return sentences


def _recipes(panel: Panel) -> list[str]:
    """In full for a trainer's first arm, and then what each other arm changes."""
    sentences = []
    described: dict[str | None, tuple[str, Recipe]] = {}
    unknown = [arm for arm in panel.arms if not arm.trainer and not Recipe(arm).keys()]
    for arm in (arm for arm in panel.arms if arm not in unknown):
        recipe, name = Recipe(arm), panel.names[arm.id]
        if arm.trainer and arm.trainer in described:
            like, theirs = described[arm.trainer]
            sentences.append(
                f"{name} was the same as {like}, but with {recipe.changes_from(theirs)}."
            )
        else:
            described[arm.trainer] = name, recipe
            called = f"The baseline, {name}," if arm is panel.arms[0] and arm.trainer else name
            sentences += recipe.sentences(called)
    if any(run.info.training and run.info.training.plan for a in panel.arms for run in a.runs):
        sentences.append(
            "Settings that we did not fix were planned from each run's training cases."
        )
    if unknown:
        names = listed(panel.names[arm.id] for arm in unknown)
        sentences.append(f"The predictions of {names} were made elsewhere.")
    return sentences


def _tuning(view: View, panel: Panel) -> list[str]:
    sentences = []
    for arm in panel.arms:
        if (tuning := view.tunings.get(arm)) and len(tuning.tried) > 1:
            sentences.append(
                f"For {panel.names[arm.id]}, {listed(tuning.keys)} was chosen from "
                f"{listed(tuning.values(tuning.tried))} by validation {spelt(tuning.metric)}"
                + ", within each fold" * (len(tuning.chosen) > 1)
                + f", which gave {' with '.join(map(tuning.value, tuning.keys))}."
            )
    return sentences


def _runs(panel: Panel) -> list[str]:
    holders: dict[str, list[str]] = {}
    for arm in panel.arms:
        seeds = panel.layouts[arm.id].seeds
        how = f"run with {count(len(seeds), 'seed')} ({listed(seeds)})"
        how = "run once" if len(seeds) == 1 and not arm.trainer else how  # its seed is unknown
        how += " in each fold" * bool(arm.folds)
        how = "deterministic, and scored once" if arm.info.deterministic else how
        holders.setdefault(how, []).append(panel.names[arm.id])
    sentences = [
        f"{listed(names)} {'were' if len(names) > 1 else 'was'} {how}."
        if len(holders) > 1 or len(names) == 1
        else f"Each method was {how}."
        for how, names in holders.items()
    ]
    if rule := stopping_rule(panel.arms):
        sentences.append(
            f"Seeds were added one at a time, {rule}. Methods were compared on the seeds that "
            "they shared."
        )
    return sentences + [f"For {panel.names[a.id]}, {instability(a)}." for a in panel.unstable]


def _software(arms: Sequence[Arm]) -> list[str]:
    runs = [run.info for arm in arms for run in arm.runs]
    used = [
        f"{name} {listed(versions)}"
        for key, name in LIBRARIES.items()
        if (versions := [run.versions[key] for run in runs if key in run.versions])
    ]
    machines = [
        each.device.replace("cpu", "CPU") + f" in {each.precision}" * bool(each.precision)
        for each in (run.training for run in runs)
        if each and each.device
    ]
    sentences = [f"The software was {listed(used)}."] if used else []
    return sentences + ([f"Training ran on {listed(machines)}."] if machines else [])


def _scoring(panels: Sequence[Panel], scores: pd.DataFrame) -> list[str]:
    first, named = panels[0], []
    for panel in panels:
        definitions = scores.loc[scores["metric"] == panel.metric, "definition"].unique()
        # After the name and the version: what was ignored.
        more = [p for d in definitions if not d.startswith(UNDECLARED) for p in d.split(", ")[1:]]
        more = [part for part in more if part.startswith(("ignoring", "within"))]
        named.append(
            spelt(panel.metric, ", ".join(dict.fromkeys([panel.measured_in, *more])).strip(", "))
        )
    sentences = [f"We report {listed(named)} on the {SPLIT_NAMES[first.split]} cases."]
    steps = ["a case's structures"] * (first.rows["structure"].nunique() > 1)
    steps += ["a subject's cases"] * (len(first.everything.units) < first.everything.cases)
    if steps:
        sentences.append(f"Scores were averaged over {', and then over '.join(steps)}.")
    if any(DIAGONAL in panel.notes for panel in panels):
        sentences.append("Where a structure was missed, its distance was the image's diagonal.")
    if first.alarms:
        sentences.append("False alarms on empty references were tested separately.")
    return sentences


def _test(panel: Panel, frame: pd.DataFrame) -> list[str]:
    if not (test := name_test(frame)):
        return []
    return [f"Each method was compared with {panel.names[panel.arms[0].id]} by {test}."]
