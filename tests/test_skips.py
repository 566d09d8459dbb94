import shutil
import subprocess
import sys
from pathlib import Path

TESTS = """
import pytest

@pytest.mark.gpu
@pytest.mark.skip
def test_card(): ...

def test_other(shared): ...
"""


def test_ci_fails_on_every_skip_but_those_for_a_card(tmp_path, monkeypatch):
    (folder := tmp_path / "checkout/tests").mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("conftest.py"), folder)
    (folder / "test_some.py").write_text(TESTS)
    (folder / "test_module.py").write_text("import pytest; pytest.importorskip('not_installed')")
    monkeypatch.setenv("WORKBENCH_NO_SKIPS", "1")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    command = [sys.executable, "-m", "pytest", "-q", "--continue-on-collection-errors"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 1 and "1 skipped" in done.stdout and "2 errors" in done.stdout
    assert "shared is absent" in done.stdout and "not_installed" in done.stdout
