"""nnU-Net as a trainer. test_contract.py runs it on pictures."""

import json
import os

import numpy as np
import pytest
from data_sets import load
from mask_files import save_volume
from trainer_runs import arm_of, record, scores

from workbench import UserError
from workbench.formats.rasters import read_raster
from workbench.trainers.catalogue import trainer_of

NNUNET = os.environ.get("WORKBENCH_NNUNET_PYTHON")
OWN_CLASS = """
from nnunetv2.training.nnUNetTrainer.variants.data_augmentation import nnUNetTrainerNoDA as plain

class Quick(plain.nnUNetTrainerNoDA):
    def configure_optimizers(self):
        self.initial_lr = 0.05
        return super().configure_optimizers()
"""


def test_a_python_without_it_is_refused(own, dataset):
    with pytest.raises(UserError, match="/no/python is not a Python that has nnunetv2"):
        trainer_of(arm_of(own, "trainer=nnunet trainer.python=/no/python")).check(dataset, "cpu")


@pytest.mark.slow
@pytest.mark.skipif(not NNUNET, reason="no WORKBENCH_NNUNET_PYTHON")
def test_it_learns_a_fold_of_volumes_without_their_held_out_masks(own, tmp_path):
    rng = np.random.default_rng(0)
    for case in range(8):
        labels = np.zeros((18, 16, 8), np.uint8)
        labels[: 6 + case % 3, :9], labels[10:, 5 + case // 3 :, :5] = 2, 5
        for kind, values in ("images", labels + rng.random(labels.shape)), ("masks", labels):
            save_volume(tmp_path / "data" / kind / f"{case}.nii", values, np.diag([-1, 1, 1.5, 1]))
    dataset = load(tmp_path / "data", folds=4).of_fold("1")
    (own / "quick.py").write_text(OWN_CLASS)
    line = f"trainer=nnunet trainer.python={NNUNET} trainer.trainer_class=quick.Quick"
    arm = arm_of(own, f"{line} trainer.epochs=1 trainer.epoch_steps=20")
    run = record(arm, dataset, tmp_path, metrics=("dice", "roc_auc"))
    held_out = scores(run).query("split == 'cv'")
    assert set(held_out["structure"]) == {"2", "5"} and held_out["value"].min() > 0.7
    assert "nnunetv2" in run.info.versions and run.info.training.steps == 20

    (raw,) = tmp_path.glob("work/work/raw/*")
    seen = [read_raster(path).values for path in sorted(raw.glob("labelsTr/*"))]
    assert np.array_equal(seen, [case.read_classes() for case in dataset.split("train", "val")])
    (split,) = json.loads(next(tmp_path.glob("work/*/prepro*/*/splits_final.json")).read_text())
    assert [len(split[side]) for side in split] == [len(dataset.split(side)) for side in split]
