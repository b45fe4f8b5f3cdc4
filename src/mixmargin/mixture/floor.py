"""What keeps covariances positive definite: a floor, or a ridge as in scikit-learn and in searches.

The floor is the constraint C >= diag(f). The likeliest covariance under it is the scatter with its
eigenvalues, in units of f, raised to 1 (Ingrassia 2004). So the M step stays exact, EM stays monotone,
and a covariance above the floor is not changed at all.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from mixmargin.arrays import Floats, Integers
from mixmargin.backends import MixtureData
from mixmargin.backends.ascent import RESOLUTION, whiten
from mixmargin.backends.moments import diagonals
from mixmargin.mixture.rounding import rounding_step

#: The floor as a part of each column's variance...
_OF_VARIANCE = 1e-10
#: ...unless this part of the narrowest range that holds several distinct values is less. That range
#: lies within one cluster, however far apart the clusters are.
_OF_RANGE, _MOST_VALUES = 1e-2, 10
#: Differences below this part of a column's size are rounding.
_ROUNDING = 16 * np.finfo(np.float64).eps
#: A constant column has no units to follow. It gets scikit-learn's default, or this part of the largest
#: variance if that is less, so that it never passes for a column with a spread.
_CONSTANT = 1e-6
_SAMPLE_ROWS = 1024
#: The floor under a column that spans less than this could underflow.
_LEAST_RANGE = 1e-135

_ILL_DEFINED = (
    "Fitting the mixture model failed because some components have ill-defined empirical covariance "
    "(for instance caused by singleton or collapsed samples). Try to decrease the number of components, "
    "increase reg_covar, or scale the input data. The default, reg_covar='auto', cannot fail in this way."
)


@dataclass(frozen=True)
class Floor:
    """The least variance of each column, and a ridge that is added to it: one for all, or one each."""

    variances: Floats
    ridge: float | Floats = 0.0
    #: The weighted rows from which the floor was made, if any.
    sample: tuple[Floats, Floats] | None = field(default=None, repr=False)

    @classmethod
    def under(cls, data: MixtureData) -> Self:
        """Return a floor that follows the units of each column."""
        means, variances = data.column_moments()
        sample = data.sample(_SAMPLE_ROWS)
        values = np.sort(sample[0].T)
        ranges = np.fmax.reduce(values, axis=1) - values[:, 0]
        if (tiny := (ranges > 0) & (ranges < _LEAST_RANGE)).any():
            raise ValueError(
                f"column {tiny.argmax()} of X is so small that its squares underflow; rescale it"
            )
        narrowest = np.array([_narrowest_range(column) for column in values])
        least = np.minimum(_OF_VARIANCE * variances, (_OF_RANGE * narrowest) ** 2)
        rounding = (_ROUNDING * means) ** 2 + _ROUNDING**2 * variances
        constant = _CONSTANT * min(1, variances.max() or 1)
        return cls(np.maximum(np.where(variances > 0, least, constant), rounding), sample=sample)

    @classmethod
    def beneath(cls, variances: Floats) -> Self:
        """Return a floor in the units of a fitted mixture, given its components' variances."""
        return cls(_OF_VARIANCE * variances.min(axis=0))

    @cached_property
    def rounding(self) -> Floats:
        """The variance of rounding, in each column whose values lie mostly on a lattice, and otherwise 0."""
        if self.sample is None:
            return np.zeros_like(self.variances)
        X, weights = self.sample
        return np.array([rounding_step(column, weights) for column in X.T]) ** 2 / 12

    def coarse(self, X: Floats) -> "Floor":
        """Return a floor no lower than the variance of rounding to each column's least step."""
        steps = np.diff(np.sort(X.T))
        least = np.where(steps > 0, steps, np.inf).min(axis=1, initial=np.inf)
        return Floor(np.maximum(self.variances, np.where(least < np.inf, least, 0) ** 2 / 12), self.ridge)

    def as_ridge(self) -> "Floor":
        """Return a ridge as high as this floor. It is as good for a search, and needs no eigenvalues."""
        return replace(self, variances=np.zeros_like(self.variances), ridge=self.variances + self.ridge)

    @cached_property
    def has_ridge(self) -> bool:
        """Whether anything is added."""
        return bool(np.any(self.ridge))

    def level(self) -> "Floor":
        """Return a floor that is the same in every column, and so keeps spheres round."""
        return replace(self, variances=np.full_like(self.variances, self.variances.min()))

    def add_ridge(self, covariances: Floats, times: int = 1) -> Floats:
        """Return the covariances with the ridge on their diagonals."""
        return _add_diagonal(covariances, times * self.ridge) if self.has_ridge else covariances

    def lift(self, covariances: Floats) -> tuple[Floats, Floats]:
        """Return the likeliest covariances that respect the floor, and their whiteners."""
        if covariances.ndim == 2:
            covariances = np.maximum(covariances, self.variances)
            if not covariances.min() > 0:
                raise ValueError(_ILL_DEFINED)
            return covariances, 1 / np.sqrt(covariances)
        covariances = covariances.copy()
        whiteners, low = whiten(covariances, self.variances, raise_flat=True)
        if low:
            covariances[low], whiteners[low] = _lift_eigenvalues(covariances[low], self.variances)
        return covariances, whiteners

    def count_pinned(self, covariances: Floats) -> Integers:
        """Return the number of directions in which only the floor or the ridge holds each one up."""
        level = 2 * (self.variances + self.ridge)
        if covariances.ndim == 2:
            return np.add.reduce(covariances <= level, axis=1)
        pinned = np.zeros(len(covariances), np.intp)
        if low := whiten(covariances, level)[1]:
            units = _units(covariances[low], level, 2 * RESOLUTION)
            scaled = covariances[low] / (units[:, :, None] * units[:, None, :])
            pinned[low] = np.count_nonzero(np.linalg.eigvalsh(scaled) <= 1, axis=1)
        return pinned


def _narrowest_range(sorted_values: Floats) -> float:
    distinct = sorted_values[1:][sorted_values[1:] > sorted_values[:-1]]
    reach = min(_MOST_VALUES, max(1, len(distinct) // (2 * _MOST_VALUES)))
    return float((distinct[reach:] - distinct[:-reach]).min(initial=np.inf))


def _add_diagonal(matrices: Floats, values: Floats | float) -> Floats:
    if matrices.ndim == 2:
        return matrices + values
    result = matrices.copy()
    result.reshape(len(result), -1)[:, :: result.shape[1] + 1] += values
    return result


def _units(covariances: Floats, floor: Floats, resolution: float) -> Floats:
    variances = np.maximum(floor, resolution * diagonals(covariances))
    if not variances.min() > 0:
        raise ValueError(_ILL_DEFINED)
    return np.sqrt(variances)


def _lift_eigenvalues(covariances: Floats, floor: Floats) -> tuple[Floats, Floats]:
    units = _units(covariances, floor, RESOLUTION)[:, :, None]
    values, vectors = np.linalg.eigh(covariances / (units * units.mT))
    lift = units * vectors * np.sqrt(np.maximum(1 - values, 0))[:, None, :]
    # Factoring the lifted matrix would blur its least eigenvalues, and with them the likelihood.
    # A QL factorisation of its inverse root keeps them exact.
    root = (vectors / units).mT / np.sqrt(np.maximum(values, 1))[:, :, None]
    whiteners = np.asarray(np.linalg.qr(root[:, :, ::-1], mode="r"))[:, ::-1, ::-1]
    return covariances + lift @ lift.mT, whiteners * np.sign(diagonals(whiteners))[:, :, None]
