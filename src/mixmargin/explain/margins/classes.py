"""The two classes of a small problem: which label is +1, and how a solution names them."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from mixmargin.explain.exact import Number, Numbers
from mixmargin.explain.inputs import NUMERAL, require_small
from mixmargin.explain.page import Page, Quoted

_NEGATIVE_WORDS = ("-", "\N{MINUS SIGN}", "neg", "negative", "minus", "no", "false")


@dataclass(frozen=True)
class Classes:
    """Each point's y, which is -1 or +1, and the user's labels for those two."""

    signs: Numbers
    labels: tuple[Any, Any]

    @classmethod
    def read(cls, y: Any, n: int | None, positive: Any = None, *, need_both: bool = True) -> "Classes":
        """Take the later label in sorted order as +1, unless it is a word such as "-" or "no"."""
        if y is None:
            raise ValueError("y must be given: the class of each point")
        require_small(len(given := np.ravel(y)), "points")
        if n not in (None, len(given)):
            raise ValueError(f"y has {len(given)} labels but there are {n} points")
        if any(label is None or label != label for label in np.ravel(np.asarray(y, dtype=object))):
            raise ValueError("y has a missing label")
        labels = sorted(set(given.tolist()), key=_order)
        if len(labels) == 1 and not need_both and labels[0] in (-1, 1):
            labels = [-1, 1]
        if len(labels) != 2:
            raise ValueError(f"a worked SVM needs exactly two classes, but y has {len(labels)}: {labels}")
        if positive is not None and positive not in labels:
            raise ValueError(f"the positive class {positive!r} is not one of the labels {labels}")
        low, high = labels[::-1] if positive == labels[0] else labels
        return cls(np.array([Fraction(1 if label == high else -1) for label in given.tolist()]), (low, high))

    def label_of(self, value: Number) -> Any:
        """Return the class for a decision value. As in `SVC`, the boundary belongs to the positive one."""
        return self.labels[bool(value >= 0)]

    def introduce(self, page: Page) -> None:
        """Say which label is which sign, unless that is plain."""
        low, high = self.labels
        if (low, high) not in ((-1, 1), ("-1", "1"), ("-1", "+1"), ("-", "+")):
            page.say("Class ", Quoted(high), " is $y = +1$, and class ", Quoted(low), " is $y = -1$.")

    def column(self) -> tuple[str, list[str]]:
        """Return the signs as a table's column."""
        return "$y_i$", [f"${int(sign):+}$" for sign in self.signs]


def _order(label: Any) -> tuple[float, str]:
    text = str(label).strip().lower().replace("\N{MINUS SIGN}", "-")
    if NUMERAL.fullmatch(text) and "/" not in text:
        return float(text), str(label)
    return -math.inf if text in _NEGATIVE_WORDS else math.inf, str(label)
