"""What an export changes so that it names no person and no path."""

import hmac
import re
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from workbench.store.arms import term
from workbench.store.attempts import Attempt
from workbench.store.manifests import ArmInfo

_FILE_TYPES = "pt|pth|ckpt|safetensors|onnx|pkl|npy|npz|h5|csv|tsv|xlsx|json|ya?ml|txt|nii|gz|png"
_PATH = re.compile(rf"[/\\]|\.({_FILE_TYPES})$", re.IGNORECASE)
_ROOTED_PATH = re.compile(r"(?<![^\s=(])(~|\.{1,2}|[A-Za-z]:)?[/\\]\S.*")


class Pseudonyms:
    """Names drawn by lot, and digests under a key that is never stored: no guess can be checked."""

    def __init__(self, cases: Iterable[str], subjects: Iterable[str]) -> None:
        self._key = secrets.token_bytes(32)
        self.cases = _draw("case", cases)
        self.subjects = _draw("subject", subjects)

    def digest(self, digest: str) -> str:
        return hmac.digest(self._key, digest.encode(), "sha256").hex()[:16]

    def scores(self, scores: pd.DataFrame) -> pd.DataFrame:
        scores = scores.assign(
            case=scores["case"].map(self.cases),
            reference=scores["reference"].map(self.digest, na_action="ignore"),
        )
        if "subject" in scores:
            scores["subject"] = scores["subject"].map(self.subjects)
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
        if arm.kind == "trained" and settings != arm.settings:
            label = " ".join(term(key, settings.get(key)) for key in arm.overrides) or "default"
        else:
            label = _ROOTED_PATH.sub(lambda match: self._path(match[0]), arm.label)
        data_digest = arm.data_digest and self.digest(arm.data_digest)
        return replace(arm, label=label, settings=settings, data_digest=data_digest, arguments=[])

    def attempt(self, attempt: Attempt) -> Attempt:
        return replace(without_details(attempt), arm=self.arm(attempt.arm))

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
