"""`svm`: a support vector machine on a few points, from the Gram matrix to the proof of optimality."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from mixmargin.explain.exact import Numbers, root
from mixmargin.explain.functions import FeatureMap, Similarity
from mixmargin.explain.inputs import one_of, read_cost, read_names, read_points, read_vector
from mixmargin.explain.margins import boundary, conditions, multipliers, statement
from mixmargin.explain.margins.classes import Classes
from mixmargin.explain.margins.optimum import solve
from mixmargin.explain.margins.pictures import machine_pictures
from mixmargin.explain.margins.problem import Machine, Overlap, Problem, width_of
from mixmargin.explain.margins.statement import NORM, W
from mixmargin.explain.page import Page
from mixmargin.explain.solution import Solution
from mixmargin.parameters import check_flag


def svm(
    X: Any = None,
    y: Any = None,
    *,
    points: Any = None,
    labels: Any = None,
    C: Any = None,
    hard: bool | None = None,
    kernel: Any = "linear",
    degree: int | None = None,
    gamma: Any = None,
    coef0: Any = None,
    sigma: Any = None,
    feature_map: Any = None,
    bias_column: bool = False,
    alpha: Any = None,
    multipliers: Any = None,
    queries: Any = None,
    query: Any = None,
    positive: Any = None,
    names: Any = None,
    digits: int = 4,
) -> Solution:
    """Work out a two-class SVM, in exact fractions where the points and the kernel are rational.

    Parameters
    ----------
    X, points : array-like of shape (n, d) or (n,)
        The points. Numbers may be fractions, or text such as "1/3". It can be left out with `alpha`.
    y, labels : array-like of shape (n,)
        Two labels. The later in sorted order is +1, unless it is a word such as "-" or "no".
    C : number or None
        The price of slack. None, infinity or ``hard=True`` is the hard margin.
    kernel : str, Kernel or callable
        "linear", "poly", "rbf" or "sigmoid", with `degree`, `gamma`, `coef0` or `sigma` and the defaults
        of `mixmargin.kernels`; a formula such as ``"(1 + x.z)^2"``; or a function of two points.
    feature_map : str or callable
        A formula such as ``"(x1, x2, x1*x2)"``, or a function of one point.
    bias_column : bool
        Append a 1 to each point in place of the intercept, as many courses do.
    alpha, multipliers : array-like of shape (n,)
        Multipliers to check, in place of solving.
    queries, query : array-like
        One point or several to classify.
    positive : label
        The class that is +1.
    names : sequence of str
        The columns' names.
    digits : int
        Decimal places.

    Returns
    -------
    Solution
        If no hard margin exists, its ``separable`` is False and it shows the hulls' ``common_point``.

    Examples
    --------
    >>> svm([[0, 1], [-1, 3], [1, 3]], [-1, 1, 1]).exact.alpha
    [Fraction(1, 2), Fraction(1, 4), Fraction(1, 4)]
    """
    X, y = one_of(X=X, points=points), one_of(y=y, labels=labels)
    cost, alpha = read_cost(C, hard), one_of(alpha=alpha, multipliers=multipliers)
    bias_column = check_flag("bias_column", bool(bias_column) if bias_column in (0, 1) else bias_column)
    title = f"{'Hard' if math.isinf(cost) else 'Soft'}-margin SVM" + " with a bias column" * bias_column
    page = Page(title + ": checking multipliers" * (alpha is not None), digits)
    points = None if X is None and alpha is not None else read_points(X, "X")
    classes = Classes.read(y, None if points is None else len(points), positive)
    if alpha is not None:
        alpha = read_vector(alpha, "alpha", len(classes.signs), "point")
    if points is None:
        return Solution(
            page, conditions.write_multipliers_alone(page, alpha, classes, cost, bias_column=bias_column)
        )

    d, queries = points.shape[1], one_of(queries=queries, query=query)
    similarity = Similarity.read(kernel, degree=degree, gamma=gamma, coef0=coef0, sigma=sigma)
    if feature_map is not None and not similarity.is_linear:
        raise ValueError("give a feature map or a kernel, not both: a kernel stands for a feature map")
    lift = None if feature_map is None else FeatureMap.read(feature_map)
    problem = Problem(points, classes, read_names(X, names, d), similarity, lift, cost, bias_column)
    return _work(
        page, problem, alpha, None if queries is None else read_points(queries, "queries", d, "queries")
    )


def _work(page: Page, problem: Problem, alpha: Numbers | None, queries: Numbers | None) -> Solution:
    optimum = solve(problem)
    values: dict[str, Any] = {"gram": problem.gram}
    statement.write_points(page, problem)
    if problem.feature_map:
        values |= _write_lifting(page, problem)
    statement.write_gram(page, problem)
    statement.write_primal(page, problem)
    statement.write_dual(page, problem)

    machine = optimum if alpha is None else Machine(problem, alpha)
    if isinstance(machine, Machine):
        if alpha is None:
            values |= multipliers.write_system(page, machine)
        else:
            page.step("The given multipliers")
            page.show(rf"\alpha = {page.vector(alpha)}")
        values |= _write_machine(page, machine, queries)
    if isinstance(optimum, Overlap):
        values |= multipliers.write_overlap(page, optimum)
    elif alpha is not None:
        values["optimum"] = _essentials(optimum)
        if values["broken"]:
            page.step("The optimum")
            _show_essentials(page, optimum)
    elif problem.bias_column:
        values |= multipliers.write_shortcut(page, optimum) | _write_comparison(page, optimum)
    if problem.is_hard and isinstance(optimum, Machine):
        usual = values.get("free_intercept") or _essentials(optimum)
        values |= {"separable": True, "hull_distance": usual["margin_width"]}
    return Solution(page, values, machine_pictures(machine, queries))


def _write_machine(page: Page, machine: Machine, queries: Numbers | None) -> dict[str, Any]:
    boundary.write_normal(page, machine)
    boundary.write_intercept(page, machine)
    values = _essentials(machine) | {
        "b_subtracted": -machine.b,
        "b_interval": np.array(machine.b_interval, dtype=object),
        "sum_alpha_y": machine.balance,
        "is_exact": machine.is_exact,
    }
    values |= boundary.write_boundary(page, machine)
    values |= conditions.write_conditions(page, machine) | conditions.write_duality(page, machine)
    return values | ({} if queries is None else boundary.write_queries(page, machine, queries))


def _write_lifting(page: Page, problem: Problem) -> dict[str, Any]:
    """Say whether the feature map was needed, and whether it is enough."""
    hard = replace(problem, C=math.inf, bias_column=False)
    before, after = (isinstance(solve(each), Machine) for each in (replace(hard, feature_map=None), hard))
    page.say(
        f"The points themselves are {'' if before else 'not '}linearly separable, "
        f"{'and' if before == after else 'but'} their images are{'' if after else ' not'}."
    )
    return {"images": problem.features, "separable_before": before, "separable_after": after}


def _write_comparison(page: Page, machine: Machine) -> dict[str, Any]:
    """Set the bias-column form beside the usual one."""
    page.step("Why this differs from the usual SVM")
    usual = solve(replace(machine.problem, bias_column=False))
    page.say(
        f"The usual SVM minimises ${NORM}^2$ and leaves $b$ free, which is where its constraint "
        r"$\sum_i \alpha_i y_i = 0$ comes from. A bias column penalises $b$ too: it minimises "
        rf"${NORM}^2 + b^2$, and $\sum_i \alpha_i y_i$ equals $b = {page.number(machine.b)}$. So the two "
        "solve different problems."
    )
    values = {"w_augmented": None if machine.w is None else np.r_[machine.w, machine.b]}
    if machine.penalised_norm > 0:
        width = width_of(machine.penalised_norm)
        values |= {"augmented_norm": root(machine.penalised_norm), "augmented_margin_width": width}
        page.say(
            rf"What this form widens is $2 / \sqrt{{{NORM}^2 + b^2}} = {page.both(width)}$, "
            "the margin among the augmented points."
        )
    if isinstance(usual, Overlap):  # The classes all but touch, and only rounding told the forms apart.
        return values
    page.say("With a free intercept the solution is:")
    _show_essentials(page, usual)
    if not machine.agrees_with(usual):
        page.say(
            "So the decision function differs too. With a bias column it depends on where the origin is."
        )
    elif machine.b != 0:
        page.say("Here both give the same boundary, though their multipliers differ. In general they do not.")
    else:
        page.say("Here $b = 0$, which costs nothing, so the two forms agree.")
    return values | {"free_intercept": _essentials(usual)}


def _essentials(machine: Machine) -> dict[str, Any]:
    return {
        "alpha": machine.alpha,
        "w": machine.w,
        "b": machine.b,
        "margin_width": width_of(machine.squared_norm),
    }


def _show_essentials(page: Page, machine: Machine) -> None:
    page.show(
        rf"\alpha = {page.vector(machine.alpha)}",
        ("" if machine.w is None else rf"{W} = {page.vector(machine.w)}, \quad ")
        + f"b = {page.number(machine.b)}",
        rf"\text{{width}} = {page.both(width_of(machine.squared_norm))}",
    )
