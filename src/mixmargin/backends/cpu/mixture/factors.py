"""Cholesky factors of K small matrices at once, compiled because LAPACK's calls would outlast them.

The rows of a factor are padded to whole vectors, and each is its matrix's row less multiples of the
rows before it. What a vector carries below the diagonal is never read.
"""

import math

import numpy as np
from scipy.linalg import lapack

from mixmargin.arrays import Floats
from mixmargin.backends.cpu.simd import (
    WIDE_BYTES,
    compiled,
    fma,
    inlined,
    item,
    keep_compact,
    load_wide,
    splat,
    store,
)

_LANES = WIDE_BYTES // 8
#: Above this many columns LAPACK's blocking pays for its calls.
_LAPACK_ABOVE = 200
#: No variance, given the other columns, may be a smaller part than this of the variance it is the
#: remainder of: rounding decides a smaller one.
RESOLUTION = 1e-12


def whiten(covariances: Floats, floor: Floats, *, raise_flat: bool = False) -> tuple[Floats, list[int]]:
    """Return the inverse Cholesky factors of (K, d, d) covariances, and the components to distrust.

    Those not listed are sure to reach ``diag(floor)`` and to be resolved: trace(F C^-1) < 1 shows C > F.
    A matrix that is not positive definite gets a factor with NaN. With `raise_flat`, the covariances
    first go through `raise_flat_columns`, in place.
    """
    whiteners, strains = np.empty(covariances.shape), np.empty(len(covariances))
    if raise_flat:
        raise_flat_columns(covariances, floor)
    if covariances.shape[1] <= _LAPACK_ABOVE:
        invert_factors(covariances, whiteners)
    else:
        for k, covariance in enumerate(covariances):
            factor, failed = lapack.dpotrf(covariance.T, lower=False)
            whiteners[k] = np.nan if failed else lapack.dtrtri(factor, lower=False, overwrite_c=True)[0].T
    if count_strained(covariances, whiteners, floor, strains) == 0:
        return whiteners, []
    return whiteners, np.flatnonzero(~(strains < 1)).tolist()


@compiled
def blank_factor(d: int) -> Floats:
    """Return d padded rows of zeros."""
    # An odd number of vectors spreads the rows over the cache's sets.
    return np.zeros((d, ((d + _LANES - 1) // _LANES | (d > 2 * _LANES)) * _LANES))


@inlined
def _eliminate(M: Floats, U: Floats, i: int, first: int, j: int, scale: float) -> None:
    """Take U[m, i] times row m from row i of M, for m from `first` up to i, in the vector at column j."""
    keep_compact()
    rest = load_wide(M, (i, j))
    for m in range(first, i):
        rest = fma(load_wide(M, (m, j)), -item(U, (m, i)), rest)
    store(M, (i, j), rest * scale)


@inlined
def factorise(U: Floats) -> bool:
    """Turn a padded matrix's upper triangle into its Cholesky factor, and tell if it is positive definite."""
    for i in range(len(U)):
        first = i - i % _LANES
        _eliminate(U, U, i, 0, first, 1.0)
        if not item(U, (i, i)) > 0:
            return False
        scale = 1 / math.sqrt(item(U, (i, i)))
        store(U, (i, first), load_wide(U, (i, first)) * scale)
        for j in range(first + _LANES, len(U), _LANES):
            _eliminate(U, U, i, 0, j, scale)
    return True


@compiled
def invert_factors(covariances: Floats, W: Floats) -> None:
    """Fill the leading matrices of W with the covariances' inverse Cholesky factors."""
    keep_compact()
    K, d, _ = covariances.shape
    U, inverse = blank_factor(d), blank_factor(d)
    for k in range(K):
        for i in range(d):
            for j in range(d):
                U[i, j] = covariances[k, i, j]
        one = 1.0 if factorise(U) else np.nan
        for i in range(d):
            for j in range(0, i + 1, _LANES):
                store(inverse, (i, j), splat(load_wide(U, 0), 0.0))
            inverse[i, i] = one
            for j in range(0, i + 1, _LANES):
                _eliminate(inverse, U, i, j, j, 1 / item(U, (i, i)))
            for j in range(d):
                W[k, i, j] = inverse[i, j]


@compiled
def raise_flat_columns(covariances: Floats, floor: Floats) -> None:
    """Set each variance that is nothing beside the floor to the floor, and its covariances to zero."""
    keep_compact()
    K, d, _ = covariances.shape
    for k in range(K):
        for j in range(d):
            if abs(covariances[k, j, j]) < RESOLUTION * floor[j]:
                for i in range(d):
                    covariances[k, i, j] = covariances[k, j, i] = 0.0
                covariances[k, j, j] = floor[j]


@compiled
def count_strained(covariances: Floats, W: Floats, floor: Floats, strains: Floats) -> int:
    """Fill in each covariance's trace(F C^-1), and count those that are not below 1."""
    keep_compact()
    K, d, _ = covariances.shape
    precisions, strained = np.empty(d), 0
    for k in range(K):
        strain = 0.0
        for i in range(d):
            precisions[i] = 0.0
            for j in range(i + 1):
                precisions[j] += W[k, i, j] * W[k, i, j]
        for j in range(d):
            least = RESOLUTION * covariances[k, j, j]
            # A column that rests on the floor and is independent of the others strains nothing.
            alone = covariances[k, j, j] == floor[j] and precisions[j] * floor[j] < 1 + 1e-14
            strain += 0.0 if alone else precisions[j] * (floor[j] if floor[j] > least else least)
        strains[k] = strain
        strained += not strain < 1
    return strained
