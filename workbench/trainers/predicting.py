"""Masks for new images, from the kept weights of one run or of a seed's folds."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from statistics import mean

import numpy as np

from workbench.data.images import group_channels, read_channels, spaced
from workbench.data.labels import Labels
from workbench.data.pairing import name_files
from workbench.files import replacing
from workbench.formats.extensions import is_series, stem
from workbench.formats.geometry import Geometry
from workbench.formats.images import label_extension, write_labels
from workbench.messages import UserError, count, note, some
from workbench.scoring.workers import with_progress
from workbench.store.record import WEIGHTS_FILE, Run, describe_run
from workbench.store.store import Store
from workbench.trainers.catalogue import trainer_of
from workbench.trainers.identity import Code
from workbench.trainers.inputs import Inputs

MOST_SHOWN = 5

Sources = Mapping[Path, Sequence[Path]]  # each mask to write, and the files of its image


class Ensemble:
    """Runs whose probabilities are averaged."""

    def __init__(self, store: Store, runs: Sequence[Run], device: str) -> None:
        trainer = trainer_of(runs[0].info.arm)
        self.models = [trainer.load(run.folder / WEIGHTS_FILE, None, device) for run in runs]
        self.labels, self.inputs = self.models[0].labels, Inputs.read(runs[0].folder)
        cuts = [run.parts(store.info.evaluation)[0].info.threshold for run in runs]
        self.threshold = mean(cut or 0.5 for cut in cuts) if any(cuts) else None
        if self.threshold:
            note(f"Cutting probabilities at {self.threshold:.3g}, as the store's scores do.")

    def read(self, paths: Sequence[Path]) -> tuple[np.ndarray, Geometry | None, Geometry | None]:
        """The image, the geometry that the arm sees, and the file's own, which its mask gets."""
        inputs, (image, own) = self.inputs, read_channels(paths, self.inputs.dims)
        if image.ndim - 1 != inputs.dims:
            raise UserError(
                f"{paths[0]} is {image.ndim - 1}-D, and the arm is trained in {inputs.dims}-D."
            )
        seen = spaced(inputs.spacing, inputs.dims, paths[0], own) if inputs.spacing else own
        if inputs.spaced and not seen:
            raise UserError(
                f"{paths[0]} gives no voxel size, and the arm works in millimetres. "
                "Save it with its spacing, as the training images were."
            )
        return self.models[0].prepare(image, paths[0]), seen if inputs.spaced else None, own

    def predict(
        self, image: np.ndarray, geometry: Geometry | None, with_probabilities: bool
    ) -> tuple[np.ndarray, np.ndarray | None]:
        first, *others = self.models
        alone, made = not (others or self.threshold), first.predict(image, geometry, "")
        labels, planes = made.labels, None
        if with_probabilities or not alone:
            planes = made.class_probabilities()
            for model in others:
                planes += model.predict(image, geometry, "").class_probabilities()
            planes /= len(self.models)
            if not alone:
                classes = planes[1] > self.threshold if self.threshold else planes.argmax(0)
                values = np.array([0, *self.labels], np.min_scalar_type(max(self.labels)))
                labels = values[classes.astype(np.uint8)]
        stored = Labels(background=self.inputs.background).as_stored(labels)
        return stored, planes if with_probabilities else None


def predict(
    store: Store,
    arm: str,
    images: Sequence[Path],
    out: Path,
    seed: int | None = None,
    overwrite: bool = False,
    fold: str | None = None,
    probabilities: bool = False,
    device: str = "auto",
) -> list[Path]:
    """Write a mask for each image. One that cannot be used is reported after the rest are done."""
    runs = chosen_runs(store, arm, seed, fold)
    sources = _sources(images, out, Inputs.read(runs[0].folder))
    _guard_files(sources, out, store, overwrite, probabilities)
    if refusals := _write_masks(Ensemble(store, runs, device), sources, probabilities):
        done = len(sources) - len(refusals)
        lines = [f"{count(len(refusals), 'image')} got no mask, and {done:,} did:"]
        lines = lines * (len(sources) > 1) + refusals[:MOST_SHOWN]
        raise UserError("\n  ".join(lines + ["..."] * (len(refusals) > MOST_SHOWN)))
    return list(sources)


