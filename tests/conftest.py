import json
import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    report = yield
    return report if item.get_closest_marker("gpu") else forbid_skip(report)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return forbid_skip((yield))


def forbid_skip(report):
    """CI has everything but a card, so any other skip there is a test that silently never runs."""
    if os.environ.get("WORKBENCH_NO_SKIPS") and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"Only tests marked gpu may skip in CI. {report.longrepr[-1]}"
    return report


@pytest.fixture(scope="session")
def reference():
    """Values that other people's software computed."""
    return Path(__file__).with_name("reference")


@pytest.fixture(scope="session")
def anatomy3(reference, tmp_path_factory):
    """A folder of the synthetic volumes that the values in reference/anatomy3 describe."""
    import numpy as np
    from mask_files import save_volume

    folder = tmp_path_factory.mktemp("anatomy3")
    for name, shape in json.loads((reference / "anatomy3/shapes.json").read_text()).items():
        voxels = np.resize(np.uint8([0, 1]), len(shape["runs"])).repeat(shape["runs"])
        affine = np.diag([*shape["spacing_mm"], 1])
        save_volume(folder / name, voxels.reshape(shape["shape"], order="F"), affine)
    return folder


@pytest.fixture(scope="session")
def shared():
    """Small real data sets, kept beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip(f"{folder} is absent")
    return folder


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["WORKBENCH_CACHE"] = str(tmp_path_factory.mktemp("cache"))
