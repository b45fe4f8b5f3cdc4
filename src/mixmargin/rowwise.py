"""Methods that answer for each row alone, made to take rows wherever they lie."""

import copy
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeVar, cast

from sklearn.utils.validation import check_is_fitted

from mixmargin.arrays import MatrixLike
from mixmargin.backends import map_rows
from mixmargin.backends.kinds import is_dask, like
from mixmargin.validation import check_columns, comes_in_parts

Method = TypeVar("Method", bound=Callable[..., Any])

#: The names have been checked already, and the others grow with the training rows.
_LEFT_BEHIND = ("feature_names_in_", "labels_", "held_out_scores_")


def row_by_row(method: Method) -> Method:
    """Let ``method(self, X)``, written for one array, answer in the kind of array that X is.

    A Dask collection gets a lazy Dask array, a large mapped file is read block by block, and a
    GPU's results come back as PyTorch, CuPy or NumPy arrays.
    """

    @wraps(method)
    def wherever(self: Any, X: MatrixLike) -> Any:
        if not comes_in_parts(self, X):
            return like(X, method(self, X)) if self.device == "cuda" else method(self, X)
        check_is_fitted(self)
        check_columns(self, X, reset=False)
        model = copy.copy(self)  # A later fit must not change what a lazy result comes to.
        for name, value in vars(self).items():
            if name in _LEFT_BEHIND or is_dask(value):
                delattr(model, name)
        if is_dask(X):
            model.n_threads = 1  # The partitions are what runs side by side.
        # Not by its name: an override or a wrapper that led here would be applied a second time.
        return map_rows(partial(method, model), X)

    return cast(Method, wherever)
