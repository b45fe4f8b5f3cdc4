"""The E step for components that share one covariance, at the cost of a diagonal one.

The scatter within the components is that of all rows, which never changes, less that between the
components' means. So a pass need only find counts and means. The difference loses the digits by which
the whole exceeds the part, and is used only where those are few.
"""

import numpy as np

from mixmargin.backends.cpu.mixture.rows import Rows
from mixmargin.backends.moments import Gaussians, Moments

#: The most that the rows' variances may add up to, in units of the shared covariance.
_MOST_SPREAD = 1e4


class PooledRows:
    """Complete rows, of whose components' covariances only the average is wanted. Each is given that."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows

    def expected_moments(self, gaussians: Gaussians, *, full: bool) -> Moments:
        """Take the E step."""
        rows, W = self._rows, gaussians.whiteners[0]
        # Means are rounded to their own size, which an offset can make far greater than their spread.
        means, variances = rows.column_moments()
        offset = np.abs(means / np.sqrt(np.where(variances > 0, variances, np.inf))).max()
        if not np.vdot(W @ rows.covariance, W) * (1 + offset / 100) < _MOST_SPREAD:
            return rows.expected_moments(gaussians, full=full)
        moments = rows.expected_moments(gaussians, full=False)
        shares = moments.counts / moments.counts.sum()
        offsets = moments.means - moments.means[0]
        offsets = (offsets - shares @ offsets) * np.sqrt(shares)[:, None]
        within = rows.covariance - offsets.T @ offsets
        return moments._replace(covariances=np.broadcast_to(within, gaussians.whiteners.shape))
