"""An evaluation as a record, with a case for each skeleton."""

from pathlib import Path

import numpy as np
import pandas as pd

from workbench.challenges.xpress.scoring import Evaluation
from workbench.files import array_digest, value_digest
from workbench.scoring.outside import arm_of_new_run, default_seed
from workbench.scoring.recording import ScoredRun, record_run
from workbench.store.record import SOURCE_GRID, Run
from workbench.store.writing import drafting, library_versions


def record(
    evaluation: Evaluation, store: Path, name: str, seed: int | None, deterministic: bool
) -> Run:
    seed = default_seed(store, name) if seed is None else seed
    arm = arm_of_new_run(store, name, seed, deterministic)
    scored = ScoredRun(_scores(evaluation).assign(reference=_reference_digest(evaluation)))
    facts = {"directions": dict.fromkeys(scored.rows["metric"], 1), "versions": library_versions()}
    with drafting(store) as draft:
        return record_run(store, draft, scored, arm.info, seed, arm.runs, **facts)


def _scores(evaluation: Evaluation) -> pd.DataFrame:
    numbers = np.flatnonzero(evaluation.skeletons.lengths)
    lengths, squares = evaluation.skeletons.lengths[numbers], evaluation.squared_runs[numbers]
    # A store averages cases equally, so `erl` carries each skeleton's weight in its value.
    values = {"run_length": squares / lengths, "erl": squares / lengths.mean()}
    cases = pd.DataFrame({"case": [f"skeleton-{number:05}" for number in numbers]})
    scores = pd.concat(
        cases.assign(metric=metric, value=value, definition=f"xpress {metric} in nm")
        for metric, value in values.items()
    )
    counts = dict.fromkeys(["tp", "fp", "fn"])
    return scores.assign(split="test", structure="axon", grid=SOURCE_GRID, status="ok", **counts)


def _reference_digest(evaluation: Evaluation) -> str:
    skeletons, region = evaluation.skeletons, evaluation.region
    edges = skeletons.edges[np.lexsort(skeletons.edges.T)]
    arrays = array_digest(skeletons.positions), array_digest(edges)
    return value_digest([region.offset, region.size, *arrays])
