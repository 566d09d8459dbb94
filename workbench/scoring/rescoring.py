"""New metrics for stored runs, from the masks that they kept."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from workbench.messages import UserError, note, some
from workbench.metrics.catalogue import Metric
from workbench.scoring.recording import ScoredRun, record_addition
from workbench.scoring.replay import KeptRun, Reference, Replay
from workbench.scoring.rows import Rows, case_rows
from workbench.scoring.workers import map_cases
from workbench.store.record import Run
from workbench.store.store import Store
from workbench.store.writing import drafting, library_versions

if TYPE_CHECKING:
    from workbench.data.dataset import Dataset


def rescore(
    store: Store,
    metrics: Sequence[Metric],
    arms: Sequence[str] | None = None,
    data: "Path | Dataset | None" = None,
    jobs: int | None = None,
) -> list[tuple[Run, list[Metric]]]:
    """Add what each run lacks, and return that. Nothing is written unless every case checks out."""
    replay = Replay(store, data)
    runs = [replay.open(run) for arm in store.select(arms) for run in arm.runs]
    wanted = {kept: lacks for kept in runs if (lacks := _lacking(kept, metrics))}
    _drop_blocked(wanted, insist=bool(arms))
    readers: dict[Reference, list[KeptRun]] = defaultdict(list)
    for kept in wanted:
        for reference in replay.references(kept):
            readers[reference].append(kept)

    def score(reference: Reference) -> dict[KeptRun, Rows]:
        truth = reference.read()
        rows = {}
        for kept in readers[reference]:
            _, found = kept.score(reference, truth, wanted[kept])
            case = reference.split, reference.case, kept.attributes(reference)
            rows[kept] = case_rows(*case, found, reference.labels, truth.spacing)
        return rows

    scored, versions = map_cases(score, list(readers), jobs), library_versions()
    for kept in wanted:
        rows = pd.DataFrame(row for case in scored for row in case.get(kept, []))
        with drafting(store.path) as draft:
            added = ScoredRun(rows, evaluation=kept.parts[0].info.evaluation)
            record_addition(kept.run, draft, added, versions)
    return [(kept.run, metrics) for kept, metrics in wanted.items()]


def _lacking(kept: KeptRun, metrics: Sequence[Metric]) -> list[Metric]:
    """Those that some split lacks in today's definition."""
    newest = kept.scores.drop_duplicates(["split", "metric"], keep="last")
    definitions = newest["definition"].str.replace(r"(, v\d+), .*", r"\1", regex=True)

    def is_held(metric: Metric) -> bool:
        current = definitions.isin([metric.definition(True), metric.definition(False)])
        splits = newest.loc[current & (newest["metric"] == metric.name), "split"]
        return len(splits) == newest["split"].nunique() > 0

    return [metric for metric in metrics if not is_held(metric)]


def _drop_blocked(wanted: dict[KeptRun, list[Metric]], insist: bool) -> None:
    blocked = defaultdict(list)
    for kept in list(wanted):
        if obstacle := kept.obstacle:
            blocked[obstacle].append(kept.name)
            del wanted[kept]
    lines = [f"Cannot rescore {some(names)}: {why}." for why, names in blocked.items()]
    if lines and (insist or not wanted):
        raise UserError(" ".join(lines))
    for line in lines:
        note(line)
