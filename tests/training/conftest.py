from functools import cache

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
        return ArmModule(planned(flat(*TINY, *overrides), data), data, seed, machine)

    return make
