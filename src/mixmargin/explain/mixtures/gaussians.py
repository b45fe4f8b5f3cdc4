"""`em`: the EM algorithm for a Gaussian mixture on a few points."""

from itertools import combinations
from typing import Any

import numpy as np

from mixmargin.arrays import Floats
from mixmargin.backends.moments import diagonals
from mixmargin.explain import inputs
from mixmargin.explain.exact import Numbers, floats, recognise
from mixmargin.explain.mixtures import steps
from mixmargin.explain.mixtures.clusters import squeezed
from mixmargin.explain.mixtures.even_points import even_points, write_even_points
from mixmargin.explain.mixtures.pictures import run_pictures
from mixmargin.explain.mixtures.sizes import COVARIANCE_COUNTS, write_criteria
from mixmargin.explain.mixtures.start import read_mixture, read_responsibilities, read_start
from mixmargin.explain.mixtures.watching import MOST_ITERATIONS, STOP_RULES, Run, State, watch
from mixmargin.explain.page import Page
from mixmargin.explain.solution import Solution
from mixmargin.mixture.parameters import Mixture
from mixmargin.parameters import check_choice, check_integer
from mixmargin.prepare.wording import counted

MOST_WORKED = 10


def em(
    X: Any = None,
    means: Any = None,
    variances: Any = None,
    weights: Any = None,
    *,
    points: Any = None,
    covariances: Any = None,
    responsibilities: Any = None,
    n_components: int | None = None,
    covariance_type: str = "full",
    iterations: int | None = None,
    worked: int | None = None,
    tol: Any = 1e-3,
    names: Any = None,
    digits: int = 4,
) -> Solution:
    """Work out EM: densities, responsibilities, new parameters, the log-likelihood, stop rules and BIC.

    Parameters
    ----------
    X, points : array-like of shape (n, d) or (n,)
    means : array-like of shape (K, d) or (K,)
    variances, covariances : array-like, default=1
        For each component a number, a row of d variances, or a matrix. `covariances` may be one matrix.
    weights : array-like of shape (K,), default: equal
    responsibilities : array-like of shape (n, K)
        Start with an M step from these, in place of parameters.
    n_components : int
        Without means, start from that many of the points, picked by k-means++.
    covariance_type : {"full", "diag", "spherical", "tied"}
    iterations : int, optional
        How many M steps to take; 0 is the E step alone. By default, until every stop rule has fired or,
        from responsibilities, one.
    worked : int, optional
        How many iterations to write out in full: by default 1, or up to 3 of a given number.
    tol : number
        The stop rules' tolerance.
    names : sequence of str
        The columns' names.
    digits : int
        Decimal places.

    Returns
    -------
    Solution
        Its parameters are the last ones. ``trace`` holds those of every iteration, from the start on.

    Examples
    --------
    >>> em([0, 1, 2, 3], means=[0.5, 2.5], variances=[1, 1], iterations=1).means.round(4)
    array([0.7056, 2.2944])
    """
    X = inputs.one_of(X=X, points=points)
    spreads = inputs.one_of(variances=variances, covariances=covariances)
    given = inputs.read_points(X, "the points")
    rows, names = floats(given), inputs.read_names(X, names, given.shape[1])
    kind = check_choice("covariance_type", covariance_type, COVARIANCE_COUNTS)
    tolerance = float(inputs.read_positive(tol, "tol"))
    start: Mixture | Floats
    if responsibilities is not None:
        inputs.one_of(responsibilities=responsibilities, means=means, variances=spreads, weights=weights)
        start = read_responsibilities(responsibilities, len(rows))
        iterations = 1 if iterations is None else iterations
    else:
        if means is None and spreads is None:  # The points' own spread suits any units.
            variances = rows.var(axis=0).mean() or 1
        centres = read_start(given, means, n_components, "means")
        start = read_mixture(centres, variances, covariances, weights, kind)
    if iterations is not None:
        check_integer("iterations", iterations, at_least=int(responsibilities is not None))
        inputs.require_small(iterations, "iterations", MOST_ITERATIONS)
    worked = min(iterations or 1, 3) if worked is None else check_integer("worked", worked, at_least=1)
    inputs.require_small(worked, "iterations to write out", MOST_WORKED)

    run, page = watch(rows, start, kind, iterations, tolerance), Page("EM for a Gaussian mixture", digits)
    page.step("The start")
    inputs.introduce_names(page, names)
    shares = None if isinstance(start, Mixture) else start
    _write_iterations(page, given, run, shares, kind, worked)
    if len(run.states) > 1:
        _write_trace(page, run, tolerance)
    if run.beyond is not None:
        steps.write_breakdown(page, run)
    values: dict[str, Any] = {"collapsed": run.collapsed if not run.empty else [], "empty": run.empty}
    if run.beyond is not None and not run.empty:
        values["collapsing_step"] = _parameters(run.beyond)
    if not run.states:
        return Solution(page, values)
    trace = {number: _as_values(number, state) for number, state in run.states.items()}
    last = run.states[number := max(run.states)]
    values |= trace[number] | {"trace": list(trace.values())}
    values["stop_rules"] = {name: run.fired.get(name) for name in STOP_RULES}
    values["converged"] = run.converged
    _write_result(page, given, run)
    if len(last.weights) > 1:
        write_even_points(page, run)
    values |= write_criteria(page, len(last.means), rows.shape[1], kind, len(rows), last.log_likelihood)
    if not run.converged:
        page.say(
            "Both scores are meant for a maximum of the likelihood. EM has not been seen to converge here, "
            f"so these are only the scores of {'the last sound' if run.beyond else 'these'} parameters."
        )
    return Solution(page, values, *run_pictures(rows, names, run))


