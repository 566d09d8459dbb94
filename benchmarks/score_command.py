"""CT-sized volumes from file to record, against a process that only loads them and against peers.

Each row is a process of its own, start-up included. `score_command.py STEP ...` runs one step.
"""

import csv
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

REPEATS = 3  # the peers take minutes, and run once
CT, SPACING, STRUCTURES = (512, 512, 300), (0.8, 0.8, 1.5), 20
METRICS = "dice,hd95,nsd"
SPLITS = "train", "val", "test"

Cost = tuple[float, float, float]  # seconds, CPU seconds and peak megabytes


def save(path, values):
    import nibabel
    import numpy as np

    Path(path).parent.mkdir(parents=True, exist_ok=True)
    nibabel.Nifti1Image(values, np.diag([*SPACING, 1])).to_filename(path)


def load(*paths):
    import nibabel
    import numpy as np

    return [np.asarray(nibabel.load(path).dataobj) for path in paths]


def make_liver(*paths):
    import numpy as np

    x, y, z = np.ogrid[:512, :512, :200]
    for path, shift in zip(paths, (0, 4), strict=True):
        ripple = 1 + 0.06 * np.sin((x + 9 * shift) / 14) * np.cos(y / 17)
        section = (((x - 200 - shift) / 125) ** 2 + ((y - 250) / 95) ** 2).astype(np.float32)
        liver = section < ripple.astype(np.float32) - (((z - 100) / 52) ** 2).astype(np.float32)
        save(path, liver.astype(np.uint8))


def make_abdomen(folder):
    """A data set of one scan a split, and a prediction with a false island of every third organ."""
    import numpy as np

    def draw(mask, centre, radii, label):
        low, high = (np.clip(centre + side * 1.2 * radii, 0, CT).astype(int) for side in (-1, 1))
        x, y, z = axes = np.ogrid[(box := tuple(map(slice, low, high)))]
        reach = sum(((a - c) / r) ** 2 for a, c, r in zip(axes, centre, radii, strict=True))
        mask[box][reach <= 1 + 0.15 * np.sin(x / 11) * np.cos(y / 13 + z / 9)] = label

    rng = np.random.default_rng(0)
    reference, prediction = (np.zeros(CT, np.uint8, order="F") for _ in range(2))
    for label, size in enumerate(np.geomspace(100, 10, STRUCTURES), 1):  # from a liver to a gland
        centre, radii = rng.uniform(0.2, 0.8, 3) * CT, size * rng.uniform(0.6, 1.2, 3) / SPACING
        draw(reference, centre, radii, label)
        draw(prediction, centre + rng.normal(0, 1.5, 3), radii * rng.uniform(0.95, 1.05, 3), label)
        if label % 3 == 0:
            draw(prediction, rng.uniform(0.1, 0.9, 3) * CT, np.full(3, 3), label)
    save(Path(folder, "prediction.nii.gz"), prediction)
    for split in SPLITS:
        scan = rng.integers(-40, 40, CT[::-1], np.int16).T + reference * np.int16(10)
        save(Path(folder, "data", split, "images", f"{split}.nii.gz"), scan)
        save(Path(folder, "data", split, "masks", f"{split}.nii.gz"), reference)
        reference = np.roll(reference, 1, axis=2)  # or the cache would decode one mask for all


def monai(*paths):
    import torch
    from monai import metrics

    masks = load(*paths)
    options = {"include_background": True, "spacing": SPACING}
    for label in range(1, STRUCTURES + 1):
        truth, guess = (torch.from_numpy(mask == label)[None, None] for mask in masks)
        print(metrics.compute_dice(guess, truth).item())
        print(metrics.compute_hausdorff_distance(guess, truth, percentile=95, **options).item())
        print(metrics.compute_surface_dice(guess, truth, [1.0], **options).item())


def deepmind(*paths):
    import surface_distance as peer

    masks = load(*paths)
    for label in range(1, STRUCTURES + 1):
        truth, guess = (mask == label for mask in masks)
        surfaces = peer.compute_surface_distances(truth, guess, SPACING)
        peer.compute_dice_coefficient(truth, guess)
        peer.compute_robust_hausdorff(surfaces, 95)
        peer.compute_surface_dice_at_tolerance(surfaces, 1.0)


def load_data(folder):
    from workbench.data.dataset import load_dataset
    from workbench.data.spec import DataSpec

    return load_dataset(DataSpec("folder", root=str(Path(folder, "data"))))


