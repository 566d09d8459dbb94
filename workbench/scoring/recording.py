"""Scores as a record. Every run ends here, whatever made its predictions."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from workbench.files import value_digest
from workbench.scoring.collapse import is_collapsed
from workbench.scoring.copies import refuse_copies
from workbench.store.manifests import Addition, ArmInfo, RunInfo
from workbench.store.record import Run
from workbench.store.writing import publish, publish_addition, write_scores

if TYPE_CHECKING:
    from workbench.scoring.sources import Sources


@dataclass(frozen=True)
class ScoredRun:
    rows: pd.DataFrame
    pixels: int | None = None  # of all its references, where the masks were seen
    sources: "Sources | None" = None
    evaluation: str | None = None  # the data set's digest of these cases, which covers the images
    threshold: float | None = None  # where its probabilities were cut
    threshold_on_val: bool = False

    @property
    def cases_digest(self) -> str:
        cases = self.rows[["split", "case", "reference"]].fillna("").drop_duplicates()
        return self.evaluation or value_digest(sorted(cases.to_numpy().tolist()))

    def write(self, draft: Path, arm: ArmInfo, seed: int, **facts: Any) -> RunInfo:
        """Fill the draft, and return what will describe it. `facts` are further fields of that."""
        write_scores(draft, self.rows, arm.label, seed, facts.get("fold"))
        if self.sources:
            self.sources.save(draft)
        facts |= {"threshold": self.threshold, "threshold_on_val": self.threshold_on_val}
        collapsed = is_collapsed(self.rows, self.pixels)
        return RunInfo(arm, seed, self.cases_digest, collapsed=collapsed, **facts)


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
    refuse_copies(arm.label, unlike, {(seed, info.fold): draft})
    return publish(store, draft, info)


def record_addition(run: Run, draft: Path, scored: ScoredRun, versions: dict[str, str]) -> None:
    """Set further metrics, or the scores of a changed test set, beside a record."""
    info = scored.write(draft, run.info.arm, run.seed, fold=run.fold)
    addition = Addition(
        info.evaluation, versions, threshold=info.threshold, threshold_on_val=info.threshold_on_val
    )
    publish_addition(run, draft, addition)
