"""The whole kernel matrix of a small problem."""

import numpy as np

from mixmargin.arrays import Floats, Integers
from mixmargin.backends.cpu.svm.smo import BLOCK_MULTIPLE
from mixmargin.backends.gram import Gram


def _padded(rows: Integers) -> Integers:
    spare = -len(rows) % BLOCK_MULTIPLE
    return np.concatenate([rows, rows[:1].repeat(spare)]) if spare else rows


def padded_block(gram: Gram, rows: Integers) -> Floats:
    """Return K among the rows, with the first repeated up to the size that the block solvers take."""
    rows = _padded(rows)
    return np.ascontiguousarray(gram.block(rows, rows))


class HeldGram(Gram):
    """K among some rows in rising order, computed once. Their padded block is handed out without a copy."""

    def __init__(self, gram: Gram, rows: Integers) -> None:
        self._gram, self._rows, self._all = gram, rows, _padded(rows).tobytes()
        self.dtype, self._values = gram.dtype, padded_block(gram, rows)

    def block(self, targets: Integers, sources: Integers) -> Floats:
        """Read the values."""
        if targets is sources and targets.tobytes() == self._all:
            return self._values
        return self._values[self._rows.searchsorted(targets)][:, self._rows.searchsorted(sources)]

    def multiply(self, targets: Integers, sources: Integers, coefficients: Floats) -> Floats:
        """Combine the sources' rows, as K is symmetric."""
        sums = coefficients @ self._values.take(self._rows.searchsorted(sources), axis=0)
        return sums[self._rows.searchsorted(targets)]

    def error_scales(self) -> Floats:
        """Return those of the matrix behind this one."""
        return self._gram.scales

    def sharpened(self) -> Gram:
        """Hold the sharper form, if there is one."""
        sharper = self._gram.sharpened()
        return self if sharper is self._gram else HeldGram(sharper, self._rows)