def record_from_cache(folder):
    """What follows a training: the validation and the test case, scored and recorded."""
    from workbench.metrics.catalogue import parse_metrics
    from workbench.scoring.arrays import Prediction, score_predictions
    from workbench.scoring.recording import record_run
    from workbench.store.manifests import ArmInfo
    from workbench.store.writing import drafting

    dataset, store = load_data(folder), Path(folder, "store")
    (labels,) = load(Path(folder, "prediction.nii.gz"))
    predictions = (Prediction(split, split, labels) for split in SPLITS[1:])
    with drafting(store) as draft:
        scored = score_predictions(dataset, predictions, parse_metrics(METRICS), draft)
        record_run(store, draft, scored, ArmInfo("0" * 12, "cached", "scored"), 1)


def run(*arguments: object, out: Path | None = None) -> Cost:
    """A child inherits our own peak of memory, so this process stays small."""
    command = [sys.executable, "-W", "ignore", *map(str, arguments)]
    with Path(out or os.devnull).open("w") as printed:
        start = time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=printed).pid, 0)
    if status:
        raise SystemExit(f"{arguments} failed")
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, megabytes


def best(*arguments: object, without: Path | None = None, out: Path | None = None) -> Cost:
    """`without` is a store or a cache that each repeat starts without."""
    costs = []
    for _ in range(REPEATS):
        if without:
            shutil.rmtree(without, ignore_errors=True)
        costs.append(run(*arguments, out=out))
    return min(costs)


def show(title: str, costs: dict[str, Cost]) -> None:
    """The first row is the time to load."""
    loading = next(iter(costs.values()))[0]
    print(f"\n| {title} | seconds | x loading | CPU seconds | peak MB |\n|:--|--:|--:|--:|--:|")
    for name, (seconds, cpu, megabytes) in costs.items():
        cells = f"{seconds:.2f} | {seconds / loading:.1f} | {cpu:.2f} | {megabytes:.0f}"
        print(f"| {name} | {cells} |", flush=True)


def time_liver(root: Path) -> None:
    pair = [root / "reference.nii.gz", root / "prediction.nii.gz"]
    run(__file__, "make_liver", *pair)
    score = ["-m", "workbench", "score", "--metrics", "visceral"]
    costs = {
        "nibabel loads one pair": best(__file__, "load", *pair),
        "score one pair": best(*score, *pair),
    }
    for cases in 4, 40:
        sides = [root / f"{side}-{cases}" for side in ("references", "predictions")]
        for side, path in zip(sides, pair, strict=True):
            side.mkdir()
            for case in range(cases):
                (side / f"case{case}.nii.gz").hardlink_to(path)
        costs[f"score {cases} pairs, two at a time"] = run(*score, *sides, "--jobs", 2)
    show("a liver in 512 x 512 x 200, all VISCERAL metrics", costs)


def time_abdomen(root: Path) -> None:
    run(__file__, "make_abdomen", root)
    pair = [root / "data/train/masks/train.nii.gz", root / "prediction.nii.gz"]
    store, cache, ours, theirs = (root / name for name in ("store", "cache", "ours", "theirs"))
    score = ["-m", "workbench", "score", *pair, "--metrics", METRICS, "--format", "csv"]
    costs = {
        "nibabel loads the pair": best(__file__, "load", *pair),
        "score": best(*score, out=ours),
        "score into a record": best(*score, "--into", store, "--arm", "a", without=store),
        "rescore with ASSD": run("-m", "workbench", "rescore", store, "--metrics", "assd"),
        "surface-distance": run(__file__, "deepmind", *pair),
        "MONAI": run(__file__, "monai", *pair, out=theirs),
    }
    show("20 structures in 512 x 512 x 300: Dice, HD95 and NSD", costs)
    values = [float(row["value"]) for row in csv.DictReader(ours.read_text().splitlines())]
    for own, other in zip(values, map(float, theirs.read_text().split()), strict=True):
        if abs(own - other) > 1e-4 * own:  # MONAI's definitions are ours
            raise SystemExit(f"MONAI gives {other} for our {own}")

    os.environ["WORKBENCH_CACHE"] = str(cache)
    costs = {
        "nibabel loads the six files": best(__file__, "load", *root.glob("data/*/*/*")),
        "fill the cache": best(__file__, "load_data", root, without=cache),
        "open the filled cache": best(__file__, "load_data", root),
        "that, and record two predictions": best(
            __file__, "record_from_cache", root, without=store
        ),
    }
    show("a data set of three such scans", costs)


def main() -> None:
    for benchmark in time_liver, time_abdomen:
        with tempfile.TemporaryDirectory() as folder:
            benchmark(Path(folder))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:]) if sys.argv[1:] else main()
