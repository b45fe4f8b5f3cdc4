"""What an SVM solver may ask of a kernel matrix."""

import copy
from abc import ABC, abstractmethod
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from mixmargin.arrays import Floats, Integers, Matrix
from mixmargin.backends.variables import Variables
from mixmargin.kernels import Kernel

#: No product sums more terms than this in the matrix's own precision.
LONGEST_SUM = 384
_TILE_TARGETS = 1024


class Lists(NamedTuple):
    """Lists of rows, end to end. List k is ``rows[starts[k]:starts[k + 1]]``."""

    rows: Integers
    starts: Integers

    def at(self, positions: Integers) -> "Lists":
        """Return the entries at some rising positions, each in its own list."""
        return Lists(self.rows[positions], positions.searchsorted(self.starts))


class Gram(ABC):
    """The matrix K[i, j] = k(x_i, z_j), never formed whole. Targets index the x, sources the z."""

    dtype: type[np.floating[Any]] = np.float64

    #: The work of one value, in multiply-adds.
    cost: float = 1.0

    #: Fewer variables than this are not worth shrinking.
    least_shrunk: int = 2048

    #: Problems of up to this many variables are best solved whole.
    most_held: int = 512

    @property
    def epsilon(self) -> float:
        """The machine epsilon of its values."""
        return 2.0**-52 if self.dtype is np.float64 else 2.0**-23

    @abstractmethod
    def block(self, targets: Integers, sources: Integers) -> Floats:
        """Return K[targets, sources] in the matrix's own precision."""

    @abstractmethod
    def multiply(self, targets: Integers, sources: Integers, coefficients: Floats) -> Floats:
        """Return K[targets, sources] @ coefficients in float64."""

    def multiply_many(self, targets: Integers, sources: Integers, coefficients: Floats) -> Floats:
        """Return K[targets, sources] @ coefficients for several columns of them, in float64."""
        sums = np.zeros((len(targets), coefficients.shape[1]))
        coefficients = np.ascontiguousarray(coefficients, dtype=self.dtype)
        for first in range(0, len(sources), LONGEST_SUM):
            some = slice(first, first + LONGEST_SUM)
            for start in range(0, len(targets), _TILE_TARGETS):
                part = slice(start, start + _TILE_TARGETS)
                sums[part] += self.block(targets[part], sources[some]) @ coefficients[some]
        return sums

    def multiply_among(self, rows: Integers, coefficients: Floats) -> Floats:
        """Return K[rows, rows] @ coefficients, for a symmetric K."""
        return self.multiply(rows, rows, coefficients)

    def multiply_each(self, targets: Lists, sources: Lists, coefficients: Floats) -> Floats:
        """Return each list of targets' product with its own sources; `multiply_among` if they are one."""
        sums = np.zeros(len(targets.rows))
        for (first, last), (start, stop) in zip(
            pairwise(targets.starts), pairwise(sources.starts), strict=True
        ):
            terms = sources.rows[start:stop], coefficients[start:stop]
            if first < last and start < stop:
                sums[first:last] = (
                    self.multiply_among(*terms)
                    if targets is sources
                    else self.multiply(targets.rows[first:last], *terms)
                )
        return sums

    @abstractmethod
    def error_scales(self) -> Floats:
        """Return m, one per source, such that rounding moves K[i, j] by about ``epsilon * m[i] * m[j]``."""

    @cached_property
    def scales(self) -> Floats:
        """`error_scales`, computed once."""
        return self.error_scales()

    def target_scales(self) -> Floats | None:
        """Return the same for the targets, if they are known."""
        return None

    def rounded(self) -> "Gram":
        """Return the same matrix in float32, or itself where that would not be both safe and faster."""
        return self

    def symmetrised(self) -> "Gram":
        """Return (K + K') / 2, which is itself unless a user's rounding has made it differ."""
        return self

    def sharpened(self) -> "Gram":
        """Return the same matrix by a slower formula that rounds less, or itself where there is none."""
        return self

    def cached(self, rows: Integers, max_bytes: int) -> "Gram":
        """Return a view for targets among `rows` that keeps its values, or itself where that does not pay."""
        return self

    def _twin(self) -> Self:
        """Return a shallow copy whose error scales are yet to be found."""
        twin = copy.copy(self)
        vars(twin).pop("scales", None)
        return twin


class Tables(Protocol):
    """Source rows Z, and the kernel matrices against them. Kernels share the laid-out rows."""

    def gram(self, kernel: Kernel, X: Matrix | None = None) -> Gram:
        """Return the matrix of `kernel` between X and Z, or among the rows of Z."""

    def normal(self, rows: Integers, coefficients: Floats) -> tuple[Floats, Floats]:
        """Return w for the linear kernel's matrix, and the origin of the rows that it combines."""


class Held(Protocol):
    """The matrices of a stack of problems, which lie end to end."""

    def descend(self, variables: Variables, goals: Floats, max_steps: Integers) -> tuple[Integers, Floats]:
        """Improve each problem toward a violation within its goal. Return the steps, and the change in beta.

        The variables may pose all the lists of rows several times over.
        """


class ResidentGram(Gram):
    """A matrix on a device that is slow to reach, and so takes many rounds of descent in one pass."""

    @abstractmethod
    def descend(self, rows: Integers, variables: Variables, goal: float, max_steps: int) -> tuple[int, float]:
        """Improve the variables in place until their violation is within `goal`, or none can move.

        Returns the steps and, over the rounds, the root sum of squares of a bound on |change in beta|'m.
        """

    @abstractmethod
    def multiply_into(
        self, targets: Integers, sources: Lists, coefficients: Floats, columns: Integers
    ) -> Floats:
        """Add list k's product with row r of the coefficients to column ``columns[k, r]`` of the result.

        The coefficients have a column per source, and the result has a row per target.
        """

    @abstractmethod
    def hold(self, rows: Integers, starts: Integers) -> Held:
        """Return K among the ``rows[starts[k]:starts[k + 1]]`` for each k, on the device."""
