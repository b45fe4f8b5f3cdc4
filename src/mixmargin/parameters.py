"""Checks of single parameters, with errors that name the parameter and what it may be."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np


def check_integer(name: str, value: Any, *, at_least: int) -> int:
    """Return a parameter that must be a whole number."""
    if isinstance(value, bool) or not isinstance(value, (int, Integral)) or int(value) < at_least:
        raise ValueError(f"{name} must be an integer >= {at_least}, got {value!r}")
    return int(value)


def check_real(
    name: str,
    value: Any,
    *,
    above: float | None = None,
    at_least: float | None = None,
    below: float | None = None,
    at_most: float | None = None,
    allow_infinity: bool = False,
) -> float:
    """Return a parameter that must be a number within the given limits."""
    number = float(value) if isinstance(value, (float, Real)) and not isinstance(value, bool) else math.nan
    if (
        (math.isfinite(number) or (allow_infinity and number == math.inf))
        and (above is None or number > above)
        and (at_least is None or number >= at_least)
        and (below is None or number < below)
        and (at_most is None or number <= at_most)
    ):
        return number
    limits = {">": above, ">=": at_least, "<": below, "<=": at_most}
    wanted = " and".join(f" {sign} {limit:g}" for sign, limit in limits.items() if limit is not None)
    raise ValueError(f"{name} must be a {'' if allow_infinity else 'finite '}number{wanted}, got {value!r}")


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    """Return a parameter that must be one of a few names."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}")
    return value


def check_flag(name: str, value: Any) -> bool:
    """Return a parameter that must be True or False."""
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def check_seed(random_state: Any) -> np.random.Generator:
    """Return a generator for ``random_state``. As in scikit-learn, None draws on NumPy's global state."""
    if isinstance(random_state, np.random.Generator):
        return random_state
    if random_state is None or isinstance(random_state, np.random.RandomState):
        random_state = (random_state or np.random).randint(2**31 - 1)
    if not isinstance(random_state, Integral) or int(random_state) < 0:
        raise ValueError(
            f"random_state must be None, an integer >= 0, a RandomState or a Generator, got {random_state!r}"
        )
    return np.random.default_rng(int(random_state))
