"""A training step and a scored case of the FIVES recipe, against pyplatypus and MONAI.

Usage: training.py PYTHON_WITH_PYPLATYPUS [FIVES_FOLDER]. Without the folder, images are generated.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from workbench.data.layouts import list_cases
from workbench.data.spec import DataSpec

CASES = {"train": 5, "test": 3}


def lay_out(folder: Path, fives: str | None) -> None:
    generated = DataSpec("synthetic", size=2048, train_cases=5, val_cases=1, test_cases=3)
    cases = list_cases(DataSpec("fives", fives) if fives else generated)
    for split, number in CASES.items():
        for case in [case for case in cases if case.split == split][:number]:
            for kind, path in ("images", case.image), ("masks", case.mask):
                (folder / split / kind).mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, folder / split / kind / f"{case.name}.png")


def side(python: str, name: str, *arguments: str) -> dict[str, float]:
    script = Path(__file__).parent / "arm" / f"{name}.py"
    return json.loads(subprocess.check_output([python, script, *arguments]).splitlines()[-1])


def main(peer_python: str, fives: str | None = None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["WORKBENCH_CACHE"] = folder
        lay_out(Path(folder), fives)
        ours = side(sys.executable, "workbench_side", folder)
        losses = {
            loss: side(sys.executable, "workbench_side", folder, f"loss={loss}")["step"]
            for loss in ("boundary", "lovasz")
        }
        peers = (
            side(peer_python, "pyplatypus_side", folder),
            side(sys.executable, "monai_side", folder),
        )
    print("| FIVES recipe | workbench | pyplatypus | MONAI |\n|:--|--:|--:|--:|")
    for key, work in ("step", "training step, data included"), ("case", "predict and score a case"):
        theirs = (f"{peer[key]:.2f} s ({peer[key] / ours[key]:.1f}x)" for peer in peers)
        print(f"| {work} | {ours[key]:.2f} s | {' | '.join(theirs)} |")
    for loss, step in losses.items():
        print(f"| step with `{loss}` | {step:.2f} s ({step / ours['step']:.2f} of the first) | | |")


if __name__ == "__main__":
    main(*sys.argv[1:])
