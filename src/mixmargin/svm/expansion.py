"""A fitted model's kernel expansion, sum_j coefficient_j k(x, z_j), on new rows."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from mixmargin.arrays import Floats, Matrix, dense
from mixmargin.backends import Team
from mixmargin.backends.svm import Gram, open_tables, spans
from mixmargin.kernels import Kernel

#: Up to this many rows and multiply-adds, laying the support vectors out for the tiles would not pay.
_FEW_ROWS, _LITTLE_WORK = 2, 100_000
#: A chunk holds at most these many rows and decision values.
_CHUNK_ROWS, _CHUNK_VALUES = 2048, 1 << 19
#: On a GPU it holds at most this many decision values, and entries of the rows.
_CARD_VALUES = 1 << 26
#: Coefficients that sum to more than this magnify a kernel value's rounding until it shows.
_HEAVY = 1e8


class Weigh(Protocol):
    """Returns K[:, segment] @ coefficients for the rows at hand, given one column or several."""

    def __call__(self, segment: slice, coefficients: Floats) -> Floats:
        """Weigh a segment of the support vectors."""


def expand(
    kernel: Kernel | None, X: Matrix, Z: Matrix, use: Callable[[Weigh], Any], n_values: int, team: Team
) -> Sequence[Any]:
    """Call `use` for each chunk of the rows X, and return what it gives. It makes `n_values` per row.

    Z holds the support vectors. Where `kernel` is None, X is already the matrix K.
    """
    n_rows, n_support = X.shape[0], Z.shape[0]
    is_slight = n_rows <= _FEW_ROWS or n_rows * n_support * X.shape[1] <= _LITTLE_WORK

    def at_once(values: Floats) -> list[Any]:
        return [use(lambda segment, coefficients: values[:, segment] @ coefficients)]

    if kernel is None:
        return at_once(X)
    if n_support == 0:
        return at_once(np.empty((n_rows, 0)))
    if is_slight and not (sparse.issparse(Z) or team.has_card):
        return at_once(kernel(dense(X), Z))

    tables = open_tables(Z, team)
    tables.gram(kernel)  # Lay the support vectors out once, before the threads start.
    sources = np.arange(n_support)

    def task(chunk: slice) -> Any:
        gram, targets = tables.gram(kernel, X[chunk]), np.arange(chunk.stop - chunk.start)
        return use(lambda segment, coefficients: _weigh(gram, targets, sources[segment], coefficients))

    if team.has_card:
        return [task(chunk) for chunk in spans(n_rows, max(1, _CARD_VALUES // max(n_values, X.shape[1])))]
    return team.map(task, spans(n_rows, max(64, min(_CHUNK_ROWS, _CHUNK_VALUES // n_values))))


def _weigh(gram: Gram, targets: Any, sources: Any, coefficients: Floats) -> Floats:
    if np.abs(coefficients).sum(axis=0).max() > _HEAVY:
        gram = gram.sharpened()
    return (gram.multiply if coefficients.ndim == 1 else gram.multiply_many)(targets, sources, coefficients)
