"""What an export changes so that it names no person and no path."""

import hmac
import re
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from workbench.data.subjects import subject_names
from workbench.formats.tables import folded
from workbench.store.arms import key_of, term
from workbench.store.attempts import Attempt
from workbench.store.manifests import UNKNOWN_PATH, ArmInfo, StudyInfo, Training
from workbench.store.record import SCORE_COLUMNS

_FILE_TYPES = "pt|pth|ckpt|safetensors|onnx|pkl|npy|npz|h5|csv|tsv|xlsx|json|ya?ml|txt|nii|gz|png"
_PATH = re.compile(rf"[/\\]|\.({_FILE_TYPES})(?![\w.])", re.IGNORECASE)
_ROOTED_PATH = re.compile(r"(?<![^\s=(])(~|\.{1,2}|[A-Za-z]:)?[/\\]\S.*")
_DATA_PATHS = ("data.root", "data.manifest")
_OF_THIS_SITE = re.compile(r"-|(records|baseline|hydra|cluster|data\.name)\b")


class Pseudonyms:
    """Names drawn by lot, and digests under a key that is never stored: no guess can be checked."""

    def __init__(self, cases: Iterable[str], subjects: Iterable[str], folds: Iterable[str]) -> None:
        self._key = secrets.token_bytes(32)
        self.cases = _draw("case", cases)
        subjects = set(subjects)
        drawn = _draw("subject", map(folded, subjects))
        self.subjects = {subject: drawn[folded(subject)] for subject in subjects}
        self.folds = _draw("held-out", (fold for fold in folds if not fold.isdigit()))

    def digest(self, digest: str) -> str:
        return hmac.digest(self._key, digest.encode(), "sha256").hex()[:16]

    def scores(self, scores: pd.DataFrame) -> pd.DataFrame:
        scores = scores.assign(
            case=scores["case"].map(self.cases),
            reference=scores["reference"].map(self.digest, na_action="ignore"),
        )
        if "subject" in scores:
            subjects = subject_names(scores["subject"])
            for name in scores.columns.difference(list(SCORE_COLUMNS)):
                if subject_names(scores[name]).equals(subjects):  # also the column it came from
                    scores[name] = subjects.map(self.subjects)
        # The stored order follows the real names.
        return scores.sort_values(["split", "case"], kind="stable")


def _draw(kind: str, names: Iterable[str]) -> dict[str, str]:
    order = list(set(names))
    secrets.SystemRandom().shuffle(order)
    width = max(3, len(str(len(order))))
    return {name: f"{kind}-{number:0{width}}" for number, name in enumerate(order, 1)}


def without_details(attempt: Attempt) -> Attempt:
    """Keep only the kind of a failure: its text may quote any path or case."""
    failure = attempt.failure
    if failure:
        kind = re.match(r"\w+(Error|Exception)\b", failure)
        failure = kind[0] if kind else "the cause is in the original store"
    return replace(attempt, failure=failure, sweep="")


class Redaction:
    """Hides paths always, and names where it has pseudonyms."""

    def __init__(self, pseudonyms: Pseudonyms | None) -> None:
        self.pseudonyms = pseudonyms
        self._paths: dict[str, str] = {}

    def digest(self, digest: str) -> str:
        return self.pseudonyms.digest(digest) if self.pseudonyms else digest

    def arm(self, arm: ArmInfo) -> ArmInfo:
        settings = {key: self._setting(value) for key, value in arm.settings.items()}
        if arm.trainer and settings != arm.settings:
            label = " ".join(term(key, settings.get(key)) for key in arm.overrides) or "default"
        else:
            label = self._label(arm.label)
        return replace(
            arm,
            label=label,
            settings=settings,
            data_digest=arm.data_digest and self.digest(arm.data_digest),
            arguments=self._arguments(arm.arguments),
            folds=sorted(self.fold(fold) or fold for fold in arm.folds)
            if self.pseudonyms and any(fold in self.pseudonyms.folds for fold in arm.folds)
            else arm.folds,
        )

    def fold(self, fold: str | None) -> str | None:
        """A fold may be named after the site or the person that it holds out."""
        return self.pseudonyms.folds.get(fold, fold) if self.pseudonyms and fold else fold

    def training(self, training: Training | None) -> Training | None:
        return training and replace(training, plan=self._setting(training.plan))

    def attempt(self, attempt: Attempt) -> Attempt:
        arm, fold = self.arm(attempt.arm), self.fold(attempt.fold)
        return replace(without_details(attempt), arm=arm, fold=fold)

    def study(self, study: StudyInfo) -> StudyInfo:
        def line(text: str) -> str:
            return text if self._arguments(text.split()) == text.split() else self._path(text)

        def label(text: str) -> str:
            return line(text) if "=" in text else self._label(text)

        return replace(
            study,
            reader=study.reader if (study.reader or "").isidentifier() else None,
            arms={label(name): id for name, id in study.arms.items()},
            lines={label(name): line(text) for name, text in study.lines.items()},
            command=self._arguments(study.command),
        )

    def _label(self, label: str) -> str:
        return _ROOTED_PATH.sub(lambda match: self._path(match[0]), label)

    def _arguments(self, words: Iterable[str]) -> list[str]:
        """A sweep's arguments, less those about this machine, with a blank for what is private."""
        names = [*self.pseudonyms.cases, *self.pseudonyms.subjects] if self.pseudonyms else []
        kept = []
        for word in words:
            key, equals, value = word.partition("=")
            if not equals or _OF_THIS_SITE.match(key_of(key)) or _PATH.search(key):
                continue
            lists_names = "[" in value and any(name in value for name in names)
            private = key_of(key) in _DATA_PATHS or _PATH.search(value) or lists_names
            kept.append(f"{key}={UNKNOWN_PATH}" if private else word)
        return kept

    def _path(self, path: str) -> str:
        """Different paths stay different, so that the arms they tell apart do too."""
        return self._paths.setdefault(path, f"path-{len(self._paths) + 1}")

    def _setting(self, value: Any, listed: bool = False) -> Any:
        if isinstance(value, dict):
            return {self._setting(k): self._setting(v) for k, v in value.items()}
        if isinstance(value, str):
            if _PATH.search(value):
                return self._path(value)
            if listed and self.pseudonyms:  # such as a list of cases to leave out
                return self.pseudonyms.cases.get(value, self.pseudonyms.subjects.get(value, value))
        elif isinstance(value, Sequence):
            return [self._setting(each, True) for each in value]
        return value
