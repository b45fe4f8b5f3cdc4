"""The cross-validation of many candidates on one table.

The rows are merged and laid out once, and a fold is the same examples with its test rows at weight
zero. Only decision values are computed; a scorer sees them through a stand-in for the classifier.
"""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing

from mixmargin.arrays import Floats, Integers, Matrix, MatrixLike
from mixmargin.backends import require_memory
from mixmargin.backends.svm import open_tables, spans
from mixmargin.svm.base import TrainingSet
from mixmargin.svm.classifiers import SVC
from mixmargin.svm.ladders import HeldOut, Ladders, held_out_values
from mixmargin.svm.pair_training import Labelled
from mixmargin.svm.solver import Settings
from mixmargin.svm.spreading import on_workers

#: Decision values that are held at once, if one kernel's are no more.
_MAX_VALUES = 1 << 25


class Trial(NamedTuple):
    """One candidate's classifier for one fold, and its share of the time."""

    candidate: int
    fold: int
    model: SVC
    seconds: float


class _Split(NamedTuple):
    template: SVC
    labelled: Labelled | None
    weights: Floats
    X_test: MatrixLike
    tested: Integers


class _Chain(NamedTuple):
    """The folds and the candidates, by rising C, that have one kernel."""

    #: A classifier whose kernel is settled.
    model: SVC
    folds: list[int]
    candidates: list[int]
    penalties: Floats


class _StandIn(SVC):
    """A fold's classifier that knows its values on the test rows, and is fitted only if asked for more."""

    _known: tuple[MatrixLike, Floats] | None
    _fit: Callable[[], SVC]

    @cached_property
    def _fitted(self) -> SVC:
        return self._fit()

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __getattr__(self, name: str) -> Any:
        if name.endswith("_") and not name.startswith("_"):
            return getattr(self._fitted, name)
        raise AttributeError(name)

    def _decide(
        self,
        X: MatrixLike,
        finish: Callable[[Floats], Any] = lambda values: values,
        *,
        signs_only: bool = False,
    ) -> Any:
        if self._known is not None and X is self._known[0]:
            return finish(self._known[1])
        return self._fitted._decide(X, finish, signs_only=signs_only)


