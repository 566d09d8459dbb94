"""Finding the data that a recorded run was trained and scored on, and proving it the same."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from workbench.data.dataset import Dataset
from workbench.data.spec import DataSpec
from workbench.files import read_json
from workbench.messages import UserError
from workbench.store.arms import Arm
from workbench.store.record import SCORES_FILE, SOURCE_GRID, SOURCES_FILE, Part, Run
from workbench.store.store import Store, read_parquet
from workbench.sweep.arms import Datasets, arm_id, data_spec
from workbench.training.settings import group

DIGEST_LENGTH = 64


def has_pseudonyms(part: Part) -> bool:
    """An export that hides names also cuts its digests short, under a key that is not kept."""
    return len(part.info.evaluation) < DIGEST_LENGTH


class DataFinder:
    def __init__(self, store: Store, place: Path | None) -> None:
        self.evaluation = store.memory.get("evaluation")
        self.place = place and place.expanduser().absolute()
        self.datasets = Datasets()

    def find(self, arm: Arm, run: Run) -> tuple[Part, Dataset]:
        """The data, and the part of the record that was scored on its cases."""
        current = run.parts(self.evaluation)[0]
        dataset = self._load(arm, current)
        where = dataset.spec.manifest or dataset.spec.root or "the generated data"
        remedy = "Name the data as it was then with --data."
        # By the id, which an export keeps: it hides the data's own digest.
        codes = (each.info.training.code_digest for each in arm.runs if each.info.training)
        if all(arm_id(arm.settings, dataset.training_digest, code) != arm.id for code in codes):
            raise UserError(
                f"The training and validation cases of {where} are not those of {run.folder}. "
                + remedy
            )
        for part in run.all_parts():
            if _was_scored_on(part, dataset):
                return part, dataset
        raise UserError(f"The test cases of {where} are not those of {run.folder}. {remedy}")

    def _load(self, arm: Arm, part: Part) -> Dataset:
        if (sources := part.folder / SOURCES_FILE).exists():
            return self._load_from(DataSpec(**read_json(sources)["data"]))
        # An export does not hold what only changes scoring, but its scores show it.
        spec, scores = data_spec(group(arm.settings, "data")), _dice_rows(part)
        spec = replace(spec, test_cases=scores.query("split == 'test'")["case"].nunique())
        if spec.layout != "synthetic" and self.place is None:
            raise UserError("An exported store does not say where its data lies. Add --data PATH.")
        labels = map(str, self._load_from(spec).labels.names)
        names = dict(zip(labels, scores["structure"].unique(), strict=False))
        return self._load_from(replace(spec, structures=names))

    def _load_from(self, spec: DataSpec) -> Dataset:
        spec = spec.moved_to(self.place)
        place = spec.manifest or spec.root
        if place and not Path(place).exists():
            raise UserError(f"The data is not at {place}. Say where it lies with --data.")
        return self.datasets.load(spec)


def _dice_rows(part: Part) -> pd.DataFrame:
    scores = read_parquet(part.folder / SCORES_FILE).to_pandas()
    return scores[(scores["metric"] == "dice") & (scores["grid"] == SOURCE_GRID)]


def _was_scored_on(part: Part, dataset: Dataset) -> bool:
    if not has_pseudonyms(part):
        return part.info.evaluation == dataset.evaluation_digest
    rows = _dice_rows(part).query("split == 'test'")
    stored = (rows["tp"] + rows["fn"]).groupby(rows["case"]).sum()
    sizes = [int((case.read_reference() != 0).sum()) for case in dataset.split("test")]
    return sorted(stored) == sorted(sizes)
