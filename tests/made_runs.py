"""Made-up runs, one at a time, for the layouts that `write_arm` does not make."""

import numpy as np
import pandas as pd
from support import DEFAULTS

from workbench.files import value_digest
from workbench.store.manifests import BUILT_IN, ArmInfo, RunInfo, Training
from workbench.store.record import HISTORY_FILE
from workbench.store.writing import drafting, publish, write_scores

PLAIN = {"structure": "lesion", "metric": "dice", "grid": "source", "definition": "dice"}
PLAIN |= {"status": "ok", "reference": "r", "tp": 8, "fp": 1, "fn": 1}


def arm_info(name, folds=(), deterministic=False, **settings):
    """`loss=x` is a trained arm, and any other name an outside one."""
    id = value_digest([name, settings])[:12]
    if not name.startswith("loss="):
        return ArmInfo(id, name, "imported", deterministic)
    settings = DEFAULTS | {"loss": name[5:]} | settings
    arguments = ["data=synthetic", *[f"folds={len(folds)}"] * bool(folds)]
    return ArmInfo(
        id, name, "trained", False, settings, ["loss"], "data", BUILT_IN, arguments, list(folds)
    )


def rows(values, split="test", **columns):
    cases = {"case": [f"case{n:03}" for n in range(len(values))], "split": split, "value": values}
    return pd.DataFrame(PLAIN | cases | columns)


def write_run(store, arm, seed, scores, fold=None, history=None, **facts):
    training = Training(streams="shared", seconds=60.0) if arm.trainer else None
    with drafting(store) as draft:
        write_scores(draft, scores, arm.label, seed, fold)
        if history:
            pd.DataFrame(history).to_parquet(draft / HISTORY_FILE)
        return publish(store, draft, RunInfo(arm, seed, "e", training, fold=fold, **facts))


def write_folds(store, name, values, folds, split="cv", only=None, **columns):
    """`values` is seeds by cases, and `folds` names the fold that holds each case out."""
    folds = np.asarray(folds).astype(str)
    arm = arm_info(name, np.unique(folds).tolist())
    for seed, own in enumerate(values, 1):
        for fold in np.unique(folds).tolist():
            if not only or (seed, fold) in only:
                write_run(store, arm, seed, rows(own, split, **columns)[folds == fold], fold)
    return arm
