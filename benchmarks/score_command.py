"""`workbench score` as a whole command, against a process that only loads the two volumes."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

REPEATS = 5
MAKE = """
import sys, nibabel, numpy as np
x, y, z = np.ogrid[:512, :512, :200]
for path, shift in zip(sys.argv[1:], (0, 4)):
    ripple = 1 + 0.06 * np.sin((x + 9 * shift) / 14) * np.cos(y / 17)
    section = (((x - 200 - shift) / 125) ** 2 + ((y - 250) / 95) ** 2).astype(np.float32)
    liver = section < ripple.astype(np.float32) - (((z - 100) / 52) ** 2).astype(np.float32)
    nibabel.Nifti1Image(liver.astype(np.uint8), np.diag([0.8, 0.8, 1.5, 1])).to_filename(path)
"""
LOAD = "import sys, nibabel, numpy; [numpy.asarray(nibabel.load(p).dataobj) for p in sys.argv[1:]]"


def run(*arguments: object) -> tuple[float, float]:
    """Seconds, and peak megabytes. A child inherits our own peak, so this process stays small."""
    start = time.perf_counter()
    child = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{arguments} failed")
    return time.perf_counter() - start, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def folders(root: Path, pair: list[Path], cases: int) -> list[Path]:
    sides = [root / f"{path.name.split('.')[0]}-{cases}" for path in pair]
    for side, path in zip(sides, pair, strict=True):
        side.mkdir()
        for case in range(cases):
            (side / f"case{case}.nii.gz").hardlink_to(path)
    return sides


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        pair = [Path(folder, f"{name}.nii.gz") for name in ("reference", "prediction")]
        run("-c", MAKE, *pair)
        score = ["-m", "workbench", "score", "--metrics", "visceral"]
        results = {
            "nibabel loads one pair": min(run("-c", LOAD, *pair) for _ in range(REPEATS)),
            "score one pair": min(run(*score, *pair) for _ in range(REPEATS)),
        }
        for cases in 4, 40:
            sides = folders(Path(folder), pair, cases)
            results[f"score {cases} pairs, two at a time"] = run(*score, *sides, "--jobs", 2)
    loading = results["nibabel loads one pair"][0]
    print("| a liver in 512 x 512 x 200, all VISCERAL metrics | seconds | x loading | peak MB |")
    print("|:--|--:|--:|--:|")
    for name, (seconds, megabytes) in results.items():
        print(f"| {name} | {seconds:.2f} | {seconds / loading:.1f} | {megabytes:.0f} |")


if __name__ == "__main__":
    main()
