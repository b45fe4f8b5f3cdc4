"""`SVCSearch`: the choice of C and gamma by cross-validation."""

import inspect
import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from mixmargin.arrays import Floats, MatrixLike
from mixmargin.backends.kinds import is_dask
from mixmargin.backends.svm import in_memory, is_shared
from mixmargin.parameters import check_real
from mixmargin.svm.base import TrainingSet
from mixmargin.svm.classifiers import SVC
from mixmargin.svm.cv_results import measure, tabulate
from mixmargin.svm.folds import Folds
from mixmargin.svm.grid import Grid, around

_OWN_PARAMETERS = ("C", "gamma", "cv", "scoring", "refit")


def _refits(search: "SVCSearch") -> bool:
    return bool(search.refit)


class SVCSearch(ClassifierMixin, BaseEstimator):
    """Choose an `SVC`'s C and gamma by cross-validation, as `GridSearchCV` would, and refit the best.

    Parameters
    ----------
    C, gamma : sequence or None, default=None
        The values to try. None takes powers of 4 around a value that suits the data, and adds more
        while the best lies on the edge. Kernels that are not given by name have no gamma.
    cv : int, splitter or iterable of splits, default=5
        An integer gives stratified folds.
    scoring : str, callable, list, dict or None, default=None
        As in scikit-learn; None is accuracy.
    refit : bool or str, default=True
        Whether to fit `best_estimator_` on all rows. With several scores, the one that decides.

    The other parameters are passed to `SVC`.

    Attributes
    ----------
    best_params_ : dict
    best_score_ : float
    best_index_ : int
    best_estimator_ : SVC
    cv_results_ : dict of arrays
        With `GridSearchCV`'s keys, an entry per candidate.
    n_splits_ : int
    classes_ : ndarray of shape (n_classes,)
    """

    def __init__(
        self,
        C: Sequence[float] | None = None,
        gamma: Sequence[float | str] | None = None,
        *,
        cv: Any = 5,
        scoring: Any = None,
        refit: bool | str = True,
        kernel: Any = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        tol: float = 1e-3,
        probability: bool = False,
        class_weight: dict[Any, float] | str | None = None,
        cache_size: float | None = None,
        max_iter: int = -1,
        random_state: Any = None,
        verbose: bool | int = False,
        device: str = "cpu",
        n_threads: int | None = None,
    ) -> None:
        self.C = C
        self.gamma = gamma
        self.cv = cv
        self.scoring = scoring
        self.refit = refit
        self.kernel = kernel
        self.degree = degree
        self.coef0 = coef0
        self.tol = tol
        self.probability = probability
        self.class_weight = class_weight
        self.cache_size = cache_size
        self.max_iter = max_iter
        self.random_state = random_state
        self.verbose = verbose
        self.device = device
        self.n_threads = n_threads

    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Cross-validate the candidates. Weights count in fits and scores; `groups` go to the splitter."""
        template = self._classifier()
        scorer, decider = self._scorer(template, weighted=sample_weight is not None)
        y, sample_weight = in_memory(y), in_memory(sample_weight)
        data = template._check_training_set(X, y, sample_weight, whole=True)
        X, on_cluster = data.X if is_dask(X) else X, data.table if is_shared(data.table) else None
        if on_cluster:  # The splitter and the scorers run here.
            data = data._replace(X=(rows := on_cluster[:]), table=rows)
        labels = template.classes_[data.y]
        splits = list(check_cv(self.cv, labels, classifier=True).split(data.X, labels, in_memory(groups)))
        splits = [(np.arange(len(labels))[train], np.arange(len(labels))[test]) for train, test in splits]
        if not splits:
            raise ValueError("cv gave no splits; an iterator of splits can be used only once")

        measured: dict[tuple[Any, ...], dict[str, Floats]] = {}
        failures: list[Exception] = []
        with template._settings() as settings:
            folds = Folds(
                template,
                data._replace(X=X if hasattr(X, "columns") else data.X),
                splits,
                settings,
                on_cluster,
            )
            tests = [
                (split.X_test, labels[test], data.weights[test])
                for split, (_, test) in zip(folds.splits, splits, strict=True)
            ]
            grid = self._grid(folds, data)
            while True:
                candidates = grid.candidates()
                new = [one for one in candidates if tuple(one.values()) not in measured]
                for one, values in zip(new, measure(folds, new, scorer, tests, failures), strict=True):
                    measured[tuple(one.values())] = values
                if len(failures) == len(measured) * len(splits):
                    raise failures[0]
                results = tabulate(candidates, [measured[tuple(one.values())] for one in candidates])
                scores = results[f"mean_test_{decider}"]
                best = grid.best(scores)
                if not grid.grow(scores, results[f"std_test_{decider}"] / len(splits) ** 0.5):
                    break

        if failures:
            message = f"{len(failures)} of {len(measured) * len(splits)} trials failed: {failures[0]}"
            warnings.warn(message, FitFailedWarning, stacklevel=2)
        if folds.n_unproved:
            message = (
                f"{folds.n_unproved} solves of the search did not converge; raise max_iter, or standardise X"
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        if self.refit:
            began = time.perf_counter()
            self.best_estimator_ = self._classifier(**candidates[best]).fit(X, y, sample_weight)
            _copy_columns(template, self.best_estimator_)
            self.refit_time_, self.n_iter_ = time.perf_counter() - began, self.best_estimator_.n_iter_
        self.cv_results_, self.n_splits_, self.classes_ = results, len(splits), template.classes_
        self.best_index_, self.best_params_ = best, candidates[best]
        self.best_score_ = float(scores[best])
        _copy_columns(template, self)
        return self

    @available_if(_refits)
    def predict(self, X: MatrixLike) -> NDArray[Any]:
        """Predict with the best classifier."""
        return self._best().predict(X)

    @available_if(_refits)
    def decision_function(self, X: MatrixLike) -> Floats:
        """Return the best classifier's decision values."""
        return self._best().decision_function(X)

    @available_if(lambda search: _refits(search) and search.probability)
    def predict_proba(self, X: MatrixLike) -> Floats:
        """Return the best classifier's probabilities."""
        return self._best().predict_proba(X)

    def score(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Score the best classifier by the measure that chose it."""
        if self.scoring is None:
            return self._best().score(X, y, sample_weight)
        scorer, decider = self._scorer(self._best(), weighted=sample_weight is not None)
        return scorer(self._best(), *map(in_memory, (X, y, sample_weight)))[decider]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = self._classifier().__sklearn_tags__().input_tags
        return tags

    def _best(self) -> SVC:
        check_is_fitted(self, "best_estimator_")
        return self.best_estimator_

    def _classifier(self, **changes: Any) -> SVC:
        shared = {
            name: value for name, value in self.get_params(deep=False).items() if name not in _OWN_PARAMETERS
        }
        return SVC(**{**shared, **changes})

    def _scorer(self, model: SVC, *, weighted: bool) -> tuple[Callable[..., dict[str, float]], str]:
        """Return a function that gives the scores by name, and the name of the one that decides."""
        several = isinstance(self.scoring, list | tuple | set | dict)
        if several and self.refit not in list(self.scoring):
            raise ValueError(
                f"with several scores, refit must name the one that decides: {list(self.scoring)}"
            )
        if not several and not isinstance(self.refit, bool | np.bool_):
            raise ValueError(f"refit must be True or False when there is one score, got {self.refit!r}")
        scorer = check_scoring(model, self.scoring)
        is_plain = inspect.isfunction(scorer) and "sample_weight" not in inspect.signature(scorer).parameters

        def score(model: SVC, X: MatrixLike, y: ArrayLike, weights: ArrayLike | None) -> dict[str, float]:
            options = {"sample_weight": weights} if weighted and not is_plain else {}
            # A metric's checks would outlast a small fit.
            if self.scoring is None and type(y) is np.ndarray and y.ndim == 1 and not options:
                return {"score": float(np.mean(model.predict(X) == y))}
            scores = scorer(model, X, y, **options)
            return scores if several else {"score": float(scores)}

        return score, str(self.refit) if several else "score"

    def _grid(self, folds: Folds, data: TrainingSet) -> Grid:
        axes = {
            name: _values(name, given)
            for name in ("C", "gamma")
            if (given := getattr(self, name)) is not None
        }
        if "gamma" in axes and not isinstance(self.kernel, str):
            raise ValueError("gamma applies only to a kernel given by name; tune another with GridSearchCV")
        for C in axes.get("C", ()):
            check_real("C", C, above=0, allow_infinity=True)
        automatic = {"C": around(4.0, 2, 2)}
        if self.kernel in ("linear", "rbf", "poly", "sigmoid"):
            variance = folds.examples.variance(folds.examples.merge(data.weights)) or 1.0
            if self.kernel == "linear":
                automatic["C"] = around(1 / (variance * data.table.shape[1]), 1, 3)
            else:
                automatic["gamma"] = around(1 / (variance * data.table.shape[1]), 2, 1)
        return Grid({**automatic, **axes}, [name for name in automatic if name not in axes])


def _copy_columns(template: SVC, estimator: BaseEstimator) -> None:
    for name in ("n_features_in_", "feature_names_in_"):
        vars(estimator).pop(name, None)
        if hasattr(template, name):
            setattr(estimator, name, getattr(template, name))


def _values(name: str, given: Any) -> list[Any]:
    values = [given] if np.isscalar(given) else list(given)
    if not values:
        raise ValueError(f"{name} is empty; give at least one value, or None for a grid that suits the data")
    return values