def _write_iterations(
    page: Page, points: Numbers, run: Run, shares: Floats | None, kind: str, worked: int
) -> None:
    """Write out the start, and the first few E steps and M steps."""

    def typed(value: float) -> str:
        return page.given(recognise(float(value)))

    if shares is None:
        page.say(
            "EM alternates two steps. The E step shares each point out among the components, and the "
            "M step fits each component to its shares."
        )
        steps.write_parameters(page, run.states[0], typed)
    else:
        page.say(
            "The responsibilities $r_{ik}$ are given: component $k$'s share of point $i$. "
            "So we begin with an M step."
        )
        steps.write_responsibilities(page, points, shares, typed)
    for number in range(1, worked + 1):
        if (before := run.states.get(number - 1)) is not None:
            page.step(f"Iteration {number}: the E step")
            is_first = number - 1 == min(run.states)
            steps.write_expectation(
                page, points, before, (page.decimal, typed)[number == 1] if is_first else None
            )
            shares = before.responsibilities
        if (after := run.states.get(number, None if run.empty else run.beyond)) is None or shares is None:
            return
        page.step(f"Iteration {number}: the M step")
        steps.write_maximisation(page, points, shares, after, kind, page.decimal if before else typed)
        if after is run.beyond:
            return
        change = f", where it was ${page.decimal(before.log_likelihood)}$" if before else ""
        page.say(rf"With the new parameters $\ln L = {page.decimal(after.log_likelihood)}${change}.")
        if number == max(run.states) and run.beyond is None:
            return


def _write_trace(page: Page, run: Run, tolerance: float) -> None:
    page.step("The iterations, and when to stop")
    numbers = run.listed
    states = [run.states[number] for number in numbers]
    K, d = states[0].means.shape
    columns = {r"\pi_{%d}": "weights", r"\mu_{%d}": "means"} | (
        {r"\sigma_{%d}^2": "covariances"} if d == 1 else {}
    )
    page.say(
        "Row $t$ holds the parameters after $t$ M steps, and their log-likelihood."
        + " The middle of the run is left out." * (len(numbers) < len(run.states))
    )
    page.table(
        ("$t$", map(str, numbers)),
        *(
            (f"${symbol % (k + 1)}$", page.cells(getattr(state, name)[k] for state in states))
            for symbol, name in columns.items()
            for k in range(K)
        ),
        (r"$\ln L$", page.cells(state.log_likelihood for state in states)),
    )
    page.say(
        "Each stop rule compares a row with the one before, here with tol = "
        f"${page.given(recognise(tolerance))}$."
    )
    fired = [f"at $t = {run.fired[name]}$" if name in run.fired else "not yet" for name in STOP_RULES]
    page.table(("stop rule", STOP_RULES.values()), ("first fires", fired))


def _write_result(page: Page, points: Numbers, run: Run) -> None:
    last = run.states[number := max(run.states)]
    if number:
        page.step(f"The mixture after {counted(number, 'iteration')}")
        steps.write_parameters(page, last, page.decimal)
        page.say("Its responsibilities are:")
        steps.write_responsibilities(page, points, last.responsibilities, page.decimal)
        if run.converged and len(last.weights) > 1:
            page.say(
                "Every stop rule has fired: the likelihood is nearly flat here. That is usually a local "
                "maximum, but it can be a saddle or a plateau, and another start may end higher."
            )


def _parameters(state: State) -> dict[str, Any]:
    return {
        "weights": state.weights,
        "means": squeezed(state.means),
        "variances": squeezed(diagonals(state.covariances)),
        "covariances": state.covariances,
    }


def _as_values(number: int, state: State) -> dict[str, Any]:
    pairs = combinations(range(len(state.weights)), 2)
    even = [point for pair in pairs for point in even_points(state, *pair)]
    return {
        "iteration": number,
        **_parameters(state),
        "effective_counts": len(state.labels) * state.weights,
        "densities": state.densities,
        "mixture_density": np.exp(state.log_densities),
        "responsibilities": state.responsibilities,
        "labels": state.labels,
        "log_likelihood": state.log_likelihood,
        "fifty_fifty": squeezed(np.reshape(even, (-1, state.means.shape[1]))),
    }
