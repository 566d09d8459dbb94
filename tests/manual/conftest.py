"""The manual's commands, run in a shell in an empty folder.

WORKBENCH_BIN names the folder of the `workbench` to try: CI gives that of an installed wheel.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

DOCS = Path(__file__).resolve().parents[2] / "docs"
# Sweeps run as written, but on a recipe that takes a moment.
SMALL = """
workbench() {
  if [ "$1" != sweep ]; then command workbench "$@"; return; fi
  command workbench "$@" data.recipe.{filters=4,blocks=1,lr=0.02,max_epochs=3} \\
    data.recipe.{tiled,resized}.{size=16,batch_size=4} $SEEDS
}
"""


@pytest.fixture
def shell(tmp_path):
    def run(script, **variables):
        folder = os.environ.get("WORKBENCH_BIN") or Path(sys.executable).parent
        environment = os.environ | variables | {"PATH": f"{folder}:{os.environ['PATH']}"}
        command = ["bash", "-ec", SMALL + script]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        assert "Warning" not in done.stderr and "Traceback" not in done.stderr, done.stderr
        return done.stdout

    return run


@pytest.fixture
def follow(shell, tmp_path):
    """Save each block of a page that a file name introduces, then run its shell blocks."""

    def run(page, **variables):
        text = (DOCS / page).read_text(encoding="utf-8")
        for name, content in re.findall(r"`(\S+)`:\n\n```\w+\n(.*?)```", text, re.DOTALL):
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(content)
        return shell("".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)), **variables)

    return run
