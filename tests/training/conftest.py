from functools import cache

import nibabel
import numpy as np
import pytest
import torch

from workbench.data.dataset import load_dataset
from workbench.data.spec import DataSpec
from workbench.sweep.composing import composing
from workbench.training.arm import ArmModule
from workbench.training.machine import Machine
from workbench.training.recipe import planned

TINY = ("model.filters=4", "model.blocks=1", "grid.size=32", "train.batch_size=4")
CPU = Machine(torch.device("cpu"), "float32")


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    torch.set_num_threads(1)


@pytest.fixture(scope="session")
def dataset(private_cache):
    return load_dataset(DataSpec("synthetic", size=48, train_cases=3, val_cases=2, test_cases=2))


@pytest.fixture(scope="session")
def flat():
    @cache
    def compose(*overrides):
        with composing() as composer:
            return composer.arm(("budget=quick", *overrides)).settings

    return compose


@pytest.fixture(scope="session")
def make_arm(dataset, flat):
    def make(*overrides, seed=1, machine=CPU, data=dataset):
        tiny = TINY[2:] if "model=monai_unetpp" in overrides else TINY
        return ArmModule(planned(flat(*tiny, *overrides), data), data, seed, machine)

    return make


@pytest.fixture(scope="session")
def write_volumes(tmp_path_factory, private_cache):
    """A data set of two balls a case, side by side along x. `store` changes how a case is saved."""

    def write(shape=(20, 18, 16), spacing=(1, 1, 1), levels=(0, 100, 200), store=None, **spec):
        root, rng = tmp_path_factory.mktemp("volumes"), np.random.default_rng(0)
        size = np.multiply(shape, spacing)
        places = np.moveaxis(np.indices(shape), 0, -1) * spacing
        for number, split in enumerate(["train"] * 4 + ["val"] * 2 + ["test"]):
            mask = np.zeros(shape, np.uint8)
            for label, x in (1, 0.3), (2, 0.7):
                centre = size * rng.normal([x, 0.5, 0.5], 0.04)
                mask[np.linalg.norm(places - centre, axis=-1) < size[0] / 5] = label
            image = (np.array(levels)[mask] + rng.normal(0, 20, shape)).astype(np.int16)
            for kind, values in ("images", image), ("masks", mask):
                volume = nibabel.Nifti1Image(values, np.diag([*spacing, 1]))
                (root / split / kind).mkdir(parents=True, exist_ok=True)
                volume = store(volume, number, kind) if store else volume
                volume.to_filename(root / split / kind / f"{number}.nii")
        return load_dataset(DataSpec(layout="folder", root=str(root), **spec))

    return write


@pytest.fixture(scope="session")
def volumes(write_volumes):
    return write_volumes()


@pytest.fixture(params=["2-D", "3-D"])
def any_data(request):
    return request.getfixturevalue("dataset" if request.param == "2-D" else "volumes")
