"""3-D training against MONAI and nnU-Net: a step, a sliding-window case, and time to Dice 0.87.

Usage: volumes.py PYTHON_WITH_NNUNET HIPPOCAMPUS_FOLDER [speed] [dice]
OMP_NUM_THREADS sets every side's threads.
"""

import json
import sys
import tempfile
from pathlib import Path

import torch
from training import side

from workbench.data.dataset import load_dataset
from workbench.data.layouts import list_cases
from workbench.data.spec import DataSpec

WORK = {"step": "training step", "case": "sliding window over 80 x 120 x 80"}


def main(nnunet_python: str, root: str, *tasks: str) -> None:
    spec = {"layout": "hippocampus", "root": root, "val_cases": 40, "test_cases": 20}
    files = {case.name: case for case in list_cases(DataSpec.from_config(spec))}
    cases = {"train": [], "val": [], "test": []}
    for case in load_dataset(DataSpec.from_config(spec)).cases:
        listed = files[case.name]
        cases[case.split].append({"image": str(listed.image), "mask": str(listed.mask)})
    with tempfile.TemporaryDirectory() as folder:
        (listing := Path(folder, "cases.json")).write_text(json.dumps(cases))

        def ours(task: str, *overrides: str) -> dict[str, float]:
            return side(sys.executable, "workbench_volumes", task, json.dumps(spec), *overrides)

        def monai(task: str) -> dict[str, float]:
            return side(sys.executable, "monai_volumes", task, str(listing))

        if "speed" in tasks or not tasks:
            print("| one network | workbench | MONAI | nnU-Net |\n|:--|--:|--:|--:|")
            peers = monai("speed"), side(nnunet_python, "nnunet_volumes")
            for precision in ["float32", *["bf16"] * torch.cpu._is_avx512_bf16_supported()]:
                own = ours("speed", f"train.precision={precision}")
                for key, work in WORK.items():
                    theirs = (f"{peer[key]:.2f} s ({peer[key] / own[key]:.1f}x)" for peer in peers)
                    print(f"| {work}, {precision} | {own[key]:.2f} s | {' | '.join(theirs)} |")
        if "dice" in tasks or not tasks:
            own, peer = ours("dice"), monai("dice")
            print(
                f"\nValidation Dice {own['dice']:.3f} after {own['seconds']:.1f} s. MONAI: "
                f"{peer['dice']:.3f} after {peer['seconds']:.1f} s "
                f"({peer['seconds'] / own['seconds']:.1f}x)."
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
