"""An SVM's fit on a Dask collection.

Newton's method needs only sums over the rows, so a linear machine's table stays in its partitions. Any
other needs its table whole: each worker gets a copy, and a share of the problems that are posed on it.
"""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from sklearn.base import BaseEstimator

from mixmargin.arrays import Floats, Integers, Matrix, MatrixLike
from mixmargin.backends import Parts
from mixmargin.backends.svm import project, require_room, whole_table
from mixmargin.kernels import Linear
from mixmargin.svm.certificate import OPTIMUM
from mixmargin.svm.dual import Dual
from mixmargin.svm.solver import Settings, Solution
from mixmargin.svm.trainer import Trainer
from mixmargin.validation import check_columns, check_rows, comes_in_parts

Task = TypeVar("Task")
Result = TypeVar("Result")

#: Newton's method factorises a matrix with this many columns at most.
_WIDEST = 2500
_LEAST_CACHE_MB = 16
_REMEDY = "fit a sample of the rows, use SVC(kernel='linear'), or start workers with more memory"


def check_collection(estimator: BaseEstimator, X: MatrixLike, *, by_newton: bool) -> Matrix:
    """Return a Dask collection as `Parts` for Newton's method, and otherwise as a whole table."""
    comes_in_parts(estimator, X)
    check_columns(estimator, X, reset=True)
    stays_in_parts = by_newton and estimator.n_features_in_ <= _WIDEST
    if not stays_in_parts:
        require_room(X, _REMEDY)
    parts = check_rows(estimator, X, reset=True, accept_parts=True)
    parts.keep_order()
    return parts if stays_in_parts else whole_table(parts, _REMEDY)


class PartedTrainer(Trainer):
    """Solves linear duals on rows in parts, with no kernel matrix."""

    def __init__(self, X: Parts, settings: Settings) -> None:
        no_tables: Any = None
        super().__init__(X, no_tables, Linear(), OPTIMUM, replace(settings, cache_size=0), n_classes=0)
        self._most_held = 0

    def project(self, rows: Integers, normals: Floats) -> Floats:
        """Project all the rows, which takes one pass, and keep these."""
        return project(self._X, normals, self.settings.team)[rows]

    def _by_linear(self, dual: Dual) -> Solution:
        return self._by_newton(dual)


def on_workers(
    work: Callable[[Any, Any, Sequence[Task]], list[Result]], model: Any, data: Any, tasks: Sequence[Task]
) -> list[Result]:
    """Return ``work(model, data, tasks)``, of which each worker does a share on its copy of the table."""
    return data.table.map(partial(_do_share, work, model, data._replace(X=None, table=None)), tasks)


def _do_share(
    work: Callable[[Any, Any, Sequence[Task]], list[Result]], model: Any, data: Any,
    X: Floats, tasks: Sequence[Task], n_threads: int, spare_bytes: float,
) -> list[Result]:  # fmt: skip
    model = copy.copy(model)
    model.verbose, model.n_threads = False, model.n_threads or n_threads
    # The machine's free memory says nothing of the worker's limit.
    model.cache_size = model.cache_size or max(_LEAST_CACHE_MB, spare_bytes / 2**20)
    return work(model, data._replace(X=X, table=X), tasks)
