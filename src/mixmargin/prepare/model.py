"""A fitted estimator together with the preparation of its inputs: what the commands save and apply."""

import copy
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier, is_outlier_detector, is_regressor
from sklearn.utils import get_tags

from mixmargin.arrays import Booleans, Floats, Integers, Matrix
from mixmargin.prepare.flags import flag_columns
from mixmargin.prepare.preparation import Preparation
from mixmargin.prepare.table import Table

#: Columns to add to a table, by name. The first is the answer; NaN, None and masks are gaps.
Added: TypeAlias = dict[str, NDArray[Any]]

_DECIMALS = 6
#: Probabilities for this many rows are held at a time.
_BLOCK_ROWS = 100_000


@dataclass(frozen=True, eq=False)
class TableModel:
    """A model that takes raw tables.

    Attributes
    ----------
    preparation : Preparation
    estimator : a fitted estimator
        It takes what ``preparation.transform`` returns.
    target : str or None
        The column that it learned to predict.
    record : dict
        How it was fitted, as plain data. Nothing is computed from it.
    """

    preparation: Preparation
    estimator: Any
    target: str | None = None
    record: dict[str, Any] = field(default_factory=dict)

    @property
    def task(self) -> str:
        """Which columns `apply` returns: those of "cluster", "outliers" or "predict"."""
        if is_classifier(self.estimator) or is_regressor(self.estimator):
            return "predict"
        return "outliers" if is_outlier_detector(self.estimator) else "cluster"

    def predict(self, data: Any) -> NDArray[Any]:
        """Return the first column of `apply`: each row's class, cluster, or 1 for an outlier."""
        return next(iter(self.apply(data).values()))

    def apply(self, data: Any) -> Added:
        """Return the columns that ``mixmargin predict`` adds, for a `Table`, a data frame or a mapping."""
        table = data if isinstance(data, Table) else Table.from_columns(data)
        inputs = self.preparation.transform(table)
        known = np.flatnonzero(has_values(inputs))
        # A pipeline's tags do not tell whether it fills gaps.
        is_own = type(self.estimator).__module__.startswith("mixmargin.")
        if is_own and isinstance(inputs, np.ndarray) and not get_tags(self.estimator).input_tags.allow_nan:
            for row, place in np.argwhere(np.isnan(inputs)[known])[:1].tolist():
                column, kind = table.column(self.preparation.features[place]), type(self.estimator).__name__
                raise column.error(int(known[row]), f"is missing, and this {kind} takes no gaps; fill it in")
        if len(known) == len(table):
            return self.answer(inputs)
        # A row without a single value has no answer. The row of zeros keeps the input from being empty.
        answers = self.answer(np.vstack([inputs[known], np.zeros(inputs.shape[1])]))
        return spread_out({name: column[:-1] for name, column in answers.items()}, known, len(table))

    def answer(self, inputs: Matrix) -> Added:
        """Return the same columns for rows that are already prepared."""
        estimator, name = self.estimator, "cluster" if self.task == "cluster" else "prediction"
        if self.task == "outliers":
            return flag_columns(
                estimator, inputs, -estimator.decision_function(inputs), self.preparation.numbers
            )
        if not hasattr(estimator, "predict_proba"):
            return {name: estimator.predict(inputs)}
        parts = (inputs[start : start + _BLOCK_ROWS] for start in range(0, inputs.shape[0], _BLOCK_ROWS))
        blocks = [self._likeliest(name, estimator.predict_proba(part)) for part in parts]
        return {column: np.concatenate([block[column] for block in blocks]) for column in blocks[0]}

    def _likeliest(self, name: str, shares: Floats) -> Added:
        winners, shares = shares.argmax(axis=1), shares.round(_DECIMALS)
        if self.task == "cluster":
            return {name: winners, "probability": shares.max(axis=1)}
        classes = self.estimator.classes_
        each = {f"probability_{label}": column for label, column in zip(classes, shares.T, strict=True)}
        return {name: classes[winners], "probability": shares.max(axis=1)} | each


def spread_out(added: Added, rows: Integers, n_rows: int) -> Added:
    """Return columns of `n_rows` entries that hold the given ones at `rows`, and are masked elsewhere."""
    spread: Added = {}
    for name, values in added.items():
        spread[name] = np.ma.array(np.zeros(n_rows, values.dtype), mask=True)
        spread[name][rows] = values
    return spread


def inner_model(estimator: Any) -> Any:
    """Return the model inside a search or an outlier detector, and any other estimator as it is."""
    return getattr(estimator, "best_estimator_", None) or getattr(estimator, "mixture_", estimator)


def for_arrays(estimator: Any) -> Any:
    """Return a shallow copy of an estimator, or of a search's best, that does not ask for column names."""
    estimator = copy.copy(getattr(estimator, "best_estimator_", estimator))
    vars(estimator).pop("feature_names_in_", None)
    return estimator


def has_values(inputs: Matrix) -> Booleans:
    """Tell which prepared rows hold at least one value."""
    if not isinstance(inputs, np.ndarray):
        return np.ones(inputs.shape[0], bool)
    return np.asarray(~np.isnan(inputs).all(axis=1))
