"""Masks for new images, from the kept weights of one run or of a seed's folds."""

import zipfile
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from workbench.data.images import group_channels
from workbench.data.pairing import name_files
from workbench.files import replacing
from workbench.formats.extensions import is_series, stem
from workbench.formats.geometry import Geometry
from workbench.formats.images import label_extension, write_labels
from workbench.messages import UserError, count, note, some
from workbench.scoring.workers import with_progress
from workbench.store.record import Run, describe_run
from workbench.store.store import Store
from workbench.trainers.identity import Code
from workbench.trainers.inputs import Inputs

if TYPE_CHECKING:
    from workbench.trainers.ensemble import Ensemble

MOST_SHOWN = 5

Sources = Mapping[Path, Sequence[Path]]  # each mask to write, and the files of its image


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
    _refuse_overwriting(sources, out, store, overwrite, probabilities)
    from workbench.trainers.ensemble import Ensemble  # with torch, so only after the checks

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
            "Code that this run used has changed or is missing. If it defines the model, the masks "
            "may differ from those of the trained run."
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


def _write_probabilities(path: Path, planes: Sequence[np.ndarray]) -> None:
    """As nnU-Net does: class, z, y, x. NumPy's own compression is far slower, and saves little."""
    stacked = np.stack([plane[None] if plane.ndim == 2 else plane.T for plane in planes])
    with (
        replacing(path) as draft,
        zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("probabilities.npy", "w", force_zip64=True) as file,
    ):
        np.lib.format.write_array(file, stacked)


def _refuse_overwriting(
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


def _write_masks(ensemble: "Ensemble", sources: Sources, probabilities: bool) -> list[str]:
    """Predict each image while the next is read and the last is written. Returns the refusals."""
    white = ensemble.labels == [1] and not ensemble.inputs.background

    def write(
        mask: Path, geometry: Geometry | None, labels: np.ndarray, planes: list[np.ndarray]
    ) -> None:
        with replacing(mask) as draft:
            write_labels(draft, labels, geometry, white)
        if planes:
            _write_probabilities(_probability_file(mask), planes)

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
