"""A longer EM step for a column that few rows have a value in.

Imputed cells only repeat the column's current regression on the others, so with a fraction f observed,
EM goes a fraction f of the way. Counting the imputed rows for less in that regression still raises
the likelihood, and goes most of the way. This holds for covariances without a constraint.
"""

from itertools import cycle

import numpy as np

from mixmargin.arrays import Booleans, Floats
from mixmargin.backends.cpu.mixture.factors import RESOLUTION
from mixmargin.backends.cpu.mixture.rows import Rows
from mixmargin.backends.moments import Gaussians, Moments

#: The imputed rows together count this much beside the observed ones, but each at least for the second.
_DAMPING, _LEAST_PART = 1e-5, 1e-15


class ScarceRows:
    """Rows with scarce columns, each given with the rows that have it. A step hastens one of them."""

    def __init__(self, rows: Rows, scarce: dict[int, Rows]) -> None:
        self._rows, self._turns = rows, cycle(scarce.items())

    def expected_moments(self, gaussians: Gaussians, *, full: bool) -> Moments:
        """Take the E step."""
        column, observed = next(self._turns)
        whole, own = (rows.expected_moments(gaussians, full=full) for rows in (self._rows, observed))
        part = np.maximum(_DAMPING * own.counts / whole.counts, _LEAST_PART)
        blend = whole._replace(counts=part * whole.counts).merge(own._replace(counts=(1 - part) * own.counts))
        others = np.arange(self._rows.n_columns) != column
        slopes = _slopes(blend.covariances, others, column)

        # The column keeps the blend's regression, on the other columns as all rows have them.
        means, covariances = whole.means.copy(), whole.covariances.copy()
        means[:, column] = blend.means[:, column] + np.vecdot(slopes, (means - blend.means)[:, others])
        links = (covariances[:, others][:, :, others] @ slopes[:, :, None])[:, :, 0]
        residuals = blend.covariances[:, column, column] - np.vecdot(
            slopes, blend.covariances[:, column, others]
        )
        covariances[:, column, others] = covariances[:, others, column] = links
        covariances[:, column, column] = residuals + np.vecdot(slopes, links)
        return whole._replace(means=means, covariances=covariances)


def _slopes(covariances: Floats, others: Booleans, column: int) -> Floats:
    """Return each component's regression of a column on the others, which may be constant or collinear."""
    among = covariances[:, others][:, :, others]
    widths = np.sqrt(np.maximum(among.diagonal(0, 1, 2), 1e-300))[:, :, None]
    inverses = np.linalg.pinv(among / widths / widths.mT, RESOLUTION, hermitian=True)
    return (inverses @ (covariances[:, others, column, None] / widths) / widths)[:, :, 0]
