"""Every command and public function, on a small input and on one ten times as large."""

import shlex
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import cv2
import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support import cli, write_arm, write_study

import workbench
from workbench.data.synthetic import draw_retina

LOSSES = "cce_dice", "cce", "dice", "focal", "iou", "tversky"
CASES, MASKS = 150, 12  # of the small input: cases in each of 18 runs, and 384 x 384 pairs
PAPER = "<!-- workbench: store store -->\n\n<!-- workbench: table -->\n<!-- /workbench -->\n"
COMMANDS = [
    "compare store --by flagged",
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
    "rescore scored --metrics hd95",
    "prune scored --yes",
    "challenge init contest --references truth",
    "challenge submit contest guess --participant one",
    "challenge publish contest --participant one",
    "challenge board contest",
    "metrics",
    "--help",
]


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
    (folder / "paper.md").write_text(PAPER)
    _, mask = draw_retina(rng, 384, "normal", flagged=False)
    for name, slip in ("truth", 0), ("guess", 1):
        (folder / name).mkdir()
        for case in range(MASKS * scale):
            cv2.imwrite(str(folder / name / f"{case}.png"), np.roll(mask, case + slip, axis=0))


def timings(folder: Path, scale: int) -> dict[str, float]:
    make_inputs(folder, scale)
    seconds = {}
    for command in COMMANDS:
        start = time.perf_counter()
        words = [sys.executable, "-m", "workbench", *shlex.split(command)]
        subprocess.run(words, cwd=folder, check=True, capture_output=True)
        seconds[command] = time.perf_counter() - start
    scores = np.random.default_rng(0).random((2, 3, CASES * scale))
    masks = [
        np.tile(cv2.imread(str(folder / n / "0.png"), 0), (scale, 1)) for n in ("truth", "guess")
    ]
    functions = {
        "paired()": lambda: workbench.paired(*scores),
        "measure()": lambda: workbench.measure(*masks, ["dice", "cldice", "hd95"]),
        "compare()": lambda: workbench.compare(folder / "store"),
        "cases()": lambda: workbench.cases(folder / "store"),
        "leaderboard()": lambda: workbench.leaderboard(folder / "store"),
    }
    return seconds | {n: min(timeit.repeat(f, number=1, repeat=3)) for n, f in functions.items()}


def main() -> None:
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        small, large = timings(Path(first), 1), timings(Path(second), 10)
    print("| command or function | small, s | ten times, s |\n|:--|--:|--:|")
    for name in small:
        print(f"| `{name}` | {small[name]:.3g} | {large[name]:.3g} |")


if __name__ == "__main__":
    main()
