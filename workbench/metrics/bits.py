"""Masks with 64 voxels to a word, so that counting and morphology touch an eighth of the memory."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

WORD = np.dtype("<u8")


@dataclass(frozen=True, eq=False)
class Bits:
    """A mask packed along its last axis.

    Each row ends in at least one spare bit, always 0. So the whole array can be shifted as one
    long row, and no row spills into the next.
    """

    words: np.ndarray
    width: int

    @classmethod
    def pack(cls, mask: np.ndarray) -> "Bits":
        *rows, width = mask.shape
        words = np.zeros((*rows, width // 64 + 1), WORD)
        packed = np.packbits(np.ascontiguousarray(mask), axis=-1, bitorder="little")
        words.view(np.uint8)[..., : packed.shape[-1]] = packed
        return cls(words, width)

    def unpack(self) -> np.ndarray:
        octets = self.words.view(np.uint8)
        return np.unpackbits(octets, axis=-1, count=self.width, bitorder="little").view(bool)

    @cached_property
    def count(self) -> int:
        return int(np.bitwise_count(self.words).sum())

    def any(self) -> bool:
        return bool(self.words.max())

    def points(self) -> np.ndarray:
        """The voxels' indices, one row an axis."""
        octets = self.words.view(np.uint8).ravel()
        filled = np.flatnonzero(octets != 0)
        bits = np.flatnonzero(np.unpackbits(octets[filled], bitorder="little").view(bool))
        *rows, words = self.words.shape
        return unravel(filled[bits >> 3] * 8 + (bits & 7), (*rows, words * 64))

    def __and__(self, other: "Bits") -> "Bits":
        return Bits(self.words & other.words, self.width)

    def __or__(self, other: "Bits") -> "Bits":
        return Bits(self.words | other.words, self.width)

    def __sub__(self, other: "Bits") -> "Bits":
        words = ~other.words
        words &= self.words
        return Bits(words, self.width)

    def __invert__(self) -> "Bits":
        return self._trimmed(~self.words)

    def dilated(self, square: bool) -> "Bits":
        """Grow by the face-neighbour cross or by the square. Nothing grows in from outside."""
        flat = self.words.ravel()
        grown = flat << 1
        grown |= flat
        grown |= flat >> 1
        grown[1:] |= flat[:-1] >> 63
        grown[:-1] |= flat[1:] << 63
        grown = grown.reshape(self.words.shape)
        for axis in range(grown.ndim - 1):
            source = (grown.copy() if square else self.words).swapaxes(0, axis)
            target = grown.swapaxes(0, axis)
            target[1:] |= source[:-1]
            target[:-1] |= source[1:]
        return self._trimmed(grown)

    def surface(self) -> "Bits":
        """The voxels that have a face on the background or on the outside of the array."""
        exposed = (~self).dilated(square=False).words
        for axis in range(exposed.ndim - 1):
            exposed.swapaxes(0, axis)[[0, -1]] = np.iinfo(WORD).max
        for column in (0, self.width - 1):
            exposed[..., column // 64] |= np.uint64(1 << column % 64)
        return Bits(self.words & exposed, self.width)

    def _trimmed(self, words: np.ndarray) -> "Bits":
        words[..., -1] &= np.uint64((1 << self.width % 64) - 1)
        return Bits(words, self.width)


def unravel(flat: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Like np.unravel_index, but several times faster and half the size."""
    points = np.empty((len(shape), flat.size), np.int32)
    for axis in range(len(shape) - 1, 0, -1):
        rest = flat // shape[axis]
        points[axis] = flat - rest * shape[axis]
        flat = rest
    points[0] = flat
    return points
