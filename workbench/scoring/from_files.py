"""Recording predictions that were made elsewhere and saved as files."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from workbench.messages import UserError, some
from workbench.scoring.case_files import FilePair
from workbench.scoring.cases import Scored, score_cases
from workbench.scoring.copies import refuse_copies
from workbench.scoring.kept import find_kept, keep_prediction, kept_mask
from workbench.scoring.outside import arm_of_new_run, with_settings
from workbench.scoring.pairs import ScoreOptions
from workbench.scoring.recording import ScoredRun
from workbench.scoring.sources import Sources
from workbench.scoring.spacing import require_one_spacing
from workbench.scoring.stored_cases import as_stored, first_seed
from workbench.scoring.thresholds import DEFAULT
from workbench.scoring.whole_set import Cases
from workbench.store.arms import Arm
from workbench.store.layout import arm_folder, record_folder
from workbench.store.record import HISTORY_FILE, Run
from workbench.store.store import Store
from workbench.store.writing import drafting, library_versions, publish_together, sole_importer

_NO_SPLIT = "unsorted"  # where masks wait until the store has said which split each belongs to


@dataclass(frozen=True)
class Destination:
    store: Path
    arm: str
    seed: int = 1
    deterministic: bool = False
    split: str | None = None  # by default what the store says of each case, or else test
    threshold_on_val: bool = False
    settings: Mapping[str, Any] | None = None
    history: pd.DataFrame | None = None


def record_files(
    cases: Sequence[FilePair], options: ScoreOptions, into: Destination
) -> tuple[list[Run], Scored]:
    """Score the cases into a new run, or one for each fold. Returns them, with their scores."""
    folds = {files.fold for files in cases}
    arm = arm_of_new_run(into.store, into.arm, into.seed, into.deterministic, folds)
    arm = with_settings(arm, into.settings) if into.settings else arm
    with ExitStack() as stack:
        masks = stack.enter_context(drafting(into.store))
        scored = score_cases(cases, options, partial(keep_prediction, masks, _NO_SPLIT))
        store = Store(into.store)
        stored = as_stored(store, scored.cases, options, into.split if None in folds else "cv")
        scored = Scored(list(stored.values()), scored.notes)
        threshold = _threshold(scored.cases, options)
        _refuse_unlike(store, arm, scored, into, threshold)
        drafts, versions = {}, library_versions("nibabel")
        for fold in sorted({files.fold for files, _ in scored.cases}, key=str):
            own = {key: case for key, case in stored.items() if case[0].fold == fold}
            draft = stack.enter_context(drafting(into.store))
            _sort_masks(masks, draft, {key: files for key, (files, _) in own.items()})
            if into.history is not None:
                into.history.to_parquet(draft / HISTORY_FILE, index=False)
            result = _scored_run(list(own.values()), options)
            on_val = into.threshold_on_val
            result = replace(result, threshold=threshold, threshold_on_val=on_val)
            drafts[draft] = result.write(draft, arm.info, into.seed, fold=fold, versions=versions)
        with sole_importer(into.store):
            held = [run for each in Store(into.store).versions for run in each.runs]
            unlike = [run for run in held if run.info.arm.id == arm.id]
            keyed = {(info.seed, info.fold): draft for draft, info in drafts.items()}
            refuse_copies(arm.info.label, unlike, keyed)
            publish_together(into.store, list(drafts.items()))
    homes = arm_folder(into.store, arm.info)
    return [Run.open(record_folder(homes, *key)) for key in keyed], scored


def validation_cases(
    store: Path, cases: Sequence[FilePair], options: ScoreOptions
) -> list[FilePair]:
    """Those that the store's arms were validated on, which it knows by their references."""
    if not store.is_dir():
        return []
    scored = score_cases(cases, replace(options, metrics=[], threshold=DEFAULT))
    stored = as_stored(Store(store), scored.cases, options, None, lambda _: None)
    return [files for files in cases if files.key in stored and stored[files.key][0].split == "val"]


def _scored_run(cases: Cases, options: ScoreOptions) -> ScoredRun:
    pixels = sum(pair.extent.voxels * max(len(pair.labels.regions), 1) for _, pair in cases)
    rows = pd.DataFrame(Scored(list(cases), []).rows())
    return ScoredRun(rows, pixels, Sources.of_files(cases, options))


def _threshold(cases: Cases, options: ScoreOptions) -> float | None:
    if not any(pair.decoding.cut for _, pair in cases):
        return None
    return DEFAULT if options.threshold is None else options.threshold


def _refuse_unlike(
    store: Store, arm: Arm, scored: Scored, into: Destination, threshold: float | None
) -> None:
    """Refuse runs that could not be averaged with their arm's others, or set against the rest."""
    if any(pair.spacing for _, pair in scored.cases):
        held = store.scores([replace(each, runs=first_seed(each)) for each in store.arms])
        own = pd.DataFrame(scored.rows()).assign(arm=arm.info.label, seed=into.seed)
        require_one_spacing(pd.concat([held, own]) if len(held) else own)
    ours = "val" if into.threshold_on_val else threshold
    for run in arm.runs:
        theirs = "val" if run.info.threshold_on_val else run.info.threshold
        if None not in (ours, theirs) and ours != theirs:
            raise UserError(
                f"{store.path} holds '{arm.info.label}' with --threshold {theirs}, and this run "
                f"has {ours}. The threshold is part of the method: use the same, or another --arm."
            )
    if siblings := [run for run in arm.runs if run.seed == into.seed]:
        taken = set(store.scores([replace(arm, runs=siblings)])["case"])
        if twice := sorted(taken & {files.case for files, _ in scored.cases}):
            raise UserError(
                f"Another fold of '{arm.info.label}' at seed {into.seed} already scores "
                f"{some(twice, 3)}, and folds share no case. Choose another --seed or --arm."
            )


def _sort_masks(masks: Path, draft: Path, cases: Mapping[str, FilePair]) -> None:
    """Move each kept mask from the key that it was scored under to its split and stored name."""
    uses = Counter((files.split, files.key) for files in cases.values())
    if repeated := [key for (_, key), times in uses.items() if times > 1]:
        raise UserError(f"Several files are the case {some(repeated)}. Keep one of each.")
    for key, files in cases.items():
        waiting = find_kept(masks, _NO_SPLIT, key)
        suffix = ".png" if waiting.suffix == ".png" else ".nii.gz"
        home = kept_mask(draft, files.split, files.key, suffix)
        home.parent.mkdir(parents=True, exist_ok=True)
        waiting.rename(home)
