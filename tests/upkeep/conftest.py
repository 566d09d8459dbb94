from dataclasses import replace

import numpy as np
import pytest
from support import write_arm

from workbench.store.attempts import TRACEBACK_FILE, Attempt, attempt_folder
from workbench.store.manifests import Addition, StudyInfo
from workbench.store.store import Store
from workbench.store.writing import drafting, publish, publish_addition, publish_study, write_scores

CASES = [f"SECRET-case-{n}" for n in range(8)]
COLUMNS = {
    "case": CASES,
    "subject": [f"SECRET-person-{n // 2}" for n in range(8)],
    "reference": [f"SECRET-digest-{n}" for n in range(8)],
    "site": list("xxxxyyyy"),
    "born": "SECRET-date",
}
ARGUMENTS = [
    *("data=folder", "data.root=SECRET", "++model.init='SECRET.pt'", "--config-dir", "SECRET"),
    *("--config-dir=SECRET", "records=SECRET", "hydra.launcher.account=SECRET", "loss=dice"),
]


@pytest.fixture
def store(tmp_path):
    """Three arms with artifacts, an addition and a failed seed. All that is private says SECRET."""
    store, values = tmp_path / "store", np.random.default_rng(0).uniform(0.5, 1, (3, 3, 8))
    arms = [{"loss": "dice"}, {"loss": "cce_dice"}, {"loss": "focal", "model.init": "/SECRET/w"}]
    for settings, own in zip(arms, values, strict=True):
        for plain in write_arm(tmp_path / "plain", settings, own, evaluation="SECRET", **COLUMNS):
            with drafting(store) as draft:
                for name in plain.info.files:
                    (draft / name).write_bytes((plain.folder / name).read_bytes())
                (draft / "sources.json").write_text('{"root": "/SECRET/data"}')
                (draft / "artifacts").mkdir()
                for name in "weights.safetensors", f"{CASES[0]}.png":
                    (draft / "artifacts" / name).write_bytes(b"0" * 1000)
                arm = replace(plain.info.arm, data_digest="SECRET-data", arguments=ARGUMENTS)
                run = publish(store, draft, replace(plain.info, arm=arm))
            with drafting(store) as draft:
                scores = run.parts()[0].scores().to_pandas()
                write_scores(draft, scores.assign(metric="iou"), arm.label, run.seed)
                publish_addition(run, draft, Addition("SECRET"))
    Attempt(arm, 4, failure="OSError: cannot read /SECRET/a.png").save(store)
    (attempt_folder(store, arm, 4) / TRACEBACK_FILE).write_text("SECRET")
    Store(store).remember(baseline=Store(store).arm("loss=cce_dice").id, evaluation="SECRET")
    line = "model.init='/a SECRET b/w'"
    publish_study(store, StudyInfo("mine", "SECRET.py", {line: arm.id}, {line: line}, ARGUMENTS))
    return store
