"""Rows on a GPU, behind the `MixtureRows` contract."""

from typing import Any

import numpy as np
import torch

from mixmargin.arrays import Floats, Matrix
from mixmargin.backends.cpu.mixture.matrices import centre_sums
from mixmargin.backends.cpu.mixture.sampling import line_up, thin
from mixmargin.backends.cuda.card import Card
from mixmargin.backends.cuda.feed import Feed
from mixmargin.backends.cuda.mixture import summaries
from mixmargin.backends.cuda.mixture.step import Step
from mixmargin.backends.cuda.screen import Screen
from mixmargin.backends.moments import EMPTY_SHARE, Gaussians, Moments, Scores

#: Samples are drawn on the host, from a pool of at least this many rows.
_POOL_ROWS = 50_000


class CardRows:
    """A tensor or a NumPy array with optional weights. Results for each row are of the same kind."""

    def __init__(self, X: Matrix, weights: Floats | None, card: Card) -> None:
        self.n_rows, self.n_columns = X.shape
        self.total_weight = float(len(X) if weights is None else weights.sum())
        self._feed, self._weights = Feed(X, weights, card), weights
        self._screen = Screen(self._feed, squares=True)
        with self._feed.turn():
            self.has_gaps = bool(np.isnan(float(self._feed.X.max())))
        self._columns: tuple[Floats, Floats] | None = None
        self._pool_size = 0

    def expected_moments(self, gaussians: Gaussians, *, full: bool) -> Moments:
        """Take the E step."""
        with self._feed.turn():
            sums, likelihood, entropy = self._step(gaussians).moments(full=full)
        (K, d), empty = gaussians.means.shape, EMPTY_SHARE * self.total_weight
        counts, means, covariances = np.empty(K), np.empty((K, d)), np.empty((K, d if full else 1, d))
        if not centre_sums(sums, gaussians.means, empty, counts, means, covariances):
            raise ValueError("the squares of X's values overflow (from about 1e150); rescale its columns")
        return Moments(counts, means, covariances if full else covariances.reshape(K, d), likelihood, entropy)

    def scores(self, gaussians: Gaussians, *, responsibilities: bool = False) -> Scores:
        """Score each row on the cells it has."""
        feed, K = self._feed, len(gaussians.means)
        with feed.turn():
            outputs = [feed.output(), feed.output(dtype=torch.int64), feed.output()]
            outputs.append(feed.output(K) if responsibilities else outputs[0].new_empty((0, K)))
            for places, _, scores in self._step(gaussians).scores(responsibilities=responsibilities):
                for output, values in zip(outputs[: 3 + responsibilities], scores, strict=False):
                    if isinstance(places, slice):
                        output[places] = values
                    else:
                        output[places.to(output.device)] = values.to(output.device)
        return Scores._make(map(feed.deliver, outputs))

    def totals(self, gaussians: Gaussians) -> tuple[float, float]:
        """Return the weighted sums of the rows' log densities, and of the logarithms of their confidences."""
        with self._feed.turn():
            totals = self._feed.card.zeros(2)
            for _, rows, (logs, _, confidences, _) in self._step(gaussians).scores(responsibilities=False):
                totals += (torch.stack([logs, confidences.log()]) * rows.explicit_weights()).sum(dim=1)
            likelihood, confidence = totals.tolist()
        return likelihood, confidence

    def relabelled(self, before: Gaussians, after: Gaussians) -> float:
        """Return the weight of the rows whose likeliest component differs between two mixtures."""
        with self._feed.turn():
            olds, news = (self._step(each).scores(responsibilities=False) for each in (before, after))
            weight = self._feed.card.zeros(())
            for (_, rows, old), (*_, new) in zip(olds, news, strict=True):
                weight += (rows.explicit_weights() * (old[1] != new[1])).sum()
            return float(weight)

    def imputed(self, gaussians: Gaussians) -> Any:
        """Return the rows with each missing cell replaced by its conditional mean."""
        with self._feed.turn():
            output = self._feed.output(self.n_columns, dtype=self._feed.dtype)
            self._step(gaussians).impute(output)
        return self._feed.deliver(output)

    def column_moments(self) -> tuple[Floats, Floats]:
        """Return the weighted mean and variance of each column's observed cells."""
        with self._feed.turn():
            self._columns = self._columns or summaries.column_moments(self._feed)
        return self._columns

    def sample(self, size: int) -> tuple[Floats, Floats]:
        """Return at most `size` rows in host memory, with weights that make them stand for all."""
        pool_size, columns = min(self.n_rows, max(_POOL_ROWS, 2 * size)), self.column_moments()
        with self._feed.turn():
            if pool_size > self._pool_size:
                if pool_size < self.n_rows:
                    X, weights = summaries.draw_pool(self._feed, pool_size, *columns)
                else:
                    X = self._feed.take(slice(None))
                    weights = np.ones(len(X)) if self._weights is None else self._weights
                self._pool, self._pool_size = line_up(X, weights, *columns), pool_size
        return thin(*self._pool, size)

    def _step(self, gaussians: Gaussians) -> Step:
        return Step(self._feed, gaussians, self.has_gaps, self._screen)
