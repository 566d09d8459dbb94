"""Traced skeletons as arrays."""

import gc
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from workbench.challenges.xpress.region import Region
from workbench.challenges.xpress.unpickling import Array, load_graph
from workbench.messages import UserError


@dataclass(frozen=True)
class Skeletons:
    positions: np.ndarray  # a row of z, y, x in nm for each node, in the file's order
    edges: np.ndarray  # rows of two node numbers

    def within(self, region: Region) -> "Skeletons":
        """Drop the nodes outside, with their edges."""
        inside = region.holds(np.trunc(self.positions))
        numbers = np.cumsum(inside) - 1
        return Skeletons(
            self.positions[inside], numbers[self.edges[inside[self.edges].all(axis=1)]]
        )

    @cached_property
    def of_node(self) -> np.ndarray:
        """Each node's connected component, numbered in the order of their first nodes."""
        # Importing SciPy's routine takes several times longer than running this one.
        first = np.arange(len(self.positions))
        low, high = self.edges.T
        while len(low):
            np.minimum.at(first, np.maximum(low, high), np.minimum(low, high))
            while not np.array_equal(further := first[first], first):
                first = further
            apart = first[low] != first[high]
            low, high = first[low[apart]], first[high[apart]]
        return np.unique(first, return_inverse=True)[1]

    @cached_property
    def edge_lengths(self) -> np.ndarray:
        start, end = self.edges.T
        return np.linalg.norm(self.positions[start] - self.positions[end], axis=1)

    @cached_property
    def lengths(self) -> np.ndarray:
        of_edge = self.of_node[self.edges[:, 0]]
        return np.bincount(of_edge, self.edge_lengths, self.of_node.max() + 1)


def read_skeletons(path: Path) -> Skeletons:
    collecting = gc.isenabled()
    gc.disable()  # its passes over a million new containers would double the time
    try:
        return _as_arrays(path, *load_graph(path))
    finally:
        if collecting:
            gc.enable()


def _as_arrays(path: Path, nodes: dict[Any, Any], neighbours: dict[Any, Any]) -> Skeletons:
    try:
        return Skeletons(_positions(nodes)[:, ::-1], _edges(nodes, neighbours))
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise UserError(
            f"{path} is not a graph of skeletons ({type(error).__name__}: {error}). "
            "Give every node a 'position': three finite numbers, x, y, z in nm."
        ) from error


def _positions(nodes: dict[Any, Any]) -> np.ndarray:
    given = (attributes["position"] for attributes in nodes.values())
    rows = [row.flat() if type(row) is Array else row for row in given]
    if set(map(len, rows)) - {3}:
        raise ValueError("a position does not have three values")
    positions = np.fromiter(chain.from_iterable(rows), float, 3 * len(rows)).reshape(-1, 3)
    if not np.isfinite(positions).all():
        raise ValueError("a position is not finite")
    return positions


def _edges(nodes: dict[Any, Any], neighbours: dict[Any, Any]) -> np.ndarray:
    number = dict(zip(nodes, range(len(nodes)), strict=True)).__getitem__
    degrees = np.fromiter(map(len, neighbours.values()), np.int64)
    starts = np.fromiter(map(number, neighbours), np.int64).repeat(degrees)
    ends = np.fromiter(map(number, chain.from_iterable(neighbours.values())), np.int64)
    return np.column_stack([starts, ends])[starts < ends]  # each is listed from both its ends
