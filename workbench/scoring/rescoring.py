"""New metrics for stored runs, from the masks that they kept."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from workbench.messages import UserError, note, some
from workbench.metrics.catalogue import Metric
from workbench.metrics.structures import Probabilities
from workbench.scoring.kept import read_kept
from workbench.scoring.pairs import Rows, Truth, case_rows
from workbench.scoring.recording import ScoredRun, record_addition
from workbench.scoring.replay import KeptRun, Reference, Replay
from workbench.scoring.workers import map_cases
from workbench.store.record import Run
from workbench.store.store import Store
from workbench.store.writing import drafting, library_versions

if TYPE_CHECKING:
    from workbench.data.dataset import Case, Dataset
    from workbench.scoring.arrays import Prediction

Predictor = Callable[["Case"], "Prediction"]


def rescore(
    store: Store,
    metrics: Sequence[Metric],
    arms: Sequence[str] | None = None,
    data: "Path | Dataset | None" = None,
    jobs: int | None = None,
    model_of: Callable[[Run], Predictor] | None = None,
) -> list[tuple[Run, list[Metric]]]:
    """Add what each run lacks, and return that. Nothing is written unless every case checks out.

    No record keeps probabilities. `model_of` loads a trained run's weights, to give them again.
    """
    replay = Replay(store, data)
    runs = [replay.open(run) for arm in store.select(arms) for run in arm.runs]
    wanted = {kept: lacks for kept in runs if (lacks := _lacking(kept, metrics))}
    _drop_blocked(wanted, bool(arms), bool(model_of))
    soft = [kept for kept, lacks in wanted.items() if _needs_probabilities(lacks)]
    readers: dict[Reference, list[KeptRun]] = defaultdict(list)
    for kept in (each for each in wanted if each not in soft):
        for reference in replay.references(kept):
            readers[reference].append(kept)

    def score(reference: Reference) -> dict[KeptRun, Rows]:
        truth = reference.read(readers[reference][0].mask_file(reference))
        return {kept: _rows(kept, reference, truth, wanted[kept]) for kept in readers[reference]}

    scored, versions = map_cases(score, list(readers), jobs), library_versions()
    for kept in soft:
        predict = model_of(kept.run) if model_of and kept.run.has_weights else None
        work = partial(_with_probabilities, kept, wanted[kept], predict)
        found = map_cases(work, replay.references(kept), 1 if predict else jobs)
        scored += [{kept: rows} for rows in found]
    for kept in wanted:
        rows = pd.DataFrame(row for case in scored for row in case.get(kept, []))
        with drafting(store.path) as draft:
            first = kept.parts[0].info
            added = ScoredRun(
                rows, None, None, first.evaluation, first.threshold, first.threshold_on_val
            )
            record_addition(kept.run, draft, added, versions)
    return [(kept.run, metrics) for kept, metrics in wanted.items()]


def _rows(
    kept: KeptRun,
    reference: Reference,
    truth: Truth,
    metrics: list[Metric],
    map_of: Probabilities | None = None,
) -> Rows:
    _, found = kept.score(reference, truth, metrics, map_of)
    case = reference.split, reference.case, kept.attributes(reference)
    return case_rows(*case, found, reference.labels, truth.spacing)


def _with_probabilities(
    kept: KeptRun, metrics: list[Metric], predict: Predictor | None, reference: Reference
) -> Rows:
    """From the weights, or from the prediction's file if that still gives the kept mask."""
    mask = kept.mask_file(reference)
    truth, predicted = reference.read(mask), read_kept(mask, reference.labels)
    if predict and reference.of_dataset:
        made = predict(reference.of_dataset)
        moved = np.count_nonzero(made.labels != predicted.reshape(made.labels.shape))
        if kept.parts[0].info.threshold is None and moved > max(
            np.count_nonzero(predicted) / 10, 100
        ):
            raise UserError(
                f"{kept.name} now predicts another mask for {reference.case}. Point --data at the "
                "images that it was scored on."
            )
        return _rows(kept, reference, truth, metrics, made.probability_maps(reference.labels))
    again, maps = reference.read_maps() if reference.read_maps else (predicted, None)
    if not np.array_equal(again.squeeze(), predicted.squeeze()):
        raise UserError(
            f"{kept.name}: the prediction's file for {reference.case} has changed since it was "
            "scored. Score it again, into a new arm."
        )
    return _rows(kept, reference, truth, metrics, maps or (lambda _: (predicted != 0).astype("f4")))


def _needs_probabilities(metrics: Sequence[Metric]) -> bool:
    return any(metric.formula.needs_probabilities for metric in metrics)


def _without_probabilities(kept: KeptRun, can_predict: bool) -> str | None:
    if kept.sources and kept.sources.data:
        if can_predict and kept.run.has_weights:
            return None
        return "its probabilities need its weights; remove the arm, and train it again"
    files = kept.sources.references if kept.sources else []
    cut = kept.run.info.threshold is not None
    if all(each.maps for each in files) or (cut and any(each.maps for each in files)):
        return None
    return "it was scored from labels; score its probability maps as a new arm"


def _lacking(kept: KeptRun, metrics: Sequence[Metric]) -> list[Metric]:
    """Those that some split lacks in today's definition."""
    newest = kept.scores.drop_duplicates(["split", "metric"], keep="last")
    definitions = newest["definition"].str.replace(r"(, v\d+), .*", r"\1", regex=True)

    def is_held(metric: Metric) -> bool:
        current = definitions.isin([metric.definition(True), metric.definition(False)])
        splits = newest.loc[current & (newest["metric"] == metric.name), "split"]
        return len(splits) == newest["split"].nunique() > 0

    return [metric for metric in metrics if not is_held(metric)]


def _drop_blocked(wanted: dict[KeptRun, list[Metric]], insist: bool, can_predict: bool) -> None:
    blocked = defaultdict(list)
    for kept in list(wanted):
        obstacle = kept.obstacle
        if not obstacle and _needs_probabilities(wanted[kept]):
            obstacle = _without_probabilities(kept, can_predict)
        if obstacle:
            blocked[obstacle].append(kept.name)
            del wanted[kept]
    lines = [f"Cannot rescore {some(names)}: {why}." for why, names in blocked.items()]
    if lines and (insist or not wanted):
        raise UserError(" ".join(lines))
    for line in lines:
        note(line)
