"""`workbench xpress` as a whole command, against a process that only loads the same files."""

import multiprocessing
import os
import pickle
import subprocess
import sys
import tempfile
import time
import zipfile
import zlib
from pathlib import Path

SKELETONS, NODES_EACH = 1000, 200
OFFSET, SIZE = 3267, 33066  # the test region, nm
CHUNK = 64
ONLY_LOAD = """
import pickle, sys, h5py
graph = pickle.load(open(sys.argv[1], "rb"))
volume = h5py.File(sys.argv[2])["submission"][...]
"""


def make_inputs(folder: Path) -> None:
    import h5py
    import networkx as nx
    import numpy as np

    rng = np.random.default_rng(0)
    steps = rng.normal(0, 30, (SKELETONS, NODES_EACH, 3)) + rng.normal(0, 40, (SKELETONS, 1, 3))
    walks = OFFSET + (rng.uniform(0, SIZE, (SKELETONS, 1, 3)) + steps.cumsum(axis=1)) % SIZE
    positions = walks.reshape(-1, 3)
    for name, rows in {"arrays": positions, "tuples": map(tuple, positions.tolist())}.items():
        graph = nx.Graph()
        graph.add_nodes_from((node, {"position": row}) for node, row in enumerate(rows))
        graph.add_edges_from((n - 1, n) for n in range(len(positions)) if n % NODES_EACH)
        (folder / f"{name}.pkl").write_bytes(pickle.dumps(graph))

    labels = np.zeros((334,) * 3, np.uint64)
    x, y, z = ((positions - OFFSET) // 99).astype(int).T
    labels[z, y, x] = 1 + np.arange(len(positions)) // 70  # splits every skeleton, merges some
    with h5py.File(folder / "submission.h5", "w") as file:
        dataset = file.create_dataset("submission", data=labels)
        dataset.attrs.update(offset=[OFFSET] * 3, resolution=[99] * 3)
    with zipfile.ZipFile(folder / "submission.zip", "w", zipfile.ZIP_DEFLATED, True, 1) as archive:
        archive.write(folder / "submission.h5", "submission.h5")

    # 8 GB of voxels, made quickly by writing one compressed chunk everywhere
    block = zlib.compress(np.arange(1, CHUNK + 1, dtype=np.uint64).repeat(CHUNK**2).tobytes())
    with h5py.File(folder / "large.h5", "w") as file:
        storage = {"chunks": (CHUNK,) * 3, "compression": "gzip"}
        dataset = file.create_dataset("submission", (1002,) * 3, np.uint64, **storage)
        dataset.attrs.update(offset=[OFFSET] * 3, resolution=[33] * 3)
        for chunk in dataset.iter_chunks():
            dataset.id.write_direct_chunk([axis.start for axis in chunk], block)


def measure(folder: Path, *arguments: str, repeats: int = 3) -> tuple[float, float]:
    """The least seconds and the most megabytes that a Python process takes."""
    seconds, megabytes = [], []
    for _ in range(repeats):
        start = time.perf_counter()
        child = subprocess.Popen(
            [sys.executable, *arguments], cwd=folder, stdout=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            raise SystemExit(f"{arguments} failed")
        seconds.append(time.perf_counter() - start)
        megabytes.append(usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6)
    return min(seconds), max(megabytes)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # In a process of its own, since a child's peak memory starts from its parent's.
        maker = multiprocessing.Process(target=make_inputs, args=[folder])
        maker.start()
        maker.join()
        score = "-m", "workbench", "xpress", "--mode", "test", "--skeletons"
        print(f"| {SKELETONS * NODES_EACH:,} nodes | time | memory | only loading | ratio |")
        print("|---|--:|--:|--:|--:|")
        for positions in "arrays", "tuples":
            floor, _ = measure(folder, "-c", ONLY_LOAD, f"{positions}.pkl", "submission.h5")
            for file in "submission.h5", "submission.zip":
                seconds, peak = measure(folder, *score, f"{positions}.pkl", file)
                print(
                    f"| 334^3, {file}, positions as {positions} | {seconds:.2f} s | {peak:.0f} MB "
                    f"| {floor:.2f} s | {seconds / floor:.2f} |"
                )
        large = {
            "1002^3, scored": (*score, "arrays.pkl", "large.h5"),
            "1002^3, packed": ("-m", "workbench", "xpress-pack", "large.h5", "--out", "out.zip"),
        }
        for work, arguments in large.items():
            seconds, peak = measure(folder, *arguments, repeats=1)
            print(f"| {work} | {seconds:.2f} s | {peak:.0f} MB | | |")


if __name__ == "__main__":
    main()
