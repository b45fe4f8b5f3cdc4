"""What `SVC` and `NuSVC` share: one machine per pair of classes, votes, probabilities and margins."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score
from sklearn.utils import assert_all_finite, compute_class_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from mixmargin.arrays import Floats, Integers, MatrixLike, dense, distinct_values
from mixmargin.backends.kinds import to_host
from mixmargin.backends.svm import in_memory, spans
from mixmargin.parameters import check_choice, check_flag, check_real, check_seed
from mixmargin.rowwise import row_by_row
from mixmargin.svm import one_vs_one
from mixmargin.svm.base import BaseSVM, TrainingSet
from mixmargin.svm.examples import Examples
from mixmargin.svm.margins import MarginReport, margin_status
from mixmargin.svm.one_vs_one import Pairs, pairs_of
from mixmargin.svm.pair_training import Labelled, PairFits, PairTraining, Penalty, run_tasks
from mixmargin.svm.probability import N_FOLDS, couple
from mixmargin.svm.spreading import on_workers
from mixmargin.svm.trainer import Trainer

#: More classes than this are, in practice, a numeric target or an identifier.
MAX_CLASSES = 2000
#: Runs of pairs for each worker of a cluster, so that a run of large classes does not hold the others up.
_RUNS_PER_WORKER = 4


def _has_probabilities(estimator: "BaseSVC") -> bool:
    if not estimator.probability:
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class BaseSVC(ClassifierMixin, BaseSVM):
    """The base of the classifiers."""

    probability: bool
    class_weight: dict[Any, float] | str | None
    decision_function_shape: str
    break_ties: bool
    random_state: Any

    @row_by_row
    def decision_function(self, X: MatrixLike) -> Floats:
        """Return f(x), positive for the second of two classes.

        With more classes the shape is (n_rows, n_classes), each class's wins with a tie-breaking
        confidence; or, for ``decision_function_shape="ovo"``, a column per pair.
        """
        n_classes = self._count_classes()
        if n_classes == 2:
            return self._decide(X)[:, 0]
        if self.decision_function_shape == "ovo":
            return self._decide(X)
        return self._decide(X, lambda values: one_vs_one.class_scores(values, n_classes))

    @row_by_row
    def predict(self, X: MatrixLike) -> NDArray[Any]:
        """Return the class with the most wins or, with ``probability=True``, the likeliest."""
        n_classes = self._count_classes()
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")

        is_calibrated = bool(self.probability and len(self.probA_))

        def choose(values: Floats) -> Integers:
            if is_calibrated:
                return self._probabilities(values).argmax(axis=1)
            if n_classes == 2:
                return (values[:, 0] >= 0).astype(np.intp)
            rank = one_vs_one.class_scores if self.break_ties else one_vs_one.votes
            return rank(values, n_classes).argmax(axis=1)

        return self.classes_.take(self._decide(X, choose, signs_only=not (is_calibrated or self.break_ties)))

    def score(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the share of the rows that `predict` gets right."""
        return accuracy_score(
            in_memory(y), in_memory(self.predict(X)), sample_weight=in_memory(sample_weight)
        )

    @available_if(_has_probabilities)
    @row_by_row
    def predict_proba(self, X: MatrixLike) -> Floats:
        """Return calibrated probabilities, of shape (n_rows, n_classes)."""
        check_is_fitted(self)
        if len(self.probA_) == 0:
            raise NotFittedError("predict_proba is not available when fitted with probability=False")
        return self._decide(X, self._probabilities)

    @available_if(_has_probabilities)
    @row_by_row
    def predict_log_proba(self, X: MatrixLike) -> Floats:
        """Return the logarithms of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(to_host(self.predict_proba(X)))

    def margin_report(self, X: MatrixLike, y: Any) -> MarginReport:
        """Return each training row's multiplier, y*f, slack, distance and status."""
        n_classes, values, y = self._count_classes(), self._decide(X), column_or_1d(to_host(y))
        labels = np.searchsorted(self.classes_, y).clip(max=n_classes - 1)
        if not (
            len(values) == len(y) == self.shape_fit_[0]
            and (self.classes_[labels] == y).all()
            and (labels[self.support_] == np.arange(n_classes).repeat(self.n_support_)).all()
        ):
            raise ValueError("margin_report needs the X and y that were passed to fit, in the same order")

        positive, negative = pairs_of(n_classes).T
        signs = 1.0 * (labels[:, None] == positive) - (labels[:, None] == negative)
        contested = (signs != 0) & (np.minimum(self.n_support_[positive], self.n_support_[negative]) > 0)
        proofs = self.certificate_.pairs or (self.certificate_,)
        tolerance = min(max(1e-8, *(2 * proof.kkt_violation for proof in proofs)), max(self.tol, 1e-8))
        # A row on several margins gets the first of them, and not the one that rounding favours.
        snapped = np.where(np.abs(signs * values - 1) <= tolerance, 1.0, signs * values)
        machine = np.where(contested, snapped, np.where(signs != 0, 1e308, np.inf)).argmin(axis=1)
        margins = np.take_along_axis(signs * values, machine[:, None], axis=1)[:, 0]
        rivals = positive[machine] + negative[machine] - labels
        alpha, rows = np.zeros(len(y)), (rivals - (rivals > labels))[self.support_]
        alpha[self.support_] = np.abs(dense(self.dual_coef_)[rows, np.arange(len(rows))])
        return MarginReport(
            alpha=alpha,
            functional_margin=margins,
            slack=np.maximum(0, 1 - margins),
            distance=margins * np.atleast_1d(self.margin_)[machine] / 2,
            status=margin_status(margins, tolerance),
            is_support_vector=alpha > 0,
            rival=self.classes_[rivals],
        )

    def _penalty(self) -> Penalty:
        """Return C or nu, checked."""
        raise NotImplementedError

    def _check_parameters(self) -> None:
        super()._check_parameters()
        self._penalty()
        check_flag("probability", self.probability)
        check_flag("break_ties", self.break_ties)
        check_choice("decision_function_shape", self.decision_function_shape, ("ovr", "ovo"))
        if isinstance(self.class_weight, dict):
            for label, weight in self.class_weight.items():
                check_real(f"class_weight[{label!r}]", weight, at_least=0)
        elif self.class_weight is not None and self.class_weight != "balanced":
            raise ValueError(f"class_weight must be None, 'balanced' or a dict, got {self.class_weight!r}")

    def _check_targets(self, y: ArrayLike | None, n_rows: int) -> Integers:
        labels = super()._check_targets(y, n_rows)
        is_whole = labels.dtype.kind == "f" and np.isfinite(labels).all() and (labels.round() == labels).all()
        if not (is_whole or labels.dtype.kind in "biuU"):
            assert_all_finite(labels, input_name="y")
            check_classification_targets(labels)
        self.classes_ = distinct_values(labels)
        if len(self.classes_) < 2:
            raise ValueError(
                f"y has only one class, {self.classes_.tolist()[0]!r}; a classifier needs two or more"
            )
        if len(self.classes_) > MAX_CLASSES:
            raise ValueError(
                f"y has {len(self.classes_):,} classes and the limit is {MAX_CLASSES:,}, as every pair of "
                "classes needs a machine; for a numeric target use SVR"
            )
        return self.classes_.searchsorted(labels)

    @property
    def _merges_repeats(self) -> bool:
        """The folds behind the probabilities must not tell a weight from a repeated row."""
        return self.probability or super()._merges_repeats

    def _label(self, examples: Examples, data: TrainingSet) -> Labelled:
        """Set the classes' weights, and return the examples with them."""
        totals = np.bincount(data.y, data.weights, len(self.classes_))
        if self.class_weight is None:
            self.class_weight_ = np.ones(len(totals))
        elif self.class_weight == "balanced":
            self.class_weight_ = totals[totals > 0].mean() / np.where(totals > 0, totals, np.inf)
        else:
            self.class_weight_ = compute_class_weight(
                self.class_weight, classes=self.classes_, y=self.classes_
            )
        if len(present := self.classes_[totals * self.class_weight_ > 0]) < 2:
            raise ValueError(
                f"a classifier needs two or more classes with positive weight, and has {present.tolist()}"
            )
        return Labelled(examples, data.y, data.weights, self.class_weight_)

    def _pair_training(self, labelled: Labelled) -> PairTraining:
        seed = None
        if self.probability:
            seed = 0 if self.random_state is None else int(check_seed(self.random_state).integers(2**31))
        return PairTraining(labelled, self._penalty(), self.classes_, seed)

    def _train(self, trainer: Trainer, examples: Examples, data: TrainingSet, previous: Self | None) -> None:
        pairs = pairs_of(len(self.classes_))
        self._publish_pairs(
            data, pairs, self._fit_pairs(trainer, examples, data, previous, pairs), trainer.claim
        )

    def _train_on_workers(self, data: TrainingSet, previous: Self | None) -> None:
        """Deal runs of pairs to the workers."""
        work, pairs = partial(BaseSVC._fit_share, previous=previous), pairs_of(len(self.classes_))
        runs = [
            pairs[run]
            for run in spans(len(pairs), -(-len(pairs) // _RUNS_PER_WORKER // data.table.n_workers))
        ]
        fits, facts = zip(*on_workers(work, self, data, runs), strict=True)
        self.kernel_, self.class_weight_, claim = facts[0]
        self._publish_pairs(data, pairs, PairFits.joined(fits), claim)

    def _fit_share(
        self, data: TrainingSet, runs: Sequence[Pairs], previous: Self | None
    ) -> list[tuple[PairFits, Any]]:
        with self._open(data) as (trainer, examples):
            fits = [self._fit_pairs(trainer, examples, data, previous, pairs) for pairs in runs]
        return [(fit, (self.kernel_, self.class_weight_, trainer.claim)) for fit in fits]

    def _fit_pairs(
        self,
        trainer: Trainer,
        examples: Examples,
        data: TrainingSet,
        previous: Self | None,
        pairs: Pairs,
    ) -> PairFits:
        labelled = self._label(examples, data)
        training = self._pair_training(labelled)
        if len(pairs) > 1 and self.verbose:
            trainer.settings = replace(trainer.settings, watch=lambda _: None)
        earlier = None
        if previous is not None and np.array_equal(previous.classes_, self.classes_):
            earlier = previous.support_, previous.n_support_, dense(previous.dual_coef_)

        def fit_stack(part: slice) -> PairFits:
            guess = None if earlier is None else one_vs_one.terms_of(pairs[part.start], *earlier)
            return training.fit(trainer, pairs[part], guess)

        sizes, n_solves = labelled.sizes_of(pairs), 1 + N_FOLDS * self.probability
        stacks = trainer.stacks_of(sizes, n_solves) if earlier is None else spans(len(pairs), 1)
        return PairFits.joined(run_tasks(trainer, fit_stack, stacks, int(sizes.max()), n_solves))

    def _publish_pairs(self, data: TrainingSet, pairs: Pairs, fits: PairFits, claim: str) -> None:
        n_classes, machines = len(self.classes_), fits.machines
        terms = one_vs_one.lay_out(data.y, pairs, fits.rows, fits.coefficients, fits.counts)
        self._publish(data, *terms, machines, claim)
        self.n_support_ = np.bincount(data.y[self.support_], minlength=n_classes).astype(np.int32)
        self.n_iter_ = machines.steps
        with np.errstate(divide="ignore"):
            widths = 2 / np.sqrt(np.where(machines.squared_norms > 0, machines.squared_norms, 0))
        self.margin_ = widths.item() if n_classes == 2 else widths
        self.probA_, self.probB_ = fits.sigmoids.T.copy()
        if n_classes == 2:  # LIBSVM's sigmoid is of the first class, on values with the other sign.
            self.probB_ *= -1

    def _count_classes(self) -> int:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return len(self.classes_)

    def _probabilities(self, values: Floats) -> Floats:
        n_classes, present = len(self.classes_), np.flatnonzero(self.n_support_)
        return couple(-values if n_classes == 2 else values, self.probA_, self.probB_, n_classes, present)
