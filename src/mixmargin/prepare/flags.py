"""An outlier detector's verdicts as columns, with each reason in words and in the table's own units."""

import copy
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mixmargin.arrays import Floats, Matrix
from mixmargin.prepare.encoders import Number
from mixmargin.prepare.wording import figure

_DECIMALS = 4


def flag_columns(
    detector: Any, inputs: Matrix, scores: Floats, numbers: Sequence[Number]
) -> dict[str, NDArray[Any]]:
    """Return ``outlier``, ``score`` and any ``reason`` for rows whose `scores` are positive if unusual."""
    flagged = scores > 0
    columns = {"outlier": flagged.astype(int), "score": scores.round(_DECIMALS)}
    if hasattr(detector, "explain"):
        columns["reason"] = np.full(len(scores), "", object)
        if flagged.any():
            columns["reason"][flagged] = [
                in_words(found, numbers) for found in explain(detector, inputs[flagged])
            ]
    return columns


def explain(detector: Any, rows: Floats) -> list[list[Any]]:
    """Return at least one reason for each row.

    A training row is flagged by a mixture that never saw it, and may pass under the final one, which
    did. It then gets its most surprising column.
    """
    reasons = detector.explain(rows)
    if passing := [row for row, found in enumerate(reasons) if not found]:
        strictest = copy.copy(detector)
        strictest.offset_ = math.inf
        for row, found in zip(passing, strictest.explain(rows[passing]), strict=True):
            reasons[row] = [max(found, key=_surprise)]
    return reasons


def _surprise(reason: Any) -> float:
    return abs(reason.observed - reason.expected) / reason.spread if reason.spread else math.inf


def in_words(reasons: Sequence[Any], numbers: Sequence[Number]) -> str:
    """Write reasons as ``Ozone is 168, expected about 52.3; ...``."""
    phrases = []
    for reason in reasons:
        number = numbers[reason.column]
        observed, expected = number.decode(np.array([reason.observed, reason.expected]))
        if number.log_zero and math.isclose(observed, number.log_zero):
            observed = 0
        phrases.append(
            f"{number.name} is {observed:.7g}, expected about {figure(expected, abs(observed - expected))}"
        )
    return "; ".join(phrases)


def leading_reason(words: str) -> str:
    """Return the first of the reasons that `in_words` wrote."""
    found, link, rest = words.partition(", expected about ")
    return found + link + rest.partition(";")[0]


def leading_column(words: str) -> str:
    """Return the name of the first column in what `in_words` wrote."""
    return words.partition(", expected about ")[0].rpartition(" is ")[0]
