"""A trained arm as a program: its weights, and the code that predicts with them."""

import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from workbench.files import shipped
from workbench.messages import UserError
from workbench.store.layout import arm_folder, record_folder
from workbench.store.manifests import ArmInfo, RunInfo, write_manifest
from workbench.store.record import RUN_FILE, WEIGHTS_FILE, Run
from workbench.store.store import Store
from workbench.trainers.identity import Code
from workbench.trainers.inputs import Inputs
from workbench.trainers.predicting import chosen_runs

RUN = """#!/bin/sh
# Writes a mask to /output for each image in /input.
cd "$(dirname "$0")" || exit
exec python3 -m workbench predict model {arm} /input --out /output
"""
OF_THE_DATA = ("data", "folds")  # settings that may name cases
OF_TRAINING = ("loss", "optimiser", "augment", "train")  # whose code and files stay behind


def pack(store: Store, arm: str, out: Path, seed: int | None, fold: str | None) -> int:
    """Returns the number of runs, whose probabilities the program averages."""
    runs = chosen_runs(store, arm, seed, fold)
    if not all(run.has_weights for run in runs):
        raise UserError(f"'{arm}' has no weights in {store.path}. Use the store that trained it.")
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise UserError(f"--out: {out} already holds something. Give a new or empty folder.")
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".") as name:
        draft = Path(name, "program")
        _copy_workbench(draft / "workbench")
        own = runs[0].info.arm
        settings = _without(own.settings, OF_THE_DATA)
        bare = ArmInfo(own.id, "packed", own.kind, settings=settings, trainer=own.trainer)
        bare = replace(bare, settings=settings | _copy_own_code(bare, draft))
        _write_model(store, runs, bare, draft / "model")
        (draft / "run").write_text(RUN.format(arm=own.id))
        (draft / "run").chmod(0o755)
        draft.replace(out)
    return len(runs)


def _without(settings: dict[str, Any], groups: Sequence[str]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key.partition(".")[0] not in groups}


def _copy_workbench(target: Path) -> None:
    """So that an upgrade changes no entry. Its libraries are those of the machine's workbench."""
    unused = shutil.ignore_patterns("__pycache__", "conf", "measurements", "records")
    shutil.copytree(Path(__file__).resolve().parents[2], target, ignore=unused)
    shutil.copytree(shipped("conf") / "augment", target / "conf/augment")


def _copy_own_code(arm: ArmInfo, program: Path) -> dict[str, str]:
    """The modules and files that build the network. Returns the settings that name those files."""
    settings = _without(arm.settings, OF_TRAINING)
    moved: dict[str, str] = {}
    for name, digest in Code.of(replace(arm, settings=settings)).own.items():
        if digest == "absent":
            raise UserError(f"The code of {name} is not found. Say where with --config-dir.")
        if keys := [key for key, value in settings.items() if value == name]:
            source = Path(name).expanduser()
            copy = Path("files", digest[:12] + "".join(source.suffixes))
            moved |= dict.fromkeys(keys, str(copy))
        elif not Path(name).expanduser().is_file() and (spec := find_spec(name)) and spec.origin:
            source, parts = Path(spec.origin), name.split(".")
            copy = Path(*(parts if spec.submodule_search_locations else parts[:-1]), source.name)
        else:
            raise UserError(f"{name} is named in a list, and cannot be packed. Give it a setting.")
        (program / copy).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, program / copy)
    return moved


def _write_model(store: Store, runs: Sequence[Run], arm: ArmInfo, model: Path) -> None:
    """A store of records without scores or masks. Folds get numbers, as a name may be a site's."""
    folds = [str(number) for number in range(len(runs))] if len(runs) > 1 else []
    arm = replace(arm, folds=folds)
    for place, run in enumerate(runs):
        fold = folds[place] if folds else None
        folder = record_folder(arm_folder(model, arm), run.seed, fold)
        (folder / WEIGHTS_FILE).parent.mkdir(parents=True)
        shutil.copyfile(run.folder / WEIGHTS_FILE, folder / WEIGHTS_FILE)
        Inputs.read(run.folder).save(folder)
        cut = run.parts(store.info.evaluation)[0].info.threshold
        info = RunInfo(arm, run.seed, "", run.info.training, fold=fold, threshold=cut)
        write_manifest(folder / RUN_FILE, info)
