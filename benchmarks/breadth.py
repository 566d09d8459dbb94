"""Every command and public function, on a small input and on one ten times as large."""

import compileall
import shlex
import subprocess
import sys
import tempfile
import time
import timeit
from dataclasses import replace
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from made_runs import arm_info, rows, write_run
from support import cli, write_arm, write_study

import workbench
from workbench.data.synthetic import draw_retina

LOSSES = "cce_dice", "cce", "dice", "focal", "iou", "tversky"
CASES, MASKS = 150, 12  # of the small input: cases in each of 18 runs, and 384 x 384 pairs
PAPER = "<!-- workbench: store store -->\n\n<!-- workbench: table -->\n<!-- /workbench -->\n"
PAPER += "\n<!-- workbench: store folds -->\n\n<!-- workbench: methods -->\n<!-- /workbench -->\n"
FOLDS, PEOPLE, ORGANS = 5, 50, 2  # of the small cross-validation, which has 8 arms
COMMANDS = [
    "compare store --by flagged",
    "compare folds --metric dice,hd95 --by structure",
    "compare folds --tune train.lr",
    "compare store folds --layout paper --format latex",
    "effects folds --factors loss,train.lr",
    "methods folds --tune train.lr",
    "cases folds --summary --rename loss=dice=Dice",
    "figure forest folds --metric dice,hd95 --out metrics.pdf",
    "report folds --out folds.html",
    "plan folds --detect 0.005",
    "list store",
    "cases store --format csv",
    "cases store --summary",
    "read losses store",
    "figure forest store --out forest.pdf",
    "report store --out report.html",
    "paper paper.md",
    "plan store --detect 0.005",
    "verify store",
    "export store exported",
    "import scores.csv --into imported",
    "leaderboard store",
    "score truth guess --into scored --arm guess --seed 1",
    "score truth other --into scored --arm other --seed 1",
    "figure cases scored --arms guess other --out cases.png",
    "rescore scored --metrics hd95",
    "prune scored --yes",
    "challenge init contest --references truth",
    "challenge submit contest guess --participant one",
    "challenge publish contest --participant one",
    "challenge board contest",
    "metrics",
    "--help",
]


def make_folds(store: Path, scale: int) -> None:
    """Ten times the rows: twice the seeds and five times the structures, of two scans a person."""
    rng, folds = np.random.default_rng(scale), list(map(str, range(FOLDS)))
    seeds, organs = (1, ORGANS) if scale == 1 else (2, ORGANS * scale // 2)
    keys = list(product(range(2 * PEOPLE), range(organs), ["dice", "hd95"]))
    case, organ, metric = map(np.array, zip(*keys, strict=True))
    facts = {"case": case, "subject": case // 2, "structure": organ, "metric": metric}
    scores = rows(rng.normal(0.8, 0.03, len(case)), "cv", definition=metric, **facts)
    scores = scores.astype(dict.fromkeys(facts, str))
    for loss, rate in product(LOSSES[:4], [0.001, 0.01]):
        arm = arm_info(f"loss={loss}", folds, **{"train.lr": rate})
        arm = replace(arm, overrides=["loss", *["train.lr"] * (rate != 0.001)])
        for seed, fold in product(range(1, seeds + 1), range(FOLDS)):
            held, val = (scores[case // 2 % FOLDS == n % FOLDS] for n in (fold, fold + 1))
            own = pd.concat([held, val.assign(split="val")])
            own["value"] += rng.normal(0, 0.003) + rng.normal(0, 0.005, len(own))
            write_run(store, arm, seed, own, folds[fold])


def make_inputs(folder: Path, scale: int) -> None:
    rng = np.random.default_rng(scale)
    level = rng.normal(0.8, 0.03, CASES * scale)
    flagged = rng.choice(["true", "false"], len(level))
    arms = {}
    for loss in LOSSES:
        values = level + rng.normal(0, 0.003, (3, 1)) + rng.normal(0, 0.005, (3, len(level)))
        arms[loss] = write_arm(folder / "store", {"loss": loss}, values, flagged=flagged)
    write_study(folder / "store", "losses", arms)
    (folder / "scores.csv").write_text(cli("cases", folder / "store", "--format", "csv").out)
    make_folds(folder / "folds", scale)
    (folder / "paper.md").write_text(PAPER)
    _, mask = draw_retina(rng, 384, "normal", flagged=False)
    for name, slip in ("truth", 0), ("guess", 1), ("other", 2):
        (folder / name).mkdir()
        for case in range(MASKS * scale):
            cv2.imwrite(str(folder / name / f"{case}.png"), np.roll(mask, case + slip, axis=0))


def run(command: str, folder: Path) -> list[float]:
    """Seconds on the clock and of the processor, and the peak memory in MB."""
    # A child's peak starts at its parent's size, so a small process stands between.
    timer = "import subprocess as s, sys, resource as r; s.run(sys.argv[1:], check=True, stdout=-3)"
    timer += "; print(*r.getrusage(r.RUSAGE_CHILDREN)[:3])"
    words = [sys.executable, "-Sc", timer, sys.executable, "-m", "workbench", *shlex.split(command)]
    start = time.perf_counter()
    done = subprocess.run(words, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{command}\n{done.stderr}")
    user, system, kilobytes = map(float, done.stdout.split())
    return [time.perf_counter() - start, user + system, kilobytes / 1000]


def timings(folder: Path, scale: int) -> dict[str, list[float]]:
    make_inputs(folder, scale)
    costs = {command: run(command, folder) for command in COMMANDS}
    scores = np.random.default_rng(0).random((2, 3, CASES * scale))
    masks = [
        np.tile(cv2.imread(str(folder / n / "0.png"), 0), (scale, 1)) for n in ("truth", "guess")
    ]
    functions = {
        "paired()": lambda: workbench.paired(*scores),
        "verdicts()": lambda: workbench.verdicts(dict(zip("ab", scores, strict=True))),
        "measure()": lambda: workbench.measure(*masks, ["dice", "cldice", "hd95"]),
        "compare()": lambda: workbench.compare(folder / "store"),
        "effects()": lambda: workbench.effects(folder / "folds", "loss,train.lr"),
        "methods()": lambda: workbench.methods(folder / "folds"),
        "cases()": lambda: workbench.cases(folder / "store"),
        "leaderboard()": lambda: workbench.leaderboard(folder / "store"),
    }
    return costs | {n: [min(timeit.repeat(f, number=1, repeat=3))] for n, f in functions.items()}


def main() -> None:
    compileall.compile_dir(Path(workbench.__file__).parent, quiet=1)  # as installing does
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        small, large = timings(Path(first), 1), timings(Path(second), 10)
    print("| command or function | small, s | ten times, s | CPU, s | ten times | MB | ten times |")
    print("|:--|" + "--:|" * 6)
    for name in small:
        cells = [f"{n:.3g}" for pair in zip(small[name], large[name], strict=True) for n in pair]
        print(f"| `{name}` | {' | '.join([*cells, *[''] * (6 - len(cells))])} |")


if __name__ == "__main__":
    main()
