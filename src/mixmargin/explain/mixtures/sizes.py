"""`criteria`: a mixture's free parameters, and what BIC and AIC charge for them."""

import math
from typing import Any

from mixmargin.explain.inputs import read_number
from mixmargin.explain.numerals import chain
from mixmargin.explain.page import Page
from mixmargin.explain.solution import Solution
from mixmargin.mixture.criteria import count_parameters, information_criteria
from mixmargin.mixture.structures import Structure
from mixmargin.parameters import check_choice, check_integer
from mixmargin.prepare.wording import counted

#: The number of covariance parameters of each type.
COVARIANCE_COUNTS = {
    "spherical": "K",
    "diag": r"K\*d",
    "tied": r"d\*(d + 1) / 2",
    "full": r"K\*d\*(d + 1) / 2",
}
#: ln n exceeds 2 from here on.
_BIC_STRICTER_FROM = math.ceil(math.e**2)


def criteria(
    n_components: int = 1,
    n_features: int = 1,
    *,
    n_points: int | None = None,
    log_likelihood: Any = None,
    covariance_type: str = "full",
    digits: int = 4,
) -> Solution:
    """Count a mixture's free parameters and, given `n_points` and the total `log_likelihood`, price them.

    Examples
    --------
    >>> criteria(3, 4).free_parameters
    44
    """
    K = check_integer("n_components", n_components, at_least=1)
    d = check_integer("n_features", n_features, at_least=1)
    n = None if n_points is None else check_integer("n_points", n_points, at_least=1)
    if log_likelihood is not None:
        if n is None:
            raise ValueError("BIC needs n_points as well as the log-likelihood")
        log_likelihood = float(read_number(log_likelihood, "log_likelihood"))
    page = Page("The size of a mixture", digits)
    kind = check_choice("covariance_type", covariance_type, COVARIANCE_COUNTS)
    return Solution(page, write_criteria(page, K, d, kind, n, log_likelihood))


def write_criteria(
    page: Page, K: int, d: int, kind: str, n: int | None, log_likelihood: float | None
) -> dict[str, Any]:
    """Count the parameters, and work out as much of BIC and AIC as is known."""
    page.step("Free parameters" + ", BIC and AIC" * (n is not None))
    spreads = {name: Structure.named(name).count_parameters(K, d) for name in COVARIANCE_COUNTS}
    totals = {name: count_parameters(Structure.named(name), K, d) for name in COVARIANCE_COUNTS}
    size = totals[kind]
    page.say(
        f"With {counted(K, 'component')} ($K$) in {counted(d, 'dimension')} ($d$), count the weights, the "
        "means and the covariances. The weights add up to 1, so one of them is not free."
    )
    page.show(
        chain(
            "q",
            rf"(K - 1) + K\*d + {COVARIANCE_COUNTS[kind]}",
            f"{K - 1} + {K * d} + {spreads[kind]}",
            str(size),
        )
    )
    if d > 1:
        page.table(
            ("covariance type", COVARIANCE_COUNTS),
            ("its parameters", [f"${COVARIANCE_COUNTS[name]} = {count}$" for name, count in spreads.items()]),
            ("$q$", map(str, totals.values())),
        )
    values: dict[str, Any] = {"free_parameters": size, "free_parameters_by_type": totals}
    values["covariance_parameters_by_type"] = spreads
    if n is None:
        return values
    if log_likelihood is not None:
        scores = information_criteria(log_likelihood, 0, n, size)
        fit = rf"2 \times {page.factor(log_likelihood)}"
        values |= {"bic": scores["bic"], "aic": scores["aic"]}
        page.show(
            rf"\text{{BIC}} = q \ln n - 2 \ln L = {size} \times \ln {n} - {fit} = "
            f"{page.decimal(scores['bic'])}",
            rf"\text{{AIC}} = 2\*q - 2 \ln L = 2 \times {size} - {fit} = {page.decimal(scores['aic'])}",
        )
    charges = information_criteria(0, 0, n, 1)
    stricter = max(("bic", "aic"), key=charges.__getitem__)
    page.say(
        rf"Of two models of the same points, the lower score is better. BIC charges $\ln {n} = "
        f"{page.decimal(charges['bic'])}$ for each parameter and AIC charges 2, so here "
        f"{stricter.upper()} is the "
        f"stricter. From $n = {_BIC_STRICTER_FROM}$ points on, BIC always is."
    )
    values |= {f"{name}_penalty_per_parameter": float(charges[name]) for name in ("bic", "aic")}
    return values | {"stricter": stricter, "smallest_n_with_bic_stricter": _BIC_STRICTER_FROM}
