"""What a sweep adds to each run of a user's command, which here only thresholds 40 pictures."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SCRIPT = """
import csv, sys, time
start = time.perf_counter()
import cv2
cases, out, seed = sys.argv[1:]
for row in csv.DictReader(open(cases)):
    if row["split"] != "train":
        marked = cv2.imread(row["image"])[..., 1] < 60 + int(seed)
        cv2.imwrite(f"{out}/{row['case']}.png", marked.astype("uint8") * 255)
print(time.perf_counter() - start, file=open(__file__ + ".seconds", "a"))
"""
DATA = "data.train_cases=20", "data.val_cases=10", "data.test_cases=30"
RUNS = 11


def added_seconds(folder: Path, runs: int) -> float:
    """The whole command's time less the script's own. Scoring is included."""
    (own := folder / "fit.py.seconds").write_text("")
    seeds = ",".join(map(str, range(1, runs + 1)))
    arguments = *DATA, "trainer=script", f"seed={seeds}", "workers=1", f"records=store-{runs}"
    command = [sys.executable, "-m", "workbench.sweep", *arguments, "--config-dir", "."]
    start = time.perf_counter()
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - start - sum(map(float, own.read_text().split()))


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        os.environ["WORKBENCH_CACHE"] = str((folder := Path(name)) / "cache")
        (folder / "fit.py").write_text(SCRIPT)
        (folder / "trainer").mkdir()
        (folder / "trainer/script.yaml").write_text(
            f"command: {sys.executable} fit.py {{cases}} {{out}} {{seed}}"
        )
        added_seconds(folder, 2)  # fills the cache
        one, many = added_seconds(folder, 1), added_seconds(folder, RUNS)
    each = (many - one) / (RUNS - 1)
    print(f"A sweep adds {each:.2f} s to each run, and {one - each:.2f} s to start and end.")


if __name__ == "__main__":
    main()
