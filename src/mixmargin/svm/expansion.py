"""A fitted model's decision values, sum_j coefficient_j k(x, z_j) + intercept, on new rows."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from mixmargin.arrays import Floats, Integers, Matrix, dense
from mixmargin.backends import Team
from mixmargin.backends.svm import LONGEST_SUM, PROFILE_COST, Gram, Lists, ResidentGram, open_tables, spans
from mixmargin.kernels import Kernel
from mixmargin.svm.one_vs_one import Weigh, block_values, machines_of, pair_values

#: Up to this many rows and multiply-adds, laying the support vectors out for the tiles would not pay.
_FEW_ROWS, _LITTLE_WORK = 2, 200_000
#: A chunk holds at most these many rows and decision values, and at least so many rows.
_CHUNK_ROWS, _CHUNK_VALUES, _LEAST_ROWS = 2048, 1 << 19, 64
#: Chunks come in multiples of this, so that threads end together.
_CHUNKS_ABREAST = 4
#: On a GPU it holds at most this many decision values, and entries of the rows.
_CARD_VALUES = 1 << 26
#: Coefficients that sum to more than this magnify a kernel value's rounding until it shows.
_HEAVY = 1e8
#: Fewer multiply-adds than this are not worth threads, or float32.
_SHARED_WORK = 2e7
#: Signs come from float32 for at least so many rows, and coefficients of at least this sum.
_ROUNDED_ROWS, _LIGHT = 200, 1e-12
#: Assembling and checking a machine's value, counted in multiply-adds.
_VALUE_COST = 200
#: Classes share one block of K if they have fewer support vectors than this, on average and in all.
_SHORT_SEGMENT, _NARROW_BLOCK = 64, 4096
#: The roundings that a term suffers outside its dot product: in the profile, and in the sums that it joins.
_ROUNDINGS = 16
#: Looking again at the values that are this small, over all machines, costs next to nothing.
_CHEAP_DOUBT = 0.005


class Expansion(NamedTuple):
    """A model's machines in the layout of `mixmargin.svm.one_vs_one`. Without a kernel, rows are K."""

    kernel: Kernel | None
    vectors: Matrix
    dual_coef: Floats
    n_support: Integers
    intercepts: Floats

    def apply(
        self, finish: Callable[[Floats], Any], X: Matrix, team: Team, *, signs_only: bool
    ) -> Sequence[Any]:
        """Return what `finish` makes of each chunk's values, which have a column per machine.

        With `signs_only`, values may be as rough as leaves their signs right.
        """
        kernel, Z = self.kernel, self.vectors
        n_rows, n_support = X.shape[0], Z.shape[0]
        if team.has_card and kernel is not None and n_support:
            return [finish(values) for values in self._on_card(kernel, X, team)]
        is_slight = n_rows <= _FEW_ROWS or n_rows * n_support * (X.shape[1] + PROFILE_COST) <= _LITTLE_WORK
        if (
            kernel is None
            or n_support == 0
            or (is_slight and (not sparse.issparse(Z) or n_rows * X.shape[1] <= _LITTLE_WORK))
        ):
            K = X if kernel is None else kernel(dense(X), Z) if n_support else np.empty((n_rows, 0))
            return [finish(self._from_block(K))]

        tables = open_tables(Z, team)
        among = tables.gram(kernel)  # Lay the support vectors out once, before the threads start.
        n_values, per_row = len(self.intercepts), n_support * among.cost
        is_long = n_rows * per_row > _SHARED_WORK
        may_round = signs_only and is_long and n_rows >= _ROUNDED_ROWS and per_row > _VALUE_COST * n_values
        errors = self._errors(among) if may_round else None

        def task(chunk: slice) -> Any:
            gram, targets = tables.gram(kernel, X[chunk]), np.arange(chunk.stop - chunk.start)
            if errors is not None:
                return finish(self._signs(gram, targets, errors))
            return finish(self._values(gram, targets))

        n_chunks = -(-n_rows // max(_LEAST_ROWS, min(_CHUNK_ROWS, _CHUNK_VALUES // n_values)))
        n_chunks += -n_chunks % _CHUNKS_ABREAST if is_long and n_rows >= _ROUNDED_ROWS else 0
        return team.map(task, spans(n_rows, -(-n_rows // n_chunks)))

    def _on_card(self, kernel: Kernel, X: Matrix, team: Team) -> Iterator[Floats]:
        tables = open_tables(self.vectors, team)
        for chunk in spans(X.shape[0], max(1, _CARD_VALUES // max(len(self.intercepts), X.shape[1]))):
            yield self._values(tables.gram(kernel, X[chunk]), np.arange(chunk.stop - chunk.start))

    def _sum(self, weigh: Weigh, dual_coef: Floats | None = None) -> Floats:
        dual_coef = self.dual_coef if dual_coef is None else dual_coef
        if len(self.intercepts) == 1:
            return weigh(slice(None), dual_coef[0])[:, None]
        return pair_values(weigh, self.n_support, dual_coef)

    def _values(self, gram: Gram, targets: Integers) -> Floats:
        sources, is_single = np.arange(self.vectors.shape[0]), len(self.intercepts) == 1
        if np.abs(self.dual_coef).sum(axis=1).max() > _HEAVY:
            gram = gram.sharpened()
        if isinstance(gram, ResidentGram) and not is_single:
            classes = Lists(sources, np.append(0, self.n_support.cumsum()))
            values = gram.multiply_into(targets, classes, self.dual_coef, machines_of(len(self.n_support)))
            return np.add(values, self.intercepts, out=values)
        is_short = len(sources) < min(_SHORT_SEGMENT * len(self.n_support), _NARROW_BLOCK)
        if is_short and not is_single:
            return self._from_block(gram.block(targets, sources))
        multiply = gram.multiply if is_single else gram.multiply_many
        return (
            self._sum(lambda segment, columns: multiply(targets, sources[segment], columns)) + self.intercepts
        )

    def _from_block(self, K: Floats) -> Floats:
        if len(self.intercepts) == 1:
            return K @ self.dual_coef.T + self.intercepts
        return block_values(K, self.n_support, self.dual_coef) + self.intercepts

    def _errors(self, among: Gram) -> Floats | None:
        """Return how far float32 could move each machine's value, per unit of the row's error scale.

        That is the worst case, with every rounding one way, as far as it is cheap to allow for. Beyond that,
        the errors of different support vectors are taken as independent, and their sum as in `term_sizes`.
        """
        rough, terms = among.rounded(), np.abs(self.dual_coef) * among.scales
        if rough is among or rough.target_scales() is None or not _LIGHT < terms.sum(axis=1).max() < _HEAVY:
            return None
        totals, squares = (
            self._sum(lambda _, columns: columns.sum(axis=0)[None], one) for one in (terms, terms**2)
        )
        worst = rough.epsilon * (among.cost + LONGEST_SUM) * totals
        likely = among.cost / 2 * np.sqrt(squares) + _ROUNDINGS * np.sqrt(totals * np.sqrt(squares))
        cheap = _CHEAP_DOUBT / len(self.intercepts) / (np.median(among.scales) or among.scales.max())
        return np.maximum(rough.epsilon * likely, np.minimum(worst, cheap))

    def _signs(self, gram: Gram, targets: Integers, errors: Floats) -> Floats:
        rough = gram.rounded()
        if rough is gram or (scales := rough.target_scales()) is None:
            return self._values(gram, targets)
        with np.errstate(over="ignore", invalid="ignore"):
            values = self._values(rough, targets)
            is_sure = (np.abs(values) > scales[:, None] * errors).all(axis=1) & np.isfinite(
                values.sum(axis=1)
            )
        if not is_sure.all():
            values[~is_sure] = self._values(gram, targets[~is_sure])
        return values
