"""Reading the parameters that users give, and the columns that they name."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from mixmargin.arrays import Floats, Integers
from mixmargin.mixture import layouts
from mixmargin.mixture.likelihood import Given

#: Each parameter that can be held fixed, and the option that gives its values.
INITS = {"weights": "weights_init", "means": "means_init", "covariances": "precisions_init"}


def check_given(weights: Any, means: Any, precisions: Any, kind: str, K: int, d: int) -> Given:
    """Return checked starting parameters, of which any may be None."""
    covariances = None
    if precisions is not None:
        covariances = layouts.invert(layouts.check_positive(precisions, f"{kind} precision", kind, K, d)[0])
    return Given(
        None if weights is None else layouts.check_mixing_weights(weights, K),
        None if means is None else layouts.check_values(means, "means", (K, d)),
        covariances,
    )


def hold(names: Sequence[str], known: Given) -> Given:
    """Return the named parameters alone."""
    for name in names:
        if getattr(known, name) is None:
            raise ValueError(f"fixed includes {name!r}, which needs values: pass {INITS[name]}")
    return Given(**{name: getattr(known, name) for name in names})


def infer_layout(means: Any, covariances: Any, covariance_type: str | None) -> tuple[Floats, Floats, str]:
    """Return (K, d) means, the covariances, and the type that their shape implies unless one is named."""
    means, covariances = (
        layouts.check_values(means, "means"),
        layouts.check_values(covariances, "covariances"),
    )
    if means.ndim == 1:
        means = means[:, None]
    if means.ndim != 2:
        raise ValueError(f"means must have the shape (n_components, n_columns), got {means.shape}")
    K, d = means.shape
    if d == 1 and covariances.shape == (K,) and covariance_type != "tied":
        covariance_type = covariance_type or "full"
        return means, covariances.reshape(layouts.public_shape(covariance_type, K, 1)), covariance_type
    if covariance_type is None:
        kinds = ("full", "diag", "tied", "spherical")
        fitting = [kind for kind in kinds if layouts.public_shape(kind, K, d) == covariances.shape]
        if len(fitting) > 1 and d > 1:
            raise ValueError(
                f"covariances of shape {covariances.shape} could be 'diag' or 'tied'; pass covariance_type"
            )
        covariance_type = fitting[0] if fitting else "full"
    return means, covariances, covariance_type


def find_columns(columns: Sequence[int | str] | Mapping[Any, float], d: int, names: Any) -> Integers:
    """Return the positions of distinct columns, each given by its position or its name."""
    known, positions = [] if names is None else list(names), []
    for column in [columns] if isinstance(columns, str | Integral) else columns:
        if isinstance(column, str) and column in known:
            positions.append(known.index(column))
        elif isinstance(column, Integral) and not isinstance(column, bool) and -d <= int(column) < d:
            positions.append(int(column) % d)
        else:
            by_name = f", or one of {known}" if known else ""
            raise ValueError(f"there is no column {column!r}; give a position from 0 to {d - 1}{by_name}")
    if len(set(positions)) < len(positions):
        raise ValueError(f"a column is named twice in {list(columns)}")
    return np.array(positions, np.intp)
