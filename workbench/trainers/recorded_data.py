"""Finding the data that a recorded run was trained and scored on, and proving it the same."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import pandas as pd

from workbench.data.dataset import Dataset, load_dataset
from workbench.data.spec import DataSpec
from workbench.messages import UserError, note
from workbench.scoring.sources import Sources
from workbench.scoring.thresholds import ON_VAL, Threshold
from workbench.store.arms import FROM_FILE, Arm
from workbench.store.record import SOURCE_GRID, Part, Run
from workbench.store.store import Store
from workbench.store.writing import refuse_reserved
from workbench.trainers.catalogue import identifying_settings
from workbench.trainers.identity import arm_id
from workbench.trainers.running import evaluation_of
from workbench.training.settings import group

DIGEST_LENGTH = 64
SPLITS_FILE = "splits_final.json"  # an export does not say which file listed its folds


Scored = tuple[tuple[str, str], ...]  # the split and name of each case outside train


def scored_cases(dataset: Dataset) -> Scored:
    """What lets a worker load the same cases, however they were drawn."""
    return tuple((case.split, case.name) for case in dataset.split("val", "test"))


def has_pseudonyms(part: Part) -> bool:
    """An export that hides names also cuts its digests short, under a key that is not kept."""
    return len(part.info.evaluation) < DIGEST_LENGTH


def asked_threshold(part: Part) -> Threshold:
    return ON_VAL if part.info.threshold_on_val else part.info.threshold


class Datasets:
    """Loads each data set once, however many arms use it."""

    def __init__(self) -> None:
        self.loaded: dict[str, Dataset] = {}
        self.note_once = cache(note)

    def load(self, spec: DataSpec, scored: Scored = ()) -> Dataset:
        if (key := repr((spec, scored))) not in self.loaded:
            dataset = self.loaded[key] = load_dataset(spec, scored)
            attributes = {name for case in dataset.cases for name in case.attributes}
            refuse_reserved(attributes, spec.manifest)
            for line in dataset.notes:
                self.note_once(line)
        return self.loaded[key]

    def as_drawn_for(self, arm: Arm, part: Part, spec: DataSpec) -> Dataset | None:
        """The data as an earlier release drew it for this arm, if all its cases are still there."""
        if spec.folds or has_pseudonyms(part):
            return None
        rows = part.scores().select(["split", "case"]).to_pylist()
        try:
            dataset = self.load(spec, tuple(sorted({(r["split"], r["case"]) for r in rows})))
        except UserError:
            return None
        return dataset if _was_trained_on(arm, dataset) else None


class DataFinder:
    def __init__(self, store: Store, place: Path | None) -> None:
        self.evaluation = store.info.evaluation
        self.place = place and place.expanduser().absolute()
        self.datasets = Datasets()

    def find(self, arm: Arm, run: Run) -> tuple[Part, Dataset]:
        """The data, and the part of the record that was scored on its cases."""
        current = run.parts(self.evaluation)[0]
        dataset = self._load(arm, current)
        if not _was_trained_on(arm, dataset):
            dataset = self.datasets.as_drawn_for(arm, current, dataset.spec) or dataset
        where = dataset.spec.manifest or dataset.spec.root or "the generated data"
        remedy = "Name the data as it was then with --data."
        if not _was_trained_on(arm, dataset):
            raise UserError(
                f"The training and validation cases of {where} are not those of {run.folder}. "
                + remedy
            )
        for part in run.all_parts():
            if _was_scored_on(part, dataset):
                return part, dataset
        raise UserError(f"The test cases of {where} are not those of {run.folder}. {remedy}")

    def _load(self, arm: Arm, part: Part) -> Dataset:
        if (sources := Sources.of(part.folder)) and sources.data:
            return self._load_from(replace(sources.data, fold=None))
        # An export does not hold what only changes scoring, but its scores show it.
        config, scores = group(arm.settings, "data"), _dice_rows(part)
        if config.get("folds") == FROM_FILE:
            config["folds"] = str((self.place or Path()) / SPLITS_FILE)
        tested = scores.query("split == 'test'")["case"].nunique()
        spec = replace(DataSpec.from_config(config), test_cases=tested or None)
        if spec.layout != "synthetic" and self.place is None:
            raise UserError("An exported store does not say where its data lies. Add --data PATH.")
        plain, scored = self._load_from(spec), list(scores["structure"].unique())
        if set(scored) <= set(plain.labels.structures.values()) or plain.labels.regions:
            return plain
        names = dict(zip(map(str, plain.labels.names), scored, strict=False))
        return self._load_from(replace(spec, structures=names))

    def _load_from(self, spec: DataSpec) -> Dataset:
        spec = spec.moved_to(self.place)
        place = spec.manifest or spec.root
        if place and not Path(place).exists():
            raise UserError(f"The data is not at {place}. Say where it lies with --data.")
        return self.datasets.load(spec)


def _was_trained_on(arm: Arm, dataset: Dataset) -> bool:
    """An export hides the data's digest, but keeps the id that was made of it."""
    data, forms = dataset.training_digest, (identifying_settings(arm.info), arm.settings)
    codes = {run.info.training.code_digest or "" for run in arm.runs if run.info.training}
    ids = (arm_id(settings, data, code) for settings in forms for code in codes)
    return arm.info.data_digest == data or arm.id in ids


def _dice_rows(part: Part) -> pd.DataFrame:
    scores = part.scores().to_pandas()
    return scores[(scores["metric"] == "dice") & (scores["grid"] == SOURCE_GRID)]


def _was_scored_on(part: Part, dataset: Dataset) -> bool:
    if not has_pseudonyms(part):
        return part.info.evaluation == evaluation_of(dataset, asked_threshold(part))
    rows = _dice_rows(part).query("split == 'test'")
    stored = (rows["tp"] + rows["fn"]).groupby(rows["case"]).sum()
    sizes = [int((case.read_reference() != 0).sum()) for case in dataset.split("test")]
    return sorted(stored) == sorted(sizes)