class Folds:
    """The splits of a table, for a classifier that has checked it.

    If a cluster's workers hold the table too, as `on_cluster`, they do the solving.
    """

    def __init__(
        self,
        template: SVC,
        data: TrainingSet,
        splits: Sequence[tuple[Integers, Integers]],
        settings: Settings,
        on_cluster: Matrix | None = None,
    ) -> None:
        self._template, self._given, self._on_cluster = template, splits, on_cluster
        self._data, self._settings = data, replace(settings, watch=lambda _: None)
        # A test row of no weight is still to be decided.
        self.examples = template._examples(data._replace(weights=np.ones(len(data.y))), settings)
        self._tables = open_tables(self.examples.X, settings.team, shift_linear=True)
        self._whole = copy.copy(template)._label(self.examples, data)
        self.splits = []
        for train, test in splits:
            model, weights = copy.copy(template), data.weights * np.bincount(train, minlength=len(data.y))
            try:
                labelled = model._label(self.examples, data._replace(weights=weights))
            except ValueError:  # One class only. A real fit will say so.
                labelled = None
            tested = self.examples.rows[self.examples.owners[test]]
            self.splits.append(_Split(model, labelled, weights, _safe_indexing(data.X, test), tested))
        self.n_unproved = 0

    def try_out(self, candidates: Sequence[dict[str, Any]]) -> Iterator[Trial]:
        """Yield every candidate's classifier for every fold."""
        # Probabilities need folds of their own, and so a real fit.
        shared = [
            fold
            for fold, split in enumerate(self.splits)
            if split.labelled and not split.template.probability
        ]
        for fold in sorted(set(range(len(self.splits))) - set(shared)):
            yield from (
                Trial(i, fold, self._stand_in(one, fold, None), 0.0) for i, one in enumerate(candidates)
            )
        if not shared:
            return
        chains, n_classes = self._chains(candidates, shared), len(self._whole.sizes)
        if self._on_cluster and len(chains) < self._on_cluster.n_workers:
            # Idle workers are worth more than a start from the fold before.
            chains = [chain._replace(folds=[fold]) for chain in chains for fold in chain.folds]
        n_values = n_classes * (n_classes - 1) // 2 * sum(len(split.tested) for split in self.splits)
        n_coefficients = len(shared) * (n_classes - 1) * len(self._whole.weights)
        size = max(len(chain.candidates) for chain in chains) * (n_values + n_coefficients)
        require_memory(
            8 * size, "the held-out values of all pairs of classes", "try fewer values of C at a time"
        )
        for batch in spans(len(chains), max(1, _MAX_VALUES // size)):
            if self._on_cluster:
                work, data = partial(_follow_share, self._given), self._data._replace(table=self._on_cluster)
                results = on_workers(work, self._template, data, chains[batch])
            else:
                results = self.follow(chains[batch])
            for chain, held_out in zip(chains[batch], results, strict=True):
                self.n_unproved += held_out.n_unproved
                seconds = held_out.seconds / len(chain.folds) / len(chain.candidates)
                for fold, values in zip(chain.folds, held_out.values, strict=True):
                    for candidate, known in zip(chain.candidates, values, strict=True):
                        yield Trial(
                            candidate, fold, self._stand_in(candidates[candidate], fold, known), seconds
                        )

    def _chains(self, candidates: Sequence[dict[str, Any]], shared: list[int]) -> list[_Chain]:
        by_gamma: dict[Any, list[int]] = defaultdict(list)
        for candidate in sorted(range(len(candidates)), key=lambda i: candidates[i]["C"]):
            by_gamma[candidates[candidate].get("gamma")].append(candidate)
        chains = []
        for members in by_gamma.values():
            # With gamma="scale" each fold has a kernel of its own.
            by_kernel: dict[Any, tuple[SVC, list[int]]] = {}
            for fold in shared:
                split = self.splits[fold]
                model = copy.copy(split.template)
                model.__dict__.update(candidates[members[-1]])
                model._check_parameters()
                model.kernel_ = model._resolve_kernel(self.examples, split.weights)
                key = model.kernel_ if isinstance(model.kernel, str) else None
                by_kernel.setdefault(key, (model, []))[1].append(fold)
            penalties = np.array([candidates[member]["C"] for member in members], dtype=float)
            chains += [_Chain(model, folds, members, penalties) for model, folds in by_kernel.values()]
        return chains

    def follow(self, chains: Sequence[_Chain]) -> list[HeldOut]:
        """Return each chain's held-out values."""
        models = dict.fromkeys(chain.model for chain in chains)
        trainers = {model: model._trainer(self.examples, self._tables, self._settings) for model in models}
        ladders = []
        for chain in chains:
            splits = [self.splits[fold] for fold in chain.folds]
            weights = np.array([split.labelled.weights for split in splits if split.labelled])
            tested = [split.tested for split in splits]
            ladders.append(Ladders(trainers[chain.model], self._whole, weights, tested, chain.penalties))
        return held_out_values(ladders)

    def _stand_in(self, candidate: dict[str, Any], fold: int, values: Floats | None) -> SVC:
        split, data, model = self.splits[fold], self._data, object.__new__(_StandIn)

        def fit() -> SVC:
            real = clone(split.template).set_params(**candidate)
            return real.fit(data.X, split.template.classes_[data.y], split.weights)

        known = None if values is None or np.isnan(values).any() else (split.X_test, values)
        model.__dict__.update(vars(split.template), **candidate, _known=known, _fit=fit)
        model.device = "cpu"  # Scorers work in host memory.
        return model


def _follow_share(
    splits: Sequence[tuple[Integers, Integers]],
    template: SVC,
    data: TrainingSet,
    chains: Sequence[_Chain],
) -> list[HeldOut]:
    with template._settings() as settings:
        return Folds(template, data, splits, settings).follow(chains)
