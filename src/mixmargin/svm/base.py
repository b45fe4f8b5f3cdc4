"""What the five estimators share: the course of a fit, and the decision function."""

import copy
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted, column_or_1d

from mixmargin.arrays import Floats, Integers, Matrix, MatrixLike, dense
from mixmargin.backends import Parts, open_device
from mixmargin.backends.kinds import is_dask, to_host
from mixmargin.backends.svm import (
    Gram,
    StoredGram,
    Tables,
    in_memory,
    is_shared,
    open_tables,
    place_rows,
    project,
)
from mixmargin.kernels import Kernel, Linear
from mixmargin.svm import user_kernels
from mixmargin.svm.certificate import KKT_POINT, OPTIMUM, certificate_of
from mixmargin.svm.dual import Dual
from mixmargin.svm.examples import Examples, Shares
from mixmargin.svm.expansion import Expansion
from mixmargin.svm.machine import HullsMeet, Machines
from mixmargin.svm.options import SVMOptions
from mixmargin.svm.solver import Settings
from mixmargin.svm.spreading import PartedTrainer, check_collection, on_workers
from mixmargin.svm.trainer import Trainer
from mixmargin.svm.user_kernels import is_function
from mixmargin.validation import check_rows, check_weights


class TrainingSet(NamedTuple):
    """Checked input. `table` is X, or a kernel function's matrix on X. See also `spreading`."""

    X: MatrixLike
    table: Matrix
    y: NDArray[Any]
    weights: Floats


