"""Recording predictions that were made elsewhere and saved as files."""

import os
import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import pandas as pd

from workbench.messages import UserError, some
from workbench.scoring.case_files import FilePair
from workbench.scoring.cases import Scored, score_cases
from workbench.scoring.kept import find_kept, keep_prediction, kept_mask
from workbench.scoring.outside import arm_of_new_run
from workbench.scoring.pairs import ScoreOptions
from workbench.scoring.recording import ScoredRun, record_run
from workbench.scoring.sources import ReferenceFile, Sources
from workbench.scoring.spacing import require_one_spacing
from workbench.scoring.stored_cases import as_stored
from workbench.scoring.whole_set import Cases
from workbench.store.record import Run
from workbench.store.store import Store
from workbench.store.writing import drafting, library_versions

_NO_SPLIT = "unsorted"  # where masks wait until the store has said which split each belongs to


@dataclass(frozen=True)
class Destination:
    store: Path
    arm: str
    seed: int = 1
    deterministic: bool = False
    split: str | None = None  # by default what the store says of each case, or else test


def record_files(
    cases: Sequence[FilePair], options: ScoreOptions, into: Destination
) -> tuple[Run, Scored]:
    """Score the cases into a new run. Returns it, with the scores that it holds."""
    arm = arm_of_new_run(into.store, into.arm, into.seed, into.deterministic).info
    with drafting(into.store) as draft:
        scored = score_cases(cases, options, partial(keep_prediction, draft, _NO_SPLIT))
        store = Store(into.store)
        stored = as_stored(store, scored.cases, options, into.split)
        _sort_masks(draft, {key: files for key, (files, _) in stored.items()})
        scored = Scored(list(stored.values()), scored.notes)
        pixels = sum(pair.extent.voxels for _, pair in scored.cases)
        result = ScoredRun(pd.DataFrame(scored.rows()), pixels, _sources(scored.cases, options))
        if any(pair.spacing for _, pair in scored.cases):
            held = store.scores([replace(each, runs=each.runs[:1]) for each in store.arms])
            own = result.rows.assign(arm=arm.label, seed=into.seed)
            require_one_spacing(pd.concat([held, own]) if len(held) else own)
        runs = [run for each in store.versions if each.id == arm.id for run in each.runs]
        versions = library_versions("nibabel")
        run = record_run(into.store, draft, result, arm, into.seed, runs, versions=versions)
    return run, scored


def _sort_masks(draft: Path, cases: Mapping[str, FilePair]) -> None:
    """Move each kept mask from the key that it was scored under to its split and stored name."""
    uses = Counter((files.split, files.key) for files in cases.values())
    if repeated := [key for (_, key), times in uses.items() if times > 1]:
        raise UserError(f"Several files are the case {some(repeated)}. Keep one of each.")
    for key, files in cases.items():
        waiting = find_kept(draft, _NO_SPLIT, key)
        suffix = ".png" if waiting.suffix == ".png" else ".nii.gz"
        home = kept_mask(draft, files.split, files.key, suffix)
        home.parent.mkdir(exist_ok=True)
        waiting.rename(home)
    shutil.rmtree(kept_mask(draft, _NO_SPLIT, "any").parent)


def _sources(cases: Cases, options: ScoreOptions) -> Sources:
    paths = [Path(os.path.abspath(files.reference)) for files, _ in cases]  # noqa: PTH100
    root = Path(os.path.commonpath([path.parent for path in paths]))
    shared = next((pair.labels for files, pair in cases if files.structure is None), None)
    return Sources(
        references=[
            ReferenceFile(f.split, f.case, f.structure, at.relative_to(root).as_posix(), p.spacing)
            for (f, p), at in zip(cases, paths, strict=True)
        ],
        root=str(root),
        names=shared.names if shared else {},
        binary=bool(shared and shared.binary),
        known=sorted(options.known),
        colours=dict(options.colours),
        spacing=options.spacing,
    )
