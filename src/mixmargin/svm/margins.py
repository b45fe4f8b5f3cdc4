"""Where each training row stands against the margin."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mixmargin.arrays import Booleans, Floats

OUTSIDE, ON_MARGIN, INSIDE, MISCLASSIFIED = "outside", "on_margin", "inside", "misclassified"

_SHOWN_ROWS = 20


def margin_status(functional_margins: Floats, tolerance: float) -> NDArray[np.str_]:
    """Name each y*f: within `tolerance` of 1 is on the margin, and the boundary counts as misclassified."""
    cases = [functional_margins > 1 + tolerance, functional_margins >= 1 - tolerance, functional_margins > 0]
    return np.select(cases, [OUTSIDE, ON_MARGIN, INSIDE], MISCLASSIFIED)


@dataclass(frozen=True, eq=False, repr=False)
class MarginReport:
    """A table with an entry per training row. ``pandas.DataFrame(dict(report))`` makes it a data frame.

    With three or more classes, each row is shown in the pair where it fares worst.

    Attributes
    ----------
    alpha : ndarray
        The multiplier.
    functional_margin : ndarray
        y * f(x), with y = +1 or -1.
    slack : ndarray
        max(0, 1 - y * f(x)).
    distance : ndarray
        From the boundary in feature space; negative on the wrong side.
    status : ndarray of str
        "outside", "on_margin", "inside" or "misclassified".
    is_support_vector : ndarray of bool
        Whether alpha is positive. A row can lie on the margin without holding it up.
    rival : ndarray
        The other class of the pair.
    """

    alpha: Floats
    functional_margin: Floats
    slack: Floats
    distance: Floats
    status: NDArray[np.str_]
    is_support_vector: Booleans
    rival: NDArray[Any]

    def keys(self) -> list[str]:
        """Return the names of the columns."""
        return [field.name for field in fields(self)]

    def __getitem__(self, column: str) -> NDArray[Any]:
        return vars(self)[column]

    def __len__(self) -> int:
        return len(self.alpha)

    def __repr__(self) -> str:
        lines = [f"{'row':>6} {'alpha':>11} {'y*f':>10} {'slack':>10} {'distance':>10}  status"]
        for row in range(min(len(self), _SHOWN_ROWS)):
            numbers = (f"{self[name][row]:10.4f}" for name in ("functional_margin", "slack", "distance"))
            role = ", support vector" if self.is_support_vector[row] else ""
            lines.append(f"{row:6} {self.alpha[row]:11.5g} {' '.join(numbers)}  {self.status[row]}{role}")
        if len(self) > _SHOWN_ROWS:
            lines.append(f"   ... {len(self):,} rows in all")
        return "\n".join(lines)
