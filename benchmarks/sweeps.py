"""Whole sweeps: runs an hour side by side, and peak private memory as the data set grows.

Usage: sweeps.py [FIVES_FOLDER]. Linux only, since it reads memory from /proc.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

SMALL_ARMS = "loss=cce_dice,focal,tversky seed=1,2 train.max_steps=300"
RUNS = 6


def private_megabytes(process: int) -> float:
    """Of the largest process in a tree. The mapped cache is shared, and the system reclaims it."""
    with suppress(OSError, TypeError):  # it has just ended
        status = Path(f"/proc/{process}/status").read_text()
        own = int(re.search(r"RssAnon:\s*(\d+)", status)[1]) / 1000
        lists = Path(f"/proc/{process}/task").glob("*/children")
        children = [int(child) for each in lists for child in each.read_text().split()]
        return max([own, *map(private_megabytes, children)])
    return 0


def sweep(*overrides: str) -> tuple[float, float]:
    """Seconds, and peak private megabytes."""
    with tempfile.TemporaryDirectory() as store:
        command = [sys.executable, "-m", "workbench.sweep", *overrides, f"records={store}"]
        start, peak = time.perf_counter(), 0.0
        child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        while child.poll() is None:
            peak = max(peak, private_megabytes(child.pid))
            time.sleep(0.1)
        if child.returncode:
            raise SystemExit(f"{command} failed")
        return time.perf_counter() - start, peak


def main(fives: str | None = None) -> None:
    with tempfile.TemporaryDirectory() as cache:
        os.environ["WORKBENCH_CACHE"] = cache
        sweep("dry_run=true")  # fills the cache
        in_turn, _ = sweep(*SMALL_ARMS.split(), "workers=1", f"threads={os.cpu_count()}")
        side_by_side, _ = sweep(*SMALL_ARMS.split())
        print(f"| {RUNS} small runs, whole command | runs an hour | ratio |\n|:--|--:|--:|")
        print(f"| one after another, on all cores | {RUNS * 3600 / in_turn:.0f} | |")
        ratio = in_turn / side_by_side
        print(f"| side by side, the default | {RUNS * 3600 / side_by_side:.0f} | {ratio:.2f}x |")
        print("\n| one run | peak private memory |\n|:--|--:|")
        for cases in 10, 100:
            counts = (f"data.{split}_cases={cases}" for split in ("train", "val", "test"))
            _, peak = sweep(
                *counts, "data.size=512", "loss=boundary", "train.max_steps=200", "seed=1"
            )
            print(f"| {3 * cases} cases of 512 x 512, boundary loss | {peak:.0f} MB |")
        if fives:
            _, peak = sweep("data=fives", f"data.root={fives}", "train.max_steps=6", "seed=1")
            print(f"| the tiled FIVES recipe | {peak:.0f} MB |")


if __name__ == "__main__":
    main(*sys.argv[1:])
