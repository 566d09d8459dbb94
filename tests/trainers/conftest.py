import shutil
import sys
from pathlib import Path

import pytest

from workbench.data.dataset import load_dataset
from workbench.data.spec import DataSpec


@pytest.fixture(scope="module")
def dataset(private_cache):
    return load_dataset(DataSpec("synthetic", size=32, train_cases=4, val_cases=2, test_cases=3))


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """A copy of the user's folder, where a sweep would look for code, and our Python as theirs."""
    folder = shutil.copytree(Path(__file__).with_name("own"), tmp_path_factory.mktemp("u") / "own")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
        yield folder
