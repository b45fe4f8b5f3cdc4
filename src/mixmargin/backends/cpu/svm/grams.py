"""Kernel matrices for any kernel: standard, combined, or a user's own."""

import numpy as np

from mixmargin.arrays import Floats, Integers, Matrix, dense
from mixmargin.backends.cpu.svm.rows import Frame, Table, choose_frame
from mixmargin.backends.cpu.svm.tiled import TiledGram
from mixmargin.backends.cpu.threads import Team, spans
from mixmargin.backends.formulas import STANDARD
from mixmargin.backends.gram import Gram
from mixmargin.kernels import RBF, Kernel, Linear, Product, Scaled, Sum

#: The multiply-adds of one task that goes through NumPy.
_TASK_WORK = 1 << 26


class HostTables:
    """`Tables` in host memory."""

    def __init__(self, Z: Matrix, team: Team, *, shift_linear: bool = False) -> None:
        self._Z, self._team, self._shift_linear = Z, team, shift_linear
        self._laid_out: dict[bool, tuple[Frame, Table]] = {}

    def gram(self, kernel: Kernel, X: Matrix | None = None) -> Gram:
        """Return the matrix of `kernel` between X and Z, or among the rows of Z."""
        return self._gram(kernel, X, shift_linear=self._shift_linear)

    def _gram(self, kernel: Kernel, X: Matrix | None, *, shift_linear: bool = False) -> Gram:
        if isinstance(kernel, Sum):
            return _WeightedSum([self._gram(kernel.k1, X), self._gram(kernel.k2, X)], 1.0)
        if isinstance(kernel, Scaled):
            return _WeightedSum([self._gram(kernel.kernel, X)], float(kernel.factor))
        if isinstance(kernel, Product):
            return _Product([self._gram(kernel.k1, X), self._gram(kernel.k2, X)], self._team)
        if type(kernel) not in STANDARD:
            return _Evaluated(kernel, self._Z if X is None else X, self._Z, self._team)

        def tables(centred: bool) -> tuple[Table, Table]:
            frame, z = self._lay_out(centred)
            if X is None:
                return z, z
            return Table(X if frame.is_sparse else dense(X), frame, self._team), z

        centred = isinstance(kernel, RBF) or (isinstance(kernel, Linear) and shift_linear)
        return TiledGram(kernel, tables(centred), lambda: tables(False), self._team)

    def normal(self, rows: Integers, coefficients: Floats) -> tuple[Floats, Floats]:
        """Return w for the linear kernel's matrix, and the origin of the rows that it combines."""
        frame, z = self._lay_out(self._shift_linear)
        return z.combine(rows, coefficients), frame.centre

    def _lay_out(self, centred: bool) -> tuple[Frame, Table]:
        if centred not in self._laid_out:
            frame = choose_frame(self._Z, centred=centred)
            self._laid_out.setdefault(centred, (frame, Table(self._Z, frame, self._team)))
        return self._laid_out[centred]


class Blockwise(Gram):
    """A matrix that can only be had in blocks."""

    def __init__(self, team: Team) -> None:
        self._team = team

    def multiply(self, targets: Integers, sources: Integers, coefficients: Floats) -> Floats:
        """Share out the targets, and take their blocks one by one."""

        def task(part: slice) -> Floats:
            return self.multiply_many(targets[part], sources, coefficients[:, None] / unit)[:, 0]

        unit = np.abs(coefficients).max(initial=0) or 1.0  # Into the range of float32.
        parts = spans(len(targets), max(1, min(1024, int(_TASK_WORK / self.cost) // max(1, len(sources)))))
        return np.concatenate([np.empty(0), *self._team.map(task, parts)]) * unit


class _Evaluated(Blockwise):
    """A user's own subclass of `Kernel`, through its `gram` method."""

    cost = 200.0

    def __init__(self, kernel: Kernel, X: Matrix, Z: Matrix, team: Team) -> None:
        super().__init__(team)
        self._kernel, self._X, self._Z = kernel, X, Z

    def block(self, targets: Integers, sources: Integers) -> Floats:
        values = np.asarray(self._kernel(self._X[targets], self._Z[sources]), dtype=np.float64)
        if values.shape != (len(targets), len(sources)) or not np.isfinite(values).all():
            raise ValueError(f"{self._kernel!r} must give a finite value for each pair of rows")
        return values

    def error_scales(self) -> Floats:
        parts = spans(self._Z.shape[0], 128)
        return np.sqrt(
            np.abs(np.concatenate([self._kernel(self._Z[part]).diagonal() for part in parts])),
            dtype=np.float64,
        )


class _Combination(Gram):
    """A matrix made from others, entry by entry."""

    def _join(self, parts: list[Gram]) -> None:
        self._parts = parts
        self.dtype, self.cost = parts[0].dtype, sum(part.cost for part in parts)

    def rounded(self) -> Gram:
        parts = [part.rounded() for part in self._parts]
        if any(new is old for new, old in zip(parts, self._parts, strict=True)) or not (
            1e-6 < self.scales.max() < 1e6
        ):
            return self
        return self._with(parts)

    def sharpened(self) -> Gram:
        parts = [part.sharpened() for part in self._parts]
        return self if parts == self._parts else self._with(parts)

    def _with(self, parts: list[Gram]) -> Gram:
        twin = self._twin()
        twin._join(parts)
        return twin


class _WeightedSum(_Combination):
    def __init__(self, parts: list[Gram], factor: float) -> None:
        self._join(parts)
        self._factor = factor

    def block(self, targets: Integers, sources: Integers) -> Floats:
        first, *others = (part.block(targets, sources) for part in self._parts)
        return self._factor * sum(others, first)

    def multiply(self, targets: Integers, sources: Integers, coefficients: Floats) -> Floats:
        first, *others = (part.multiply(targets, sources, coefficients) for part in self._parts)
        return self._factor * sum(others, first)

    def error_scales(self) -> Floats:
        return np.sqrt(self._factor * np.sum([part.scales**2 for part in self._parts], axis=0))

    def cached(self, rows: Integers, max_bytes: int) -> Gram:
        share = max_bytes // len(self._parts)
        return self._with([part.cached(rows, share) for part in self._parts])


class _Product(_Combination, Blockwise):
    def __init__(self, parts: list[Gram], team: Team) -> None:
        super().__init__(team)
        self._join(parts)

    def block(self, targets: Integers, sources: Integers) -> Floats:
        return self._parts[0].block(targets, sources) * self._parts[1].block(targets, sources)

    def error_scales(self) -> Floats:
        return np.sqrt(2) * self._parts[0].scales * self._parts[1].scales
