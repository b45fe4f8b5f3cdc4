"""What a fit learns before it has a mixture: the columns' moments, and a pool to draw samples from."""

import math

import numpy as np
import torch

from mixmargin.arrays import Floats
from mixmargin.backends.cuda.card import download
from mixmargin.backends.cuda.feed import Feed

#: Cells that are worked on at a time, in a few float64 copies.
_CELLS = 1 << 25
_GOLDEN = (5**0.5 - 1) / 2


def column_moments(feed: Feed) -> tuple[Floats, Floats]:
    """Return the weighted mean and variance of each column's observed cells."""
    means = np.nan_to_num(np.fmax.reduce(feed.take(slice(0, None, feed.n_rows // 16 + 1))))
    for _ in range(2):  # The second round is about the first one's mean, so that an offset cancels nothing.
        origin, sums = feed.card.upload(means), feed.card.zeros((3, feed.n_columns))
        for _, rows in feed.blocks(_CELLS // feed.n_columns):
            Y = (rows.X - origin).masked_fill_(is_missing := rows.X.isnan(), 0)
            terms = rows.explicit_weights()[:, None] * ~is_missing
            for power in range(3):
                sums[power] += (terms.mul_(Y) if power else terms).sum(dim=0)
        count, first, second = download(sums)
        means, variances = means + first / count, np.maximum(second / count - (first / count) ** 2, 0)
    if not np.isfinite(variances[count > 0]).all():
        raise ValueError("the squares of X's values overflow (from about 1e150); rescale its columns")
    return means, variances


def draw_pool(feed: Feed, size: int, means: Floats, variances: Floats) -> tuple[Floats, Floats]:
    """Return about `size` rows and weights that stand for all, as `cpu.mixture.sampling` would pick them."""
    d, card, parts = feed.n_columns, feed.card, []
    origin, scales = card.upload(means), card.upload(np.where(variances > 0, variances, 1) ** -0.5)
    direction = card.upload(0.5 + np.sqrt(np.arange(1, d + 1) * _GOLDEN) % 1)
    for _, rows in feed.blocks(_CELLS // d):
        Z, weights = (rows.X - origin).mul_(scales).nan_to_num_(0), rows.explicit_weights()
        if not (total := weights.sum()) > 0:
            continue
        signs = torch.where(Z.pow(3).mul_(weights[:, None]).sum(dim=0) < -1e-6 * total, -1, 1)
        order = (Z @ (signs * direction)).argsort(stable=True)
        importance = 1 + Z.square_().mean(dim=1)
        masses = weights * importance
        # A running sum of floats on the card varies from run to run, and one of integers cannot.
        running = (masses * (2.0**60 / masses.sum())).long()[order].cumsum(0)
        count = math.ceil(size * len(Z) / feed.n_rows)
        steps = (torch.arange(count, dtype=torch.float64, device=card.device) + _GOLDEN) * running[-1] / count
        places, times = torch.searchsorted(running, steps.long()).unique_consecutive(return_counts=True)
        shares = times / importance[order[places]]
        parts.append((download(rows.X[order[places]].double()), download(shares * (total / shares.sum()))))
    X, weights = map(np.concatenate, zip(*parts, strict=True))
    return X, weights
