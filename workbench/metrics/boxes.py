"""Where each label lies, so that a structure costs what its box does, not what the image does."""

from collections.abc import Iterator

import numpy as np

from workbench.metrics.bits import unravel

Box = tuple[slice, ...]

SLAB_VOXELS = 1 << 20  # temporaries of this size stay in the cache


def memory_order(array: np.ndarray) -> tuple[int, ...]:
    """The axes from the slowest in memory to the fastest."""
    return tuple(sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis])))


def label_boxes(labels: np.ndarray) -> dict[int, Box]:
    """The tightest box round each label but 0."""
    order = memory_order(labels)
    stored = labels.transpose(order)
    boxes: dict[int, Box] = {}
    for start, slab in _slabs(stored):
        for label, (first, *rest) in _slab_boxes(slab).items():
            box = (slice(first.start + start, first.stop + start), *rest)
            boxes[label] = enclosing(box, boxes.get(label, box))
    return {
        label: tuple(box[order.index(axis)] for axis in range(labels.ndim))
        for label, box in boxes.items()
    }


def enclosing(one: Box, other: Box, margin: int = 0) -> Box:
    """The box round two. Its far sides may lie past the array, as a slice's may."""
    return tuple(
        slice(max(min(a.start, b.start) - margin, 0), max(a.stop, b.stop) + margin)
        for a, b in zip(one, other, strict=True)
    )


def _slabs(array: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    step = max(SLAB_VOXELS // array[0].size, 1)
    for start in range(0, len(array), step):
        yield start, np.ascontiguousarray(array[start : start + step])


def _slab_boxes(slab: np.ndarray) -> dict[int, Box]:
    highest = slab.max()
    if not (highest or slab.min()):
        return {}
    if highest and np.count_nonzero(top := slab == highest) == np.count_nonzero(slab):
        return {int(highest): _mask_box(top)}
    return _run_boxes(slab)


def _mask_box(mask: np.ndarray) -> Box:
    filled = np.flatnonzero(mask.reshape(len(mask), -1).any(axis=1))
    side = slice(int(filled[0]), int(filled[-1]) + 1)
    return (side, *_mask_box(np.logical_or.reduce(mask[side]))) if mask.ndim > 1 else (side,)


def _run_boxes(slab: np.ndarray) -> dict[int, Box]:
    """Boxes from the runs of equal voxels along the rows, which are far fewer than the voxels."""
    flat = slab.ravel()
    begins = np.empty(flat.size + 1, bool)
    np.not_equal(flat[1:], flat[:-1], out=begins[1:-1])
    begins[:: slab.shape[-1]] = True
    edges = np.flatnonzero(begins)
    values = flat[edges[:-1]]
    runs = np.flatnonzero(values != 0)
    runs = runs[np.argsort(values[runs], kind="stable")]
    labels, groups = np.unique(values[runs], return_index=True)
    lows = np.minimum.reduceat(unravel(edges[runs], slab.shape), groups, axis=1)
    highs = np.maximum.reduceat(unravel(edges[runs + 1] - 1, slab.shape), groups, axis=1) + 1
    return {
        label: tuple(map(slice, low, high))
        for label, low, high in zip(labels.tolist(), lows.T.tolist(), highs.T.tolist(), strict=True)
    }
