"""Time `workbench report` and `workbench figure` as whole commands, on made-up scores."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support import write_arm

SIZES = [(3, 3, 48), (12, 3, 200), (20, 5, 200)]  # arms, seeds, cases
COMMANDS = {"report.html": ["report"], "forest.pdf": ["figure", "forest"]}


def make_store(store: Path, arms: int, seeds: int, cases: int) -> None:
    store.mkdir()
    rng = np.random.default_rng(0)
    level, flagged = rng.normal(0.8, 0.03, cases), rng.choice(["true", "false"], cases)
    for arm in range(arms):
        values = level + rng.normal(0, 0.003, (seeds, 1)) + rng.normal(0, 0.005, (seeds, cases))
        write_arm(store, {"loss": f"loss{arm}"}, values, flagged=flagged)


def main() -> None:
    print("| command | runs | cases | seconds | MB |\n|---|--:|--:|--:|--:|")
    for arms, seeds, cases in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            store = Path(folder) / "store"
            make_store(store, arms, seeds, cases)
            for name, words in COMMANDS.items():
                out, start = Path(folder) / name, time.perf_counter()
                command = [sys.executable, "-m", "workbench", *words, store, "--out", out]
                subprocess.run(command, check=True, capture_output=True)
                cost = f"{time.perf_counter() - start:.1f} | {out.stat().st_size / 1e6:.2f}"
                print(f"| `{' '.join(words)}` | {arms * seeds} | {cases} | {cost} |")


if __name__ == "__main__":
    main()
