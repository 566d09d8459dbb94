"""Scores as a record. Every run ends here, whatever made its predictions."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from workbench.files import value_digest
from workbench.scoring.copies import refuse_copies
from workbench.store.manifests import Addition, ArmInfo, RunInfo
from workbench.store.record import SOURCE_GRID, Run
from workbench.store.writing import publish, publish_addition, write_scores

if TYPE_CHECKING:
    from workbench.scoring.sources import Sources


@dataclass(frozen=True)
class ScoredRun:
    rows: pd.DataFrame
    pixels: int | None = None  # of all its references, where the masks were seen
    sources: "Sources | None" = None
    evaluation: str | None = None  # the data set's digest of these cases, which covers the images

    @property
    def cases_digest(self) -> str:
        cases = self.rows[["split", "case", "reference"]].fillna("").drop_duplicates()
        return self.evaluation or value_digest(sorted(cases.to_numpy().tolist()))

    @property
    def collapsed(self) -> bool:
        """Whether it marks nothing, or nine tenths of the background."""
        own = self.rows[self.rows["grid"] == SOURCE_GRID]
        counts = own.drop_duplicates(["split", "case", "structure"])[["tp", "fp", "fn"]]
        if counts.empty or counts[["tp", "fp"]].isna().any(axis=None):
            return False
        tp, fp, fn = counts.sum()
        flooded = self.pixels and self.pixels - (tp + fp) < (self.pixels - (tp + fn)) / 10
        return bool(tp + fp == 0 or flooded)

    def write(self, draft: Path, arm: ArmInfo, seed: int, **facts: Any) -> RunInfo:
        """Fill the draft, and return what will describe it. `facts` are further fields of that."""
        write_scores(draft, self.rows, arm.label, seed, facts.get("fold"))
        if self.sources:
            self.sources.save(draft)
        return RunInfo(
            arm=arm, seed=seed, evaluation=self.cases_digest, collapsed=self.collapsed, **facts
        )


def record_run(
    store: Path,
    draft: Path,
    scored: ScoredRun,
    arm: ArmInfo,
    seed: int,
    unlike: Sequence[Run] = (),
    **facts: Any,
) -> Run:
    """Publish the scores with all that the draft holds, unless they copy a run of `unlike`."""
    info = scored.write(draft, arm, seed, **facts)
    refuse_copies(arm.label, unlike, {seed: draft})
    return publish(store, draft, info)


def record_addition(run: Run, draft: Path, scored: ScoredRun, versions: dict[str, str]) -> None:
    """Set further metrics, or the scores of a changed test set, beside a record."""
    info = scored.write(draft, run.info.arm, run.seed, fold=run.fold)
    publish_addition(run, draft, Addition(evaluation=info.evaluation, versions=versions))
