"""The XPRESS score and its parts."""

from dataclasses import dataclass
from functools import cached_property
from math import nan
from pathlib import Path

import numpy as np

from workbench.challenges.xpress.region import Region
from workbench.challenges.xpress.skeletons import Skeletons, read_skeletons
from workbench.challenges.xpress.submission import open_submission
from workbench.messages import UserError, note


@dataclass(frozen=True)
class Overlaps:
    """Which skeletons meet which segments, and how many times."""

    skeletons: np.ndarray
    segments: np.ndarray
    counts: np.ndarray

    @classmethod
    def tally(
        cls, skeletons: np.ndarray, segments: np.ndarray, weights: np.ndarray | None = None
    ) -> "Overlaps":
        width = segments.max(initial=0) + 1
        pairs, pair_of_item = np.unique(skeletons * width + segments, return_inverse=True)
        return cls(pairs // width, pairs % width, np.bincount(pair_of_item, weights))

    def without_first_skeleton(self) -> "Overlaps":
        kept = self.skeletons > 0
        return Overlaps(self.skeletons[kept], self.segments[kept], self.counts[kept])

    def rand(self, margin: np.ndarray) -> float:
        if not len(self.counts):
            return nan
        return (self.counts**2).sum() / (np.bincount(margin, self.counts) ** 2).sum()

    def conditional_entropy(self, margin: np.ndarray) -> float:
        totals = np.bincount(margin, self.counts)[margin]
        return (self.counts / self.counts.sum() * np.log2(totals / self.counts)).sum()


@dataclass(frozen=True)
class Evaluation:
    """The skeletons in a region, and what a segmentation says at each of their nodes."""

    region: Region
    skeletons: Skeletons
    voxels: np.ndarray  # a number from 0 for each voxel that holds a node
    labels: np.ndarray

    @cached_property
    def segments(self) -> np.ndarray:
        """Each node's segment. A voxel of label 0 is a segment of its own."""
        distinct, numbers = np.unique(self.labels, return_inverse=True)
        return np.where(self.labels == 0, len(distinct) + self.voxels, numbers)

    @cached_property
    def skeletons_in_segment(self) -> np.ndarray:
        return np.bincount(Overlaps.tally(self.skeletons.of_node, self.segments).segments)

    @cached_property
    def is_split(self) -> np.ndarray:
        start, end = self.skeletons.edges.T
        return self.segments[start] != self.segments[end]

    @cached_property
    def squared_runs(self) -> np.ndarray:
        """For each skeleton, the sum over segments of its correct length there, squared."""
        skeletons, start = self.skeletons, self.skeletons.edges[:, 0]
        correct = ~self.is_split & (self.skeletons_in_segment[self.segments[start]] == 1)
        nodes, lengths = start[correct], skeletons.edge_lengths[correct]
        runs = Overlaps.tally(skeletons.of_node[nodes], self.segments[nodes], lengths)
        return np.bincount(runs.skeletons, runs.counts**2, len(skeletons.lengths))

    def _voxel_overlaps(self) -> Overlaps:
        owners, segments = np.zeros((2, self.voxels.max() + 1), np.int64)
        np.maximum.at(owners, self.voxels, self.skeletons.of_node)
        segments[self.voxels] = self.segments
        return Overlaps.tally(owners, segments)

    @cached_property
    def metrics(self) -> dict[str, float]:
        lengths, sharing = self.skeletons.lengths, self.skeletons_in_segment
        erl = self.squared_runs.sum() / lengths.sum()
        erl_norm = erl / lengths[lengths > 0].mean()
        max_erl = (lengths**2).sum() / lengths.sum()
        whole = self._voxel_overlaps()
        official = whole.without_first_skeleton()
        rand_split, rand_merge = official.rand(official.skeletons), official.rand(official.segments)
        metrics = {
            "score": (erl_norm + (rand_split + rand_merge) / 2) / 2,
            "erl_norm": erl_norm,
            "rand_split": rand_split,
            "rand_merge": rand_merge,
            "voi_split": official.conditional_entropy(official.skeletons),
            "voi_merge": official.conditional_entropy(official.segments),
            "erl": erl,
            "max_erl": max_erl,
            "erl_over_max": erl / max_erl,
            "rand_all": (whole.rand(whole.skeletons) + whole.rand(whole.segments)) / 2,
            "n_neurons": len(lengths),
            "split_count": self.is_split.sum(),
            "merge_count": (sharing * (sharing - 1) // 2).sum(),
        }
        return {name: float(value) for name, value in metrics.items()}


def evaluate(skeleton_file: Path, submission_file: Path, mode: str | None = None) -> Evaluation:
    """Look up the submission's label at each node in the mode's region, or in its own extent."""
    with open_submission(submission_file) as submission:
        grid = submission.grid
        region = grid.region(mode, submission_file)
        skeletons = read_skeletons(skeleton_file).within(region)
        if not skeletons.edge_lengths.any():
            raise UserError(
                f"No edge of {skeleton_file} lies inside the region, {region}. Check that the "
                "skeletons belong to this volume, and that positions and offset are in nm."
            )
        voxels = grid.voxels(np.trunc(skeletons.positions))
        labels = submission.volume.labels_at(voxels)
        if faults := submission.faults():
            note(f"{submission_file} is scored, but is not fit to submit: {'; '.join(faults)}.")
    numbers = np.unique(np.ravel_multi_index(tuple(voxels.T), grid.shape), return_inverse=True)[1]
    return Evaluation(region, skeletons, numbers, labels)
