"""`workbench compare` as a whole command, against a process that only imports its libraries."""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from workbench.files import value_digest
from workbench.metrics.catalogue import DEFAULT_METRICS
from workbench.store.manifests import BUILT_IN, ArmInfo, RunInfo, Training
from workbench.store.writing import drafting, publish, write_scores

REPEATS = 5
SEEDS = 5
CASES = {"test": 200, "val": 40}  # as in the FIVES study


def make_store(store: Path, runs: int) -> None:
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"split": split, "case": f"{split}_{n}", "metric": metric, "definition": f"{metric}, v1"}
        | {"reference": value_digest([split, n])[:16], "flagged": str(n % 3 == 0).lower()}
        for split, cases in CASES.items()
        for n in range(cases)
        for metric in DEFAULT_METRICS
    ).assign(structure="vessel", grid="source", status="ok", tp=9000, fp=900, fn=1100)
    training = Training("code", "cpu", "float32", 1, 600, 60, 480, 8.0, "patience", 60.0)
    for run in range(runs):
        number, seed = divmod(run, SEEDS)
        settings = {"data": "fives", "model": "unet", "loss": "focal", "grid": "tiled"}
        settings |= {f"train.other_{n}": n for n in range(28)} | {"loss.gamma": number / 100}
        arm_id, overrides = value_digest(settings)[:12], ["loss", "loss.gamma"]
        arm = ArmInfo(
            arm_id, f"arm {number}", "trained", False, settings, overrides, "data", BUILT_IN
        )
        with drafting(store) as draft:
            write_scores(
                draft, rows.assign(value=rng.uniform(0.7, 0.9, len(rows))), arm.label, seed
            )
            publish(store, draft, RunInfo(arm, seed, "cases", training))


def seconds(*arguments: object) -> tuple[float, float]:
    """Of the clock, and of the processor."""
    start, used = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used


def main() -> None:
    commands: dict[str, list[object]] = {"import pandas, pyarrow": ["-c", "import pandas, pyarrow"]}
    with tempfile.TemporaryDirectory() as folder:
        for runs in 100, 1000:
            store = Path(folder, str(runs))
            make_store(store, runs)
            commands[f"compare, {runs:,} runs of 200 cases"] = ["-m", "workbench", "compare", store]
        rounds = [[seconds(*command) for command in commands.values()] for _ in range(REPEATS)]
    best = np.min(rounds, axis=0)
    print("| process | seconds | x importing | CPU seconds | x importing |")
    print("|:--|--:|--:|--:|--:|")
    for name, (wall, cpu) in zip(commands, best, strict=True):
        ratios = wall / best[0, 0], cpu / best[0, 1]
        print(f"| {name} | {wall:.2f} | {ratios[0]:.1f} | {cpu:.2f} | {ratios[1]:.1f} |")


if __name__ == "__main__":
    main()