def chosen_runs(store: Store, name: str, seed: int | None, fold: str | None) -> list[Run]:
    arm = store.arm(name)
    if not arm.trainer:
        raise UserError(f"'{name}' was {arm.info.kind}, so it has no weights. Name a trained arm.")
    if not arm.runs:
        raise UserError(f"'{name}' has no finished run. Repeat its sweep.")
    folds = [each for each in arm.folds if fold is None or each.casefold() == fold.casefold()]
    if fold is not None and not folds:
        held = f"only {some(arm.folds, 12)}" if arm.folds else "as it was swept without folds"
        raise UserError(f"--fold: '{name}' has no fold {fold}, {held}.")
    seeds = list(dict.fromkeys(run.seed for run in arm.runs))
    if seed is None:
        seed = (arm.seeds or seeds)[0]
        if len(seeds) > 1:
            note(f"Using seed {seed}; --seed picks another.")
    elif seed not in seeds:
        raise UserError(f"--seed: '{name}' has no seed {seed}, only {some(seeds, 12)}.")
    runs = [run for run in arm.runs if run.seed == seed and run.fold in (*folds, None)]
    if lacking := [each for each in folds if all(run.fold != each for run in runs)]:
        raise UserError(
            f"Seed {seed} of '{name}' lacks fold {some(lacking)}. Repeat its sweep, or name a "
            "finished fold with --fold."
        )
    if len(runs) > 1:
        note(f"Averaging {len(runs)} folds; --fold picks one.")
    for run in runs:
        if run.info.collapsed:
            said = describe_run(run.seed, run.fold)
            note(f"The run at {said} predicted nothing, or nearly everything, on its own cases.")
    if not all(map(Code.of(arm.info).made, runs)):
        note(
            "Some code behind this run has changed or is absent. If the model's, masks may differ."
        )
    return runs


def _sources(images: Sequence[Path], out: Path, inputs: Inputs) -> Sources:
    files: dict[str, Path] = {}
    for given in images:
        if not given.exists():
            raise UserError(f"{given} does not exist. Check the path.")
        is_folder = given.is_dir() and not is_series(given)
        for path in name_files(given).values() if is_folder else [given]:
            # Some file systems ignore letter case.
            if (other := files.setdefault(stem(path).casefold(), path)) != path:
                raise UserError(f"{other} and {path} would share a mask's name. Rename one.")
    named = {stem(path): path for path in files.values()}
    cases: Mapping[str, Sequence[Path]] = {name: [path] for name, path in named.items()}
    if inputs.channel_files > 1 or (
        inputs.channel_files and all(n.endswith("_0000") for n in named)
    ):
        cases = group_channels(named)
    return {
        out / (name + label_extension(paths[0], inputs.dims)): paths
        for name, paths in cases.items()
    }


def _probability_file(mask: Path) -> Path:
    return mask.with_name(f"{stem(mask)}.npz")


def _guard_files(
    sources: Sources, out: Path, store: Store, overwrite: bool, probabilities: bool
) -> None:
    def identity(path: Path) -> tuple[int, int]:
        status = path.stat()
        return status.st_dev, status.st_ino

    if out.exists() and not out.is_dir():
        raise UserError(f"--out: {out} is a file. Name a folder.")
    records = {run.folder.resolve() for arm in store.versions for run in arm.runs}
    if records & {out.resolve(), *out.resolve().parents}:
        raise UserError(f"--out: {out} is part of a record, which never changes. Name another.")
    wanted = [*sources, *(map(_probability_file, sources) if probabilities else [])]
    taken = [path for path in wanted if path.exists()]
    inputs = {identity(path) for paths in sources.values() for path in paths}
    if originals := [mask for mask in taken if identity(mask) in inputs]:
        raise UserError(
            f"--out: masks would replace the images {some(originals, 3)}. Name another."
        )
    if taken and not overwrite:
        raise UserError(
            f"--out: {out} already holds {some(mask.name for mask in taken)}. "
            "Name another folder, or pass --overwrite."
        )


def _write_masks(ensemble: Ensemble, sources: Sources, probabilities: bool) -> list[str]:
    """Predict each image while the next is read and the last is written. Returns the refusals."""
    white = ensemble.labels == [1] and not ensemble.inputs.background

    def write(
        mask: Path, geometry: Geometry | None, labels: np.ndarray, planes: np.ndarray | None
    ) -> None:
        with replacing(mask) as draft:
            write_labels(draft, labels, geometry, white)
        if planes is not None:
            as_nnunet = planes[:, None] if labels.ndim == 2 else planes.swapaxes(1, 3)
            with replacing(_probability_file(mask)) as draft, draft.open("wb") as file:
                np.savez_compressed(file, probabilities=as_nnunet)

    refusals, upcoming = [], iter(sources.values())
    writing: Future[None] | None = None
    with ThreadPoolExecutor(2) as pool:
        reading = pool.submit(ensemble.read, next(upcoming))
        for mask in with_progress(sources, "Predicting", len(sources)):
            read = reading
            if following := next(upcoming, None):
                reading = pool.submit(ensemble.read, following)
            try:
                image, seen, own = read.result()
            except UserError as error:
                refusals.append(str(error))
                continue
            made = ensemble.predict(image, seen, probabilities)
            if writing:
                writing.result()  # so that masks do not pile up, and a full disk stops the work
            writing = pool.submit(write, mask, own, *made)
    if writing:
        writing.result()
    return refusals
