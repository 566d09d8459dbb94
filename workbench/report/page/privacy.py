"""Keeping people's names and this machine's paths out of a page that is sent to others."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from workbench.analysis.panel import Panel, attribute_columns
from workbench.analysis.runs import split_scores
from workbench.analysis.view import View
from workbench.data.subjects import subject_names
from workbench.store.arms import Arm
from workbench.store.pseudonyms import Pseudonyms, Redaction
from workbench.store.record import Run
from workbench.store.store import Store

_FOLDERS = re.compile(r"^(~\w*|\.{1,2}|[A-Za-z]:)?[/\\](.*[/\\])?(?=[^/\\])")


class SharedStore(Store):
    """A store's records as a page words them. Whatever reads it can give nothing more away.

    `panel` is the page's metric, read from the store itself. `structures` has their new names.
    """

    def __init__(self, store: View, panel: Panel, names: bool, structures: dict[str, str]) -> None:
        super().__init__(store.path, store.attributes)
        self._arm_names, self._structures = store.own_names, structures
        rows = _by_score(store, panel)
        self.pseudonyms = pseudonyms = Pseudonyms([], [], [])
        cases, subjects = rows["case"], rows.get("subject", pd.Series()).dropna()
        pseudonyms.cases = without_folders(cases) if names else _numbered("case", cases)
        pseudonyms.subjects = without_folders(subjects) if names else _numbered("subject", subjects)
        # A fold is often a site or a person, and its runs' scores would point at its cases.
        folds = [*rows["fold"], *(fold for arm in store.versions for fold in arm.folds)]
        pseudonyms.folds = _numbered("held-out", (f for f in folds if f and not f.isdigit()))
        redaction = Redaction(pseudonyms)

        def shared(run: Run) -> Run:
            arm = redaction.arm(run.info.arm)
            fold, training = redaction.fold(run.fold), redaction.training(run.info.training)
            return Run(run.folder, replace(run.info, arm=arm, fold=fold, training=training))

        self.versions = [
            Arm(
                redaction.arm(arm.info),
                list(map(shared, arm.runs)),
                list(map(redaction.attempt, arm.unfinished)),
            )
            for arm in store.versions
        ]

    def names(self, arms: Sequence[Arm]) -> dict[str, str]:
        return {id: self._arm_names.get(id, name) for id, name in super().names(arms).items()}

    def scores(self, *arguments: Any, **keywords: Any) -> pd.DataFrame:
        scores, pseudonyms = super().scores(*arguments, **keywords), self.pseudonyms
        scores["structure"] = scores["structure"].replace(self._structures)
        known = {"case": pseudonyms.cases, "subject": pseudonyms.subjects}
        for key in attribute_columns(scores) if "subject" in scores else ():
            if subject_names(scores[key]).equals(subject_names(scores["subject"])):
                scores[key], known[key] = scores["subject"], pseudonyms.subjects  # its source
        for key in "case", "structure", *attribute_columns(scores):
            texts = known.get(key) or without_folders(scores[key].dropna().unique())
            scores[key] = scores[key].map(texts)
        scores["fold"] = scores["fold"].replace(pseudonyms.folds)
        return scores


def _by_score(store: Store, panel: Panel) -> pd.DataFrame:
    """From the baseline's lowest score up. Names break no tie that a page could show."""
    own = split_scores(store, panel.arms, panel.metric, panel.split)
    arms = [rows.groupby("case") for _, rows in own.groupby("arm", sort=False)]
    means = [cases[key].mean() for key in ("value", "fp") for cases in arms]
    attributes = own.groupby("case")[[key for key in attribute_columns(own) if key != "subject"]]
    facts = pd.concat([*means, attributes.first()], axis=1, ignore_index=True)
    places = {case: n for n, case in enumerate(facts.sort_values(list(facts)).index)}
    scores = store.scores(panel.arms, panel.metric)
    return scores.sort_values("case", key=lambda cases: cases.map(places), kind="stable")


def _numbered(kind: str, names: Iterable[str]) -> dict[str, str]:
    order = list(dict.fromkeys(names))
    return {name: f"{kind} {n:0{len(str(len(order)))}}" for n, name in enumerate(order, 1)}


def without_folders(names: Iterable[str]) -> dict[str, str]:
    """Shorten the names that are paths to their last part. Different names stay different."""
    short = {name: _FOLDERS.sub("", name) for name in sorted(set(names))}
    uses = Counter(short.values())
    return {
        name: f"{last} ({place})" if uses[last] > 1 and last != name else last
        for place, (name, last) in enumerate(short.items(), 1)
    }
