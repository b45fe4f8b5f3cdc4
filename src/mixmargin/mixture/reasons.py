"""How usual a row is under a mixture, and which of its columns make it unusual.

A row's *score* is its log density. If cells are missing, it is the log density of the others less the
entropy of the missing ones given those: the score that the whole row can expect. So one threshold
serves all rows, in any units.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from mixmargin.arrays import Booleans, Floats, Integers, Matrix
from mixmargin.backends.kinds import to_host
from mixmargin.backends.moments import LOG_2PI, as_matrices
from mixmargin.mixture.gaussian import GaussianMixture
from mixmargin.mixture.layouts import from_public

#: An explanation longer than this is none.
MOST_COLUMNS = 5

#: Rows x K x d that are held at once.
_BLOCK_ENTRIES = 1 << 20


class Reason(NamedTuple):
    """One column that makes a row unusual.

    Attributes
    ----------
    column : str or int
        Its name, or its position if the columns had no names.
    observed : float
        The row's value.
    expected, spread : float
        The mean and the standard deviation of that value, given the columns that are not among the
        row's reasons, in the component that those make likeliest.
    """

    column: str | int
    observed: float
    expected: float
    spread: float


class Density:
    """A mixture with K x d x d covariances, scaled to unit variances so that they invert well."""

    def __init__(self, weights: Floats, means: Floats, covariances: Floats) -> None:
        self._means = means
        self._widths = np.sqrt(np.diagonal(covariances, axis1=1, axis2=2))
        self._correlations = covariances / self._widths[:, :, None] / self._widths[:, None, :]
        self._log_dets = np.linalg.slogdet(self._correlations)[1]
        with np.errstate(divide="ignore"):
            self._log_weights = np.log(weights)

    def scores(self, X: Floats) -> Floats:
        """Return each row's score."""
        scores = np.empty(len(X))
        for rows, seen in self._patterns(X):
            view = self._view(X[rows], seen)
            entropy = view.entropies @ softmax(view.log_joints, axis=0)
            scores[rows] = logsumexp(view.log_joints, axis=0) - entropy
        return scores

    def reasons(self, X: Floats, threshold: float) -> list[list[Reason]]:
        """Hide each row's most surprising column until its score reaches the threshold, and list those."""
        hidden = X.copy()
        culprits: list[list[int]] = [[] for _ in X]
        unusual = np.flatnonzero(~np.isnan(X).all(axis=1))
        for _ in range(MOST_COLUMNS):
            for rows, seen in self._patterns(hidden[unusual]):
                rows = unusual[rows]
                columns = self._most_surprising(hidden[rows], seen)
                hidden[rows, columns] = np.nan
                for row, column in zip(rows, columns.tolist(), strict=True):
                    culprits[row].append(column)
            rest = hidden[unusual]
            unusual = unusual[(self.scores(rest) < threshold) & ~np.isnan(rest).all(axis=1)]

        expected, spreads = np.empty_like(X), np.empty_like(X)
        for rows, seen in self._patterns(hidden):
            expected[rows], spreads[rows] = self._expect(hidden[rows], seen)
        return [
            [Reason(j, float(X[i, j]), float(expected[i, j]), float(spreads[i, j])) for j in columns]
            for i, columns in enumerate(culprits)
        ]

    def _patterns(self, X: Floats) -> Iterator[tuple[Integers, Booleans]]:
        """Yield blocks of rows that have the same columns, and those columns."""
        seen = ~np.isnan(X)
        order = np.lexsort(np.packbits(seen, axis=1).T)
        borders = np.flatnonzero((seen[order[1:]] != seen[order[:-1]]).any(axis=1)) + 1
        step = max(1, _BLOCK_ENTRIES // self._means.size)
        for rows in np.split(order, borders):
            for start in range(0, len(rows), step):
                yield rows[start : start + step], seen[rows[0]]

    def _view(self, X: Floats, seen: Booleans) -> "_View":
        correlations = self._correlations[:, seen][:, :, seen]
        precisions, log_dets = np.linalg.inv(correlations), np.linalg.slogdet(correlations)[1]
        z = (X[:, seen] - self._means[:, None, seen]) / self._widths[:, None, seen]
        slopes = z @ precisions
        log_widths = np.log(self._widths)
        constants = (
            self._log_weights - log_widths[:, seen].sum(axis=1) - (log_dets + seen.sum() * LOG_2PI) / 2
        )
        entropies = log_widths[:, ~seen].sum(axis=1)
        entropies += (self._log_dets - log_dets + (~seen).sum() * (LOG_2PI + 1)) / 2
        return _View(constants[:, None] - np.vecdot(z, slopes) / 2, entropies, slopes, precisions)

    def _most_surprising(self, X: Floats, seen: Booleans) -> Integers:
        """Return the column whose hiding would raise each row's score most."""
        view = self._view(X, seen)
        sharpness = np.diagonal(view.precisions, axis1=1, axis2=2)[:, None]
        # Given the others, a column is normal with this log width; hiding it divides by that density.
        log_widths = np.log(self._widths[:, None, seen]) - np.log(sharpness) / 2
        without = view.log_joints[:, :, None] + view.slopes**2 / sharpness / 2 + log_widths
        entropies = (softmax(without, axis=0) * (log_widths + view.entropies[:, None, None])).sum(axis=0)
        return np.flatnonzero(seen)[(logsumexp(without, axis=0) - entropies).argmax(axis=1)]

    def _expect(self, X: Floats, seen: Booleans) -> tuple[Floats, Floats]:
        """Return every column's mean and width given the seen ones, in each row's likeliest component."""
        view = self._view(X, seen)
        links = self._correlations[:, seen]
        means = self._means[:, None] + view.slopes @ links * self._widths[:, None]
        unexplained = np.maximum(1 - (links * (view.precisions @ links)).sum(axis=1), 0)
        likeliest = view.log_joints.argmax(axis=0)
        return means[likeliest, np.arange(len(X))], (self._widths * np.sqrt(unexplained))[likeliest]


def density_of(mixture: GaussianMixture) -> Density:
    """Return a fitted mixture's density."""
    shape = mixture.means_.shape
    covariances = from_public(mixture.covariances_, "covariances_", mixture.covariance_type, *shape)
    return Density(mixture.weights_, mixture.means_, as_matrices(covariances))


def row_scores(mixture: GaussianMixture, rows: Matrix) -> Floats:
    """Return each row's score under a fitted mixture."""
    scores, gapped = to_host(mixture.score_samples(rows)), (rows != rows).any(1)
    if gapped.any():
        scores[to_host(gapped)] = density_of(mixture).scores(to_host(rows[gapped]))
    return scores


class _View(NamedTuple):
    """What each component makes of n rows that have the same m columns, standardised to z."""

    #: The log of weight times density; shape (K, n).
    log_joints: Floats
    #: Of the missing columns given the others; shape (K,).
    entropies: Floats
    #: z times the precision; shape (K, n, m).
    slopes: Floats
    #: Of z; shape (K, m, m).
    precisions: Floats
