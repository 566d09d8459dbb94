import shutil
import sys

import pytest
from sweep.tiny import WATCHED, Own, sweep


@pytest.fixture(autouse=True)
def apart(tmp_path, monkeypatch):
    """A sweep writes below the working folder, and adds the user's folders to the import path."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def own(tmp_path):
    return Own(tmp_path / "own")


@pytest.fixture(scope="session")
def first_sweep(tmp_path_factory):
    store = tmp_path_factory.mktemp("first") / "store"
    return store, sweep(store, "loss=cce_dice,dice", "seed=1,2")


@pytest.fixture
def swept(first_sweep, store):
    """A store with two losses at two seeds."""
    return shutil.copytree(first_sweep[0], store)


@pytest.fixture(scope="session")
def unbroken(tmp_path_factory):
    """A store of the watched loss and the model with dropout, which nothing disturbed."""
    folder, path = tmp_path_factory.mktemp("unbroken"), list(sys.path)
    sweep(folder / "store", Own(folder / "own").flag, *WATCHED, "seed=1,2")
    sys.path[:] = path
    return folder / "store"
