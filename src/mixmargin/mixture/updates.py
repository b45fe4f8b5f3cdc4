"""An M step by hand: from responsibilities that the user gives, to their moments."""

from typing import Any

import numpy as np

from mixmargin.arrays import Floats
from mixmargin.backends import Team, mixture_data
from mixmargin.backends.moments import Gaussians, Moments
from mixmargin.mixture import layouts
from mixmargin.mixture.parameters import join
from mixmargin.mixture.starts import moments_from


def weigh_responsibilities(values: Any, weights: Floats | None, n_rows: int, K: int) -> Floats:
    """Return checked responsibilities, each row multiplied by its weight."""
    shares = layouts.check_values(values, "responsibilities", (n_rows, K))
    wrong = (shares.min(axis=1) < 0) | (np.abs(shares.sum(axis=1) - 1) > 1e-3)
    if wrong.any():
        row = int(wrong.argmax())
        raise ValueError(
            f"responsibilities must be >= 0 and sum to 1 in each row; row {row} is {shares[row]}"
        )
    shares = shares if weights is None else shares * weights[:, None]
    if not shares.any(axis=0).all():
        raise ValueError(f"component {shares.any(axis=0).argmin()} has no responsibility for any row")
    return shares


def moments_given(X: Floats, shares: Floats, current: Gaussians | None, team: Team, *, full: bool) -> Moments:
    """Return the moments under given responsibilities. The `current` components fill missing cells."""
    if not np.isnan(X).any():
        return moments_from(X.astype(np.float64, copy=False), shares, full=full)
    if current is None:
        raise ValueError(
            "X has NaN, which an M step fills from the current parameters; set or fit some first"
        )
    alone = [Gaussians(*(field[k : k + 1] for field in current)) for k in range(shares.shape[1])]
    rows = (mixture_data(X, share.copy(), team) for share in shares.T)
    return join(*(data.expected_moments(one, full=full) for data, one in zip(rows, alone, strict=True)))
