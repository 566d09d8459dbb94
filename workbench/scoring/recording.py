"""Outside predictions as a record."""

import os
import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from workbench.files import read_json, value_digest, write_json
from workbench.formats.geometry import spell_sides
from workbench.messages import UserError, some
from workbench.scoring.cases import Scored, score_cases
from workbench.scoring.copies import refuse_copies
from workbench.scoring.kept import find_kept, keep_prediction
from workbench.scoring.outside import arm_of_new_run
from workbench.scoring.pairs import Settings
from workbench.scoring.rows import case_rows, kept_mask
from workbench.scoring.sources import CaseFiles
from workbench.scoring.stored_cases import Placed, place_cases
from workbench.store.record import SOURCES_FILE, Run, RunInfo
from workbench.store.store import Store
from workbench.store.writing import (
    drafting,
    library_versions,
    publish,
    refuse_reserved,
    write_scores,
)

_UNPLACED = "unplaced"  # where masks wait until the store has said which split each belongs to


@dataclass(frozen=True)
class Destination:
    store: Path
    arm: str
    seed: int = 1
    deterministic: bool = False
    split: str | None = None  # by default what the store says of each case, or else test


def record_cases(
    cases: Sequence[CaseFiles], settings: Settings, into: Destination
) -> tuple[Run, Scored]:
    """Score the cases into a new run. Returns it, with the scores that it holds."""
    arm = arm_of_new_run(into.store, into.arm, into.seed, into.deterministic).info
    refuse_reserved({key for files in cases for key in files.attributes}, "The cases' attributes")
    with drafting(into.store) as draft:
        scored = score_cases(cases, settings, partial(keep_prediction, draft, _UNPLACED))
        store = Store(into.store)
        placed = place_cases(store, scored.cases, settings, into.split)
        sources = _sources(placed, settings)
        _refuse_other_spacings(store, sources)
        _move_masks(draft, placed)
        rows = pd.DataFrame(
            row
            for each in placed
            for row in case_rows(
                each.split,
                each.files.case,
                each.files.attributes,
                each.pair.structures,
                each.pair.names,
            )
        )
        write_scores(draft, rows, arm.label, into.seed)
        held = [run for each in store.versions if each.id == arm.id for run in each.runs]
        refuse_copies(arm.label, held, {into.seed: draft})
        write_json(draft / SOURCES_FILE, sources)
        shown = rows.loc[rows["tp"] + rows["fn"] > 0, ["split", "case", "reference"]]
        info = RunInfo(
            arm,
            into.seed,
            evaluation=value_digest(sorted(set(shown.itertuples(index=False, name=None)))),
            collapsed=not (rows["tp"] + rows["fp"]).any(),
            versions=library_versions("nibabel"),
        )
        run = publish(into.store, draft, info)
    splits = {each.files.case: each.split for each in placed}
    return run, Scored([(each.files, each.pair) for each in placed], scored.notes, splits)


def _refuse_other_spacings(store: Store, sources: dict[str, Any]) -> None:
    """A reference's digest leaves its spacing out, so no table could tell the scores apart."""

    def spacings(sources: dict[str, Any]) -> dict[tuple[str, str, str | None], list[float]]:
        spaced = (each for each in sources.get("references", []) if each["spacing"])
        return {(r["split"], r["case"], r["structure"]): sorted(r["spacing"]) for r in spaced}

    ours = spacings(sources)
    for run in (arm.runs[0] for arm in store.arms if ours and arm.runs):
        path = run.folder / SOURCES_FILE
        for key, held in spacings(read_json(path) if path.exists() else {}).items():
            if len(own := ours.get(key, held)) != len(held) or not np.allclose(own, held, 1e-3):
                raise UserError(
                    f"{key[1]} has the spacing {spell_sides(own)} mm here, and had "
                    f"{spell_sides(held)} for {run.info.arm.label}, so their distances would not "
                    "compare. Give the same --spacing and references, or choose another store."
                )


def _move_masks(draft: Path, placed: Sequence[Placed]) -> None:
    uses = Counter((each.split, each.files.key) for each in placed)
    if repeated := [key for (_, key), times in uses.items() if times > 1]:
        raise UserError(f"Several files are the case {some(repeated)}. Keep one of each.")
    for each in placed:
        waiting = find_kept(draft, _UNPLACED, each.scored_as.key)
        suffix = ".png" if waiting.suffix == ".png" else ".nii.gz"
        home = kept_mask(draft, each.split, each.files.key, suffix)
        home.parent.mkdir(exist_ok=True)
        waiting.rename(home)
    shutil.rmtree(kept_mask(draft, _UNPLACED, "any").parent)


def _sources(placed: Sequence[Placed], settings: Settings) -> dict[str, Any]:
    """Where the references lie and how they were read, for `rescore`."""
    paths = [Path(os.path.abspath(each.files.reference)) for each in placed]  # noqa: PTH100
    root = Path(os.path.commonpath([path.parent for path in paths]))
    shared = next((each.pair.labels for each in placed if each.files.structure is None), None)
    return {
        "root": str(root),
        "names": shared.names if shared else {},
        "binary": bool(shared and shared.binary),
        "known": sorted(settings.known),
        "colours": dict(settings.colours),
        "spacing": settings.spacing,
        "references": [
            {
                "split": each.split,
                "case": each.files.case,
                "structure": each.files.structure,
                "file": path.relative_to(root).as_posix(),
                "spacing": each.pair.spacing,
            }
            for each, path in zip(placed, paths, strict=True)
        ],
    }
