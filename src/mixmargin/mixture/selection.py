"""Criteria for the number of components that are not a function of the likelihood alone."""

import numpy as np
from scipy.spatial.distance import cdist

from mixmargin.arrays import Floats
from mixmargin.backends import MixtureRows, sample_data
from mixmargin.backends.moments import Gaussians
from mixmargin.mixture.workspace import Workspace

_SILHOUETTE_ROWS = 1500
#: Cross-validation uses this many folds of at most this many rows, or fewer folds that hold out enough.
_FOLDS, _VALIDATION_ROWS, _ENOUGH_HELD_OUT = 5, 50_000, 4000


class Silhouette:
    """The mean silhouette (Rousseeuw 1987) of a mixture's labels, in the columns' own units."""

    def __init__(self, space: Workspace) -> None:
        self._sample = space.sample(_SILHOUETTE_ROWS)
        rows = np.nan_to_num(self._sample.X - space.data.column_moments()[0])
        self._distances = cdist(rows, rows)
        # A row is not its own neighbour, but its copies are. Weights below 1 count as one row.
        self._own = np.minimum(self._sample.weights, max(1, self._sample.weights.min()))

    def of(self, gaussians: Gaussians) -> float:
        """Return the mean silhouette, or NaN if all rows get the same label."""
        groups, labels = np.unique(self._sample.data.scores(gaussians).labels, return_inverse=True)
        if len(groups) < 2:
            return np.nan
        weights, rows = self._sample.weights, np.arange(len(labels))
        members = np.eye(len(groups))[labels] * weights[:, None]
        totals, sizes = self._distances @ members, members.sum(axis=0)
        peers = sizes[labels] - self._own
        within = totals[rows, labels] / np.maximum(peers, 1e-300)
        totals[rows, labels] = np.inf
        between = (totals / sizes).min(axis=1)
        widths = np.where(peers > 0, (between - within) / np.maximum(np.maximum(between, within), 1e-300), 0)
        return float(np.average(widths, weights=weights))


def folds(space: Workspace, random: np.random.Generator) -> list[tuple[Workspace, MixtureRows]]:
    """Return pairs of rows to fit and rows held out from them."""
    sample, team = space.sample(_VALIDATION_ROWS), space.team
    n = len(sample.X)
    if n < _FOLDS:
        raise ValueError(f"criterion='heldout' needs {_FOLDS} distinct rows, and X has {n}")
    numbers, pairs = random.permutation(n) % _FOLDS, []
    for fold in range(min(_FOLDS, -(-_ENOUGH_HELD_OUT * _FOLDS // n))):
        out = numbers == fold
        for column in np.flatnonzero(np.isnan(sample.X[~out]).all(axis=0)):
            out &= np.isnan(sample.X[:, column])  # A column's only values must stay, or it cannot be fitted.
        training = Workspace.of(sample.X[~out], sample.weights[~out], team, merge=False)
        if out.any():
            pairs.append((training, sample_data(sample.X[out], sample.weights[out], team)))
    return pairs


def elbow_heights(sizes: Floats, log_likelihoods: Floats) -> Floats:
    """Return how far each point of a rising curve lies above its chord, as a part of the whole rise."""
    chord = np.interp(sizes, sizes[[0, -1]], log_likelihoods[[0, -1]])
    return (log_likelihoods - chord) / (np.ptp(log_likelihoods) or 1)