class BaseSVM(SVMOptions):
    """The base of the support vector machines. Subclasses pose the duals."""

    n_iter_: Any
    support_vectors_: Matrix

    #: Whether the coefficients sum to zero.
    _is_balanced = True
    #: Whether every linear problem that it poses can be solved on a table in parts.
    _is_conic = False

    def fit(self, X: MatrixLike, y: ArrayLike | None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. If that fails, the estimator stays as it was.

        Parameters
        ----------
        X : array, sparse matrix or Dask collection of shape (n_rows, n_features)
            For ``kernel="precomputed"``, the kernel matrix of shape (n_rows, n_rows).
        y : array of shape (n_rows,)
        sample_weight : array of shape (n_rows,), optional
            A weight of 2 equals a repeated row, and 0 a dropped one.
        """
        before = dict(vars(self))
        previous = None
        if self.warm_start and self.__sklearn_is_fitted__():
            previous = object.__new__(type(self))
            previous.__dict__.update(before)
        try:
            for name in ("coef_", "n_features_in_", "feature_names_in_"):
                self.__dict__.pop(name, None)
            data = self._check_training_set(X, y, sample_weight)
            if previous is not None and previous.shape_fit_[0] != len(data.y):
                previous = None
            if is_shared(data.table):
                self._train_on_workers(data, previous)
            else:
                with self._open(data) as (trainer, examples):
                    self._train(trainer, examples, data, previous)
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(before)
            raise
        self._warn_unless_converged()
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "dual_coef_")

    def _check_training_set(
        self, X: MatrixLike, y: ArrayLike | None, weights: ArrayLike | None, *, whole: bool = False
    ) -> TrainingSet:
        self._check_parameters()
        if self.kernel == "precomputed" and sparse.issparse(X):
            raise TypeError("Sparse precomputed kernels are not supported; pass the matrix as an array")
        if is_dask(X) and not self._takes_matrix:
            X = check_collection(self, X, by_newton=self._is_linear and self._is_conic and not whole)
        elif is_dask(X) or not (is_function(self.kernel) or is_shared(X)):
            X = check_rows(self, X, reset=True, accept_sparse=self.kernel != "precomputed")
        n_rows = user_kernels.count_rows(X)
        targets = self._check_targets(in_memory(y), n_rows)
        checked = check_weights(in_memory(weights), n_rows)
        table = user_kernels.evaluate(self.kernel, X, X) if is_function(self.kernel) else X
        if self._takes_matrix:
            user_kernels.check_square(table)
        return TrainingSet(X, table, targets, np.ones(n_rows) if checked is None else checked)

    def _check_targets(self, y: Any, n_rows: int) -> Any:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        if not (type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind != "c"):
            y = column_or_1d(y, warn=True)
        if len(y) != n_rows:
            raise ValueError(
                f"X and y have inconsistent numbers of samples: X has {n_rows} rows, y has {len(y)}"
            )
        return y

    @property
    def _is_hard(self) -> bool:
        return False

    @property
    def _merges_repeats(self) -> bool:
        """The linear solvers take less time over a repeated row than finding it does."""
        return not self._is_linear

    @contextmanager
    def _open(self, data: TrainingSet) -> Iterator[tuple[Trainer, Examples]]:
        """Settle the kernel, and yield what trains on this table."""
        with self._settings() as settings:
            examples = self._examples(data, settings)
            self.kernel_ = self._resolve_kernel(examples, data.weights)
            if isinstance(examples.X, Parts):
                yield PartedTrainer(examples.X, settings), examples
            else:
                tables = open_tables(examples.X, settings.team, shift_linear=self._is_balanced)
                yield self._trainer(examples, tables, settings), examples

    def _train_on_workers(self, data: TrainingSet, previous: Self | None) -> None:
        """Have one worker solve the one problem."""
        self.__dict__.update(*on_workers(BaseSVM._fitted_attributes, self, data, [previous]))

    def _fitted_attributes(self, data: TrainingSet, previous: Sequence[Self | None]) -> list[dict[str, Any]]:
        with self._open(data) as (trainer, examples):
            self._train(trainer, examples, data, *previous)
        return [{name: value for name, value in vars(self).items() if name.endswith("_")}]

    def _examples(self, data: TrainingSet, settings: Settings) -> Examples:
        table = place_rows(data.table, settings.team)
        if self._merges_repeats and not (self._takes_matrix or isinstance(table, Parts)):
            return Examples.merged(table, data.y, data.weights, settings.team)
        return Examples.as_given(table, data.y, data.weights)

    def _trainer(self, examples: Examples, tables: Tables, settings: Settings) -> Trainer:
        kernel: Kernel | Gram
        if self._takes_matrix:
            stored = StoredGram(examples.X, settings.team)
            if not stored.is_symmetric:
                user_kernels.check_symmetric(examples.X)
            kernel, claim = stored, user_kernels.claim_for(examples.X, hard=self._is_hard)
        else:
            kernel, claim = self.kernel_, OPTIMUM if self.kernel_.is_psd else KKT_POINT
        if self._is_hard and claim == KKT_POINT:
            culprit = "this kernel matrix" if self._takes_matrix else kernel
            raise ValueError(
                f"C=inf needs a positive semidefinite kernel, and {culprit} is "
                "indefinite: the hard-margin dual may then be unbounded; use a finite C"
            )
        trainer = Trainer(examples.X, tables, kernel, claim, settings, len(getattr(self, "classes_", ())))
        trainer.n_trained = min(trainer.n_trained, len(examples.rows))
        return trainer

    def _train(self, trainer: Trainer, examples: Examples, data: TrainingSet, previous: Self | None) -> None:
        """Solve the one dual of a regression or a one-class machine, and publish it."""
        dual, penalty = self._pose(trainer, examples, examples.merge(data.weights))
        per_example = len(dual.rows) // len(examples.rows)
        if previous is not None:
            guess = np.bincount(previous.support_, dense(previous.dual_coef_)[0], len(data.y))
            dual = dual.starting_near(examples.merge(guess.astype(float)).repeat(per_example))
        try:
            machine = self._solve(trainer, dual)
        except HullsMeet:
            raise ValueError(
                "with C=inf every target must lie within epsilon of the fit, and no function of this kernel "
                "does that; use a finite C or a larger epsilon"
            ) from None
        coefficients = machine.coefficients.reshape(-1, per_example).sum(axis=1)
        used = coefficients.nonzero()[0]
        support, values, _ = Shares(examples, data.weights).split(used, coefficients[used], penalty)
        order = support.argsort()
        self._publish(data, support[order], values[None, order], machine, trainer.claim)
        self.n_support_, self.n_iter_ = np.array([len(support)], np.int32), int(machine.steps[0])

    def _solve(self, trainer: Trainer, dual: Dual) -> Machines:
        return trainer.train(dual)

    def _pose(self, trainer: Trainer, examples: Examples, weights: Floats) -> tuple[Dual, float]:
        """Return the dual, and the bound on a coefficient per unit of weight."""
        raise NotImplementedError

    def _publish(
        self, data: TrainingSet, support: Integers, dual_coef: Floats, machines: Machines, claim: str
    ) -> None:
        as_input = type(data.table) if sparse.issparse(data.table) else np.asarray
        self.support_ = support.astype(np.int32)
        if self.kernel == "precomputed":
            self.support_vectors_ = np.empty((0, 0))
        elif is_function(self.kernel):
            self.support_vectors_, self._training_rows = _safe_indexing(data.X, support), copy.copy(data.X)
        elif isinstance(data.table, Parts):
            self.support_vectors_ = data.table.select(support)
        else:
            self.support_vectors_ = to_host(data.table[support]).astype(np.float64, copy=False)
        self.dual_coef_ = as_input(dual_coef)
        self.intercept_ = machines.intercepts
        if self._is_linear:
            normals = machines.normals
            normals.flags.writeable = False
            self.coef_ = as_input(normals)
        self.certificate_ = certificate_of(machines.proofs, claim)
        self.fit_status_ = int(not self.certificate_.converged)
        self.shape_fit_ = tuple(getattr(data.X, "shape", (len(data.y),)))

    def _warn_unless_converged(self) -> None:
        proof = self.certificate_
        if proof.converged:
            return
        if 0 <= self.max_iter <= np.max(self.n_iter_):
            cause = f"Solver terminated early (max_iter={self.max_iter}); raise max_iter"
        else:
            cause = "float64 cannot resolve this problem to that tolerance; standardise X, or ask for less"
        warnings.warn(
            f"{cause}. {type(self).__name__} did not converge: the KKT violation is "
            f"{proof.kkt_violation:.2g} (tol={self.tol:g}) and the relative gap {proof.relative_gap:.2g}",
            ConvergenceWarning,
            stacklevel=3,
        )

    def _decide(
        self,
        X: MatrixLike,
        finish: Callable[[Floats], Any] = lambda values: values,
        *,
        signs_only: bool = False,
    ) -> Any:
        """Apply `finish` to each chunk of the decision values, which have a column per machine."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        kernel = self.kernel_
        self._check_device(kernel)
        if not is_function(kernel):
            X = check_rows(self, X, reset=False, accept_sparse=kernel != "precomputed")
        if kernel == Linear():
            with open_device(self.device, self.n_threads) as team:
                return finish(project(X, dense(self.coef_), team) + self.intercept_)

        vectors, coefficients = self.support_vectors_, dense(self.dual_coef_)
        if is_function(kernel):  # It gets all the training rows, as it does from scikit-learn.
            X = user_kernels.evaluate(kernel, X, self._training_rows)
        if not isinstance(kernel, Kernel):
            X, kernel, vectors = X.take(self.support_, axis=1), None, self.support_
        is_whole = vectors.shape[0] == coefficients.shape[1] == self.n_support_.sum()
        if not is_whole or (kernel is not None and vectors.shape[1] != X.shape[1]):
            raise ValueError(f"the internal representation of {type(self).__name__} was altered")
        expansion = Expansion(kernel, vectors, coefficients, self.n_support_, self.intercept_)
        with open_device(self.device, self.n_threads) as team:
            return np.concatenate(expansion.apply(finish, X, team, signs_only=signs_only))
