"""Blocks of a kernel matrix as the block solvers take them, and the whole matrix of a few rows."""

from itertools import pairwise
from typing import TypeVar

import numpy as np

from mixmargin.arrays import Floats, Integers, distinct_values, run_starts
from mixmargin.backends.cpu import simd
from mixmargin.backends.cpu.simd import compiled, item
from mixmargin.backends.gram import Gram, Lists

Size = TypeVar("Size", int, Integers)


def padded(size: Size, gram: Gram) -> Size:
    """Round up to whole vectors of the matrix's precision."""
    return size + -size % (simd.WIDE_BYTES // (8 if gram.dtype is np.float64 else 4))


def padded_block(gram: Gram, rows: Integers) -> Floats:
    """Return K among the rows, with spare columns up to whole vectors."""
    sources = rows.take(np.arange(padded(len(rows), gram)), mode="clip")
    return np.ascontiguousarray(gram.block(rows, sources))


def padded_blocks(gram: Gram, lists: Lists, sides: Integers) -> tuple[Floats, Integers]:
    """Return each list's `padded_block`, flat and end to end, and where each variable's row begins.

    `sides` are the lists' padded lengths. A spare variable is given its list's last row.
    """
    if isinstance(gram, HeldGram):
        return gram.blocks(lists, sides)
    blocks, offsets, at = [], [], 0
    for (start, stop), side in zip(pairwise(lists.starts), sides, strict=True):
        blocks.append(padded_block(gram, lists.rows[start:stop]).ravel())
        offsets.append(at + side * np.minimum(np.arange(side), stop - start - 1))
        at += len(blocks[-1])
    return np.concatenate(blocks) if len(blocks) > 1 else blocks[0], np.concatenate(offsets)


class HeldGram(Gram):
    """A symmetric K among a few rows, computed once."""

    def __init__(self, gram: Gram, rows: Integers) -> None:
        self._gram, self._rows, self.dtype = gram, distinct_values(rows), gram.dtype
        self._places = np.zeros(self._rows[-1] + 1, np.int64)
        self._places[self._rows] = np.arange(len(self._rows))
        self._values = padded_block(gram, self._rows)

    def block(self, targets: Integers, sources: Integers) -> Floats:
        """Read the values."""
        return self._values.take(self._places[targets], axis=0).take(self._places[sources], axis=1)

    def blocks(self, lists: Lists, sides: Integers) -> tuple[Floats, Integers]:
        """Do `padded_blocks` in one pass. A row's neighbouring variables share its values."""
        n_lines = np.add.reduceat(run_starts(lists.rows), lists.starts[:-1], dtype=np.int64) + 1
        out, offsets = np.empty(sides @ n_lines, self.dtype), np.empty(sides.sum(), np.int64)
        _copy_each(self._values, self._places[lists.rows], lists.starts, sides, out, offsets)
        return out, offsets

    def multiply(self, targets: Integers, sources: Integers, coefficients: Floats) -> Floats:
        """Combine the sources' rows."""
        return (coefficients @ self._values.take(self._places[sources], axis=0))[self._places[targets]]

    def multiply_each(self, targets: Lists, sources: Lists, coefficients: Floats) -> Floats:
        """Take all the products in one pass."""
        sums, places = np.zeros(len(targets.rows)), self._places
        lists = places[targets.rows], targets.starts, places[sources.rows], sources.starts
        _multiply_each(self._values, *lists, coefficients, sums)
        return sums

    def error_scales(self) -> Floats:
        """Return those of the matrix behind this one."""
        return self._gram.scales

    def sharpened(self) -> Gram:
        """Hold the sharper form, if there is one."""
        sharper = self._gram.sharpened()
        return self if sharper is self._gram else HeldGram(sharper, self._rows)


@compiled
def _copy_each(
    values: Floats, rows: Integers, starts: Integers, sides: Integers, out: Floats, offsets: Integers
) -> None:
    at = variable = 0
    for k, side in enumerate(sides):
        first, size = starts[k], starts[k + 1] - starts[k]
        for i in range(side):
            if i == 0 or (i < size and rows[first + i] != rows[first + i - 1]):
                row = rows[first + i] * values.shape[1]
                for j in range(size):
                    out[np.uint64(at + j)] = item(values, row + item(rows, first + j))
                for j in range(size, side):
                    out[np.uint64(at + j)] = 0
                at += side
            offsets[variable + i] = at - side
        variable += side


@compiled
def _multiply_each(
    values: Floats,
    targets: Integers,
    target_starts: Integers,
    sources: Integers,
    source_starts: Integers,
    coefficients: Floats,
    sums: Floats,
) -> None:
    for k in range(len(target_starts) - 1):
        for j in range(source_starts[k], source_starts[k + 1]):
            row, coefficient = sources[j], coefficients[j]
            for i in range(np.uint64(target_starts[k]), np.uint64(target_starts[k + 1])):
                sums[i] += coefficient * item(values, (row, targets[i]))
