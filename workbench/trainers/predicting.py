"""Masks for new images, from a record's kept weights."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np

from workbench.data.pairing import name_files
from workbench.files import replacing
from workbench.formats.extensions import stem
from workbench.formats.pictures import read_image
from workbench.messages import UserError, count, note, some
from workbench.scoring.kept import save_mask
from workbench.scoring.workers import with_progress
from workbench.store.record import WEIGHTS_FILE, Run
from workbench.store.store import Store
from workbench.trainers.catalogue import trainer_of
from workbench.trainers.identity import Code

MOST_SHOWN = 5


def predict(
    store: Store,
    arm: str,
    images: Sequence[Path],
    out: Path,
    seed: int | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Write a mask for each image. One that cannot be used is reported after the rest are done."""
    run = _chosen_run(store, arm, seed)
    sources = _sources(images, out)
    _guard_files(sources, out, store, overwrite)
    if refusals := _write_masks(run, sources):
        done = len(sources) - len(refusals)
        lines = [f"{count(len(refusals), 'image')} got no mask, and {done:,} did:"]
        lines = lines * (len(sources) > 1) + refusals[:MOST_SHOWN]
        raise UserError("\n  ".join(lines + ["..."] * (len(refusals) > MOST_SHOWN)))
    return list(sources)


def _chosen_run(store: Store, name: str, seed: int | None) -> Run:
    arm = store.arm(name)
    if not arm.trainer:
        raise UserError(f"'{name}' was {arm.info.kind}, so it has no weights. Name a trained arm.")
    if not arm.runs:
        raise UserError(f"'{name}' has no finished run. Repeat its sweep.")
    runs = [run for run in arm.runs if seed in (None, run.seed)]
    if not runs:
        seeds = some((run.seed for run in arm.runs), 12)
        raise UserError(f"--seed: '{name}' has no seed {seed}, only {seeds}.")
    run = runs[0]
    if len(runs) > 1:
        note(f"Using seed {run.seed}; --seed picks another.")
    if run.info.collapsed:
        note(f"Seed {run.seed} predicted nothing, or nearly everything, on its own cases.")
    if not Code.of(arm.info).made(run):
        note(
            "Some code behind this run has changed or is absent. If the model's, masks may differ."
        )
    return run


def _sources(images: Sequence[Path], out: Path) -> dict[Path, Path]:
    """The image of each mask that is to be written."""
    sources: dict[str, Path] = {}
    for given in images:
        if not given.exists():
            raise UserError(f"{given} does not exist. Check the path.")
        for path in name_files(given).values() if given.is_dir() else [given]:
            # Some file systems ignore letter case.
            if (other := sources.setdefault(stem(path).casefold(), path)) != path:
                raise UserError(f"{other} and {path} would share a mask's name. Rename one.")
    return {out / f"{stem(path)}.png": path for path in sources.values()}


def _guard_files(sources: Mapping[Path, Path], out: Path, store: Store, overwrite: bool) -> None:
    def identity(path: Path) -> tuple[int, int]:
        status = path.stat()
        return status.st_dev, status.st_ino

    if out.exists() and not out.is_dir():
        raise UserError(f"--out: {out} is a file. Name a folder.")
    records = {run.folder.resolve() for arm in store.versions for run in arm.runs}
    if records & {out.resolve(), *out.resolve().parents}:
        raise UserError(f"--out: {out} is part of a record, which never changes. Name another.")
    taken = [mask for mask in sources if mask.exists()]
    inputs = set(map(identity, sources.values()))
    if originals := [mask for mask in taken if identity(mask) in inputs]:
        raise UserError(
            f"--out: masks would replace the images {some(originals, 3)}. Name another."
        )
    if taken and not overwrite:
        raise UserError(
            f"--out: {out} already holds {some(mask.name for mask in taken)}. "
            "Name another folder, or pass --overwrite."
        )


def _write_masks(run: Run, sources: Mapping[Path, Path]) -> list[str]:
    """Predict each image while the next is read and the last is written. Returns the refusals."""
    model = trainer_of(run.info.arm).load(run.folder / WEIGHTS_FILE, None)

    def read(path: Path) -> np.ndarray:
        return model.prepare(read_image(path), path)

    def write(mask: Path, labels: np.ndarray) -> None:
        with replacing(mask) as draft:
            save_mask(draft, labels, model.labels == [1])

    refusals, upcoming = [], iter(sources.values())
    writing: Future[None] | None = None
    with ThreadPoolExecutor(2) as pool:
        reading = pool.submit(read, next(upcoming))
        for mask in with_progress(sources, "Predicting", len(sources)):
            image = reading
            if following := next(upcoming, None):
                reading = pool.submit(read, following)
            try:
                seen = image.result()
            except UserError as error:
                refusals.append(str(error))
                continue
            labels = model.predict(seen, mask.stem).labels
            if writing:
                writing.result()  # so that masks do not pile up, and a full disk stops the work
            writing = pool.submit(write, mask, labels)
    if writing:
        writing.result()
    return refusals
