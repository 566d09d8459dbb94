"""Scores made elsewhere, as records."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from workbench.files import value_digest
from workbench.importing.gathering import ImportedRun, cases_of
from workbench.messages import UserError, some
from workbench.scoring.copies import refuse_copies
from workbench.scoring.outside import outside_arm
from workbench.scoring.recording import ScoredRun
from workbench.store.manifests import ArmInfo, RunInfo
from workbench.store.prune import IMPORT
from workbench.store.record import SCORES_FILE, Run, describe_run, read_parquet
from workbench.store.store import Store
from workbench.store.writing import drafting, library_versions, publish_together, sole_importer


class _ImportedScores(ScoredRun):
    @property
    def cases_digest(self) -> str:
        """By their names, since the references are unknown."""
        return value_digest({split: sorted(names) for split, names in cases_of(self.rows).items()})


def record_runs(store: Path, runs: Sequence[ImportedRun]) -> None:
    """Record every run or none. A run that the store holds with these very scores is kept."""
    by_arm = defaultdict(list)
    for run in runs:
        by_arm[run.arm].append(run)
    for own in by_arm.values():  # before the store is made
        _refuse_unlike(own, [])
    versions, new = library_versions(), []
    with sole_importer(store), drafting(store, IMPORT) as drafts:
        held = Store(store)
        for label, own in by_arm.items():
            arm = outside_arm(held, label, "imported", own[0].deterministic)
            _refuse_unlike(own, arm.runs)
            info = replace(arm.info, folds=list(dict.fromkeys([*arm.folds, *own[0].folds])))
            recorded, added = {(run.seed, run.fold): run for run in arm.runs}, {}
            for place, run in enumerate(own):
                (draft := drafts / f"{arm.id}-{place}").mkdir()
                written = _write(run, draft, info, versions)
                if earlier := recorded.get((run.seed, run.fold)):
                    _refuse_other_scores(earlier, draft)
                else:
                    added[run.seed, run.fold] = draft
                    new.append((draft, written))
            refuse_copies(label, arm.runs, added)
        publish_together(store, new)


def _write(run: ImportedRun, draft: Path, arm: ArmInfo, versions: dict[str, str]) -> RunInfo:
    scores, pixels = run.scores(), None
    if "n_pixels" in scores:
        sizes = (
            scores.pop("n_pixels").groupby([scores["split"], scores["case"]], observed=True).max()
        )
        pixels = None if sizes.hasnans else int(sizes.sum())
    metrics = set(scores["metric"].unique())
    directions = {
        m: way for table, _ in run.parts for m, way in table.directions.items() if m in metrics
    }
    scored = _ImportedScores(scores, pixels)
    return scored.write(
        draft, arm, run.seed, fold=run.fold, directions=directions, versions=versions
    )


def _refuse_unlike(runs: Sequence[ImportedRun], held: Sequence[Run]) -> None:
    label, seeds = runs[0].arm, {run.seed for run in runs} | {run.seed for run in held}
    if runs[0].deterministic and len(seeds) > 1:
        raise UserError(
            f"{label} is declared deterministic, but has the seeds {some(sorted(seeds))}. "
            "Drop the declaration, or mark only the other arms, in a column `deterministic`."
        )
    if held and bool(held[0].fold) != bool(runs[0].fold):
        theirs, ours = ("with", "none") if held[0].fold else ("without", "folds")
        raise UserError(
            f"The store holds {label} {theirs} folds, and these scores have {ours}. Choose another "
            "--arm, or remove the arm with `workbench prune --remove` and import all its files."
        )


def _refuse_other_scores(run: Run, draft: Path) -> None:
    held, new = run.all_parts()[0].scores(), read_parquet(draft / SCORES_FILE)
    if not held.equals(new):
        raise UserError(
            f"The store already holds {run.info.arm.label} at {describe_run(run.seed, run.fold)}, "
            "and a record is never overwritten, so nothing was imported. Choose another --arm or "
            "--seed, or remove the arm with `workbench prune --remove` and import all its files "
            "together."
        )
