"""Information criteria: the fit's deviance plus a charge for its size. Lower is better."""

import math
from collections.abc import Collection

from mixmargin.mixture.structures import Structure


def count_parameters(structure: Structure, K: int, d: int, fixed: Collection[str] = ()) -> int:
    """Return the number of free parameters."""
    counts = {"weights": K - 1, "means": K * d, "covariances": structure.count_parameters(K, d)}
    return sum(count for name, count in counts.items() if name not in fixed)


def information_criteria(
    log_likelihood: float, log_confidence: float, n: float, size: int
) -> dict[str, float]:
    """Return "bic", "aic" and "icl" for `size` parameters and rows of total weight `n`.

    ICL (Biernacki, Celeux and Govaert 2000) is the BIC of the rows together with their likeliest labels,
    whose total log probability is `log_confidence`.
    """
    bic = size * math.log(n) - 2 * log_likelihood
    return {"bic": bic, "aic": 2 * size - 2 * log_likelihood, "icl": bic - 2 * log_confidence}
