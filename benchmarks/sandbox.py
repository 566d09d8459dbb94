"""What the sandbox adds to a case: a program that copies its input, inside it and outside it."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from threading import Event

import nibabel
import numpy as np

from workbench.challenges.hosting.folder import Challenge
from workbench.challenges.hosting.running import run_hidden
from workbench.challenges.programs.sandbox import sandboxed
from workbench.challenges.programs.unpacking import unpack_program

CASES = 40
SHAPE = 36, 50, 35  # of a hippocampus crop


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main(root: Path) -> None:
    for folder, shift in ("labels", 0), ("scans", 2):
        (root / folder).mkdir()
        values = np.zeros(SHAPE, np.uint8)
        values[10 + shift : 20, 10:40, 10:20] = 1
        for case in range(CASES):
            nibabel.Nifti1Image(values, np.eye(4)).to_filename(root / folder / f"c{case}.nii.gz")
    for folder in "entry", "work", "out":
        (root / folder).mkdir()
    (root / "entry/run").write_text('#!/bin/sh\ncp "${1:-/input/}"* "${2:-/output}"\n')
    init = "challenge init contest --references labels --images scans"
    subprocess.run([sys.executable, "-m", "workbench", *init.split()], cwd=root, check=True)
    challenge, program = (
        Challenge.open(root / "contest"),
        unpack_program(root / "entry", root / "work"),
    )
    image = challenge.images / "c0.nii.gz"

    def inside() -> None:
        with sandboxed(program, [image], challenge.terms.limits, 1, Event()) as ended:
            assert not ended.failure, ended.log

    def outside() -> None:
        subprocess.run(["/bin/sh", root / "entry/run", image, root / "out"], check=True)

    bare, boxed = (statistics.median(seconds(f) for _ in range(CASES)) for f in (outside, inside))
    whole = seconds(lambda: run_hidden(challenge, root / "entry", root / "runs", jobs=1)) / CASES
    print(f"Seconds a case, one at a time, as {'root' if os.geteuid() == 0 else 'a plain user'}:")
    print(f"  the program alone                         {bare:.3f}")
    print(f"  added by the sandbox                      {boxed - bare:.3f}")
    print(f"  added with the format check and the logs  {whole - bare:.3f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
