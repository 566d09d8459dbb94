import shutil
import sys
from contextlib import contextmanager

import pytest
from sweep.tiny import WATCHED, Own, sweep


@contextmanager
def set_apart(folder):
    """A sweep writes below the working folder and adds to the import path. Only a CPU is exact."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr(sys, "path", list(sys.path))
        patch.setenv("CUDA_VISIBLE_DEVICES", "")
        yield folder


@pytest.fixture(autouse=True)
def apart(tmp_path):
    with set_apart(tmp_path):
        yield


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def own(tmp_path):
    return Own(tmp_path / "own")


@pytest.fixture(scope="session")
def first_sweep(tmp_path_factory):
    with set_apart(tmp_path_factory.mktemp("first")) as folder:
        return folder / "store", sweep(folder / "store", "loss=cce_dice,dice", "seed=1,2")


@pytest.fixture
def swept(first_sweep, store):
    """A store with two losses at two seeds."""
    return shutil.copytree(first_sweep[0], store)


@pytest.fixture(scope="session")
def unbroken(tmp_path_factory):
    """A store of the watched loss and the model with dropout, which nothing disturbed."""
    with set_apart(tmp_path_factory.mktemp("unbroken")) as folder:
        sweep(folder / "store", Own(folder / "own").flag, *WATCHED, "seed=1,2")
    return folder / "store"
