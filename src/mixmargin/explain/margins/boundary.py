"""The steps that turn multipliers into a classifier: w, b, the boundary, its width, and new points."""

import math
from typing import Any

import numpy as np

from mixmargin.explain.exact import Number, Numbers, denoise, floats, root, tidied
from mixmargin.explain.margins.classes import Classes
from mixmargin.explain.margins.multipliers import weighted_points
from mixmargin.explain.margins.problem import Machine, width_of
from mixmargin.explain.margins.statement import NORM, W, X, image
from mixmargin.explain.numerals import Writer, added, chain, coordinates, monomial
from mixmargin.explain.page import Page, Quoted, numbering
from mixmargin.explain.polynomials import expand

_MOST_TERMS = 30


def write_normal(page: Page, machine: Machine) -> None:
    """Build w from the support vectors."""
    page.step("The weight vector")
    problem, rule = machine.problem, rf"\sum_i \alpha_i y_i {image(machine.problem)}"
    if machine.w is not None:
        page.show(
            chain(W, rule, weighted_points(page, problem, machine.coefficients), page.vector(machine.w))
        )
        if not machine.alpha.all():
            page.say("Only the support vectors count: every other point has the multiplier 0.")
    else:
        page.say(rf"${W} = {rule}$ lies in the feature space. The kernel gives all that we need of it:")
        page.show(rf"{W} \cdot {image(problem, X)} = \sum_i \alpha_i y_i\,k({X}_i, {X})")


def write_intercept(page: Page, machine: Machine) -> None:
    """Find b from each free support vector, or the interval that it may lie in."""
    page.step("The intercept")
    problem = machine.problem
    if problem.bias_column:
        page.say("It is the weight of the extra coordinate, which is 1 for every point:")
        terms = added(page.number(value) for value in machine.coefficients if value)
        page.show(chain("b", r"\sum_i \alpha_i y_i", terms, page.both(machine.b)))
    elif machine.free.any():
        kind = "support vector" if problem.is_hard else "free support vector"
        page.say(rf"A {kind} lies on its margin, so $b = y_i - {W} \cdot {image(problem)}$.")
        page.show(*(_intercept_from(page, machine, i) for i in np.flatnonzero(machine.free).tolist()))
        if (abs(machine.intercepts[machine.free] - machine.b) > machine.tolerance).any():
            page.say("These should all agree, and they do not. We go on with their mean.")
    else:
        _write_interval(page, machine)
    product = rf"{W} \cdot {image(problem, X)}"
    page.say(
        f"So $b = {page.both(machine.b)}$ in $f = {product} + b$. "
        f"A course that writes $f = {product} - b$ has $b = {page.both(-machine.b)}$."
    )


def _write_interval(page: Page, machine: Machine) -> None:
    """Bound b, point by point, when no multiplier is free."""
    problem, (low, high) = machine.problem, machine.b_interval
    page.say(
        "No multiplier lies strictly between its bounds, so no point fixes $b$. A point with "
        r"$\alpha_i = 0$ needs $y_i f \ge 1$"
        + ("" if problem.is_hard else r", and one with $\alpha_i = C$ needs $y_i f \le 1$")
        + ". So each point bounds $b$ on one side:"
    )
    signs = np.where(machine.bounds_b_below, r"\ge", r"\le")
    page.table(
        numbering("point $i$", len(signs)),
        problem.classes.column(),
        (r"$\alpha_i$", page.cells(machine.alpha)),
        (rf"${W} \cdot {image(problem)}$", page.cells(machine.products)),
        (
            "bound",
            [f"$b {sign} {page.number(b)}$" for sign, b in zip(signs, machine.intercepts, strict=True)],
        ),
    )
    both = rf"${page.number(low)} \le b \le {page.number(high)}$"
    if math.isinf(high - low):
        page.say("These limit $b$ on one side only. We go on with the tightest of them.")
    elif low - high > machine.tolerance:
        page.say(f"No $b$ meets them all, as that would need {both}. We go on with the midpoint.")
    elif high - low > machine.tolerance:
        page.say(f"Together they ask for {both}. Every such $b$ is as good, and we take the midpoint.")


def _intercept_from(page: Page, machine: Machine, i: int) -> str:
    problem = machine.problem
    pair = (machine.coefficients, problem.gram[i]) if machine.w is None else (machine.w, problem.features[i])
    used = machine.alpha != 0 if machine.w is None else slice(None)
    sign = page.number(problem.y[i])
    put_in = f"{sign} - ({page.products(pair[0][used], pair[1][used], page.number)})"
    summed = f"{sign} - {page.factor(machine.products[i])}"
    return rf"\text{{point {i + 1}:}} \quad " + chain("b", put_in, summed, page.number(machine.intercepts[i]))


def write_boundary(page: Page, machine: Machine) -> dict[str, Any]:
    """Give the decision function, the three lines and the margin's width."""
    page.step("The boundary and the margin")
    problem, squared_norm = machine.problem, machine.squared_norm
    forms = [form for form in (_in_features(page, machine), _expanded(page, machine)) if form]
    page.show(chain(f"f({X})", *forms))
    if squared_norm == 0:
        why = "" if machine.violations else ": no direction lowers the slack enough to be worth its cost"
        page.say(
            f"Here ${W} = 0${why}. $f$ is constant, so there is no boundary, and the margin is "
            "infinitely wide."
        )
        return {"margin_width": math.inf}
    if machine.w is not None and not problem.feature_map:
        show_lines(page, machine.w, machine.b, page.number)
    else:
        page.say("The boundary is $f = 0$, and the margins are $f = 1$ and $f = -1$.")
    if squared_norm < 0:
        page.say(f"The margin has no width, since this Gram matrix makes ${NORM}^2$ negative.")
        return {"margin_width": None}
    if machine.w is None:
        used = machine.alpha != 0
        put_in = page.products(machine.coefficients[used], machine.products[used], page.number)
        rule = rf"\sum_i \alpha_i y_i\,{W} \cdot {image(problem)} = {put_in}"
    else:
        rule = squares(page, machine.w, page.number)
    page.show(chain(f"{NORM}^2", rule, page.number(squared_norm)), width_equation(page, squared_norm))
    if problem.feature_map or machine.w is None:
        page.say("This width is measured in the feature space.")
    return {"norm": root(squared_norm), "margin_width": width_of(squared_norm)}


def _in_features(page: Page, machine: Machine) -> str:
    """Write f in the features if w is explicit, and as a sum of kernel values if not."""
    problem = machine.problem
    if machine.w is None:
        weights, symbols = machine.coefficients, [f"k({page.point(point)}, {X})" for point in problem.points]
    else:
        letter = r"\phi" if problem.feature_map else "x"
        weights, symbols = machine.w, coordinates(len(machine.w), letter)
    return page.combination([*zip(weights, symbols, strict=True), (machine.b, "")])


def _expanded(page: Page, machine: Machine) -> str | None:
    """Write f in the points' own coordinates, if it is a short polynomial."""
    problem, d = machine.problem, machine.problem.points.shape[1]

    def f(x: Numbers) -> Any:
        lifted = problem.feature_map.expression(x) if problem.feature_map else x
        pairs = zip(machine.coefficients, problem.features, strict=True)
        return sum(value * problem.kernel.expression(point, lifted) for value, point in pairs) + machine.b

    if (machine.w is not None and not problem.feature_map) or not (terms := expand(f, d)):
        return None
    values = tidied(list(terms.values()))
    values = denoise(values, abs(floats(values)).max())
    symbols = (monomial(coordinates(d), powers) for powers in terms)
    return page.combination(zip(values, symbols, strict=True)) if len(terms) <= _MOST_TERMS else None


def show_lines(page: Page, w: Numbers, b: Number, write: Writer) -> None:
    """Give the equations of the boundary and the two margins."""
    left = page.combination(zip(w, coordinates(len(w)), strict=True), write)
    lines = {"boundary": 0, "margin of the positive class": 1, "margin of the negative class": -1}
    page.show(*(
        rf"\text{{{name}, }} f = {level}\text{{:}} \quad {left} = {write(level - b)}"
        for name, level in lines.items()
    ))  # fmt: skip


def squares(page: Page, w: Numbers, write: Writer) -> str:
    """Write a sum of squares."""
    return " + ".join(f"{page.base(value, write)}^2" for value in w)


def width_equation(page: Page, squared_norm: Number) -> str:
    """Work out the margin's width."""
    put_in = rf"2 / \sqrt{{{page.number(squared_norm)}}}"
    return chain(r"\text{width}", f"2 / {NORM}", put_in, page.both(width_of(squared_norm)))


def write_queries(page: Page, machine: Machine, queries: Numbers) -> dict[str, Any]:
    """Classify new points."""
    problem, values = machine.problem, machine.decide(queries)
    lifted, used = problem.lift(queries), machine.alpha != 0
    if machine.w is None:
        sums = [page.products(machine.coefficients[used], row, page.number)
                for row in problem.kernel.gram(lifted, problem.features)[:, used]]  # fmt: skip
    else:
        sums = [page.products(machine.w, row, page.number) for row in lifted]
    return classify(
        page, problem.classes, queries, [added([text, page.number(machine.b)]) for text in sums], values
    )


def classify(
    page: Page, classes: Classes, queries: Numbers, sums: list[str], values: Numbers
) -> dict[str, Any]:
    """Work out f at each query point, and read its class from the sign."""
    page.step("New points")
    labels = [classes.label_of(value) for value in values]
    for point, put_in, value, label in zip(queries, sums, values, labels, strict=True):
        page.show(chain(f"f({', '.join(map(page.given, point))})", put_in, page.both(value)))
        side = "positive" if value > 0 else "negative" if value < 0 else "on the boundary, a tie"
        page.say(f"That is {side}, so the class is {'taken to be ' * (value == 0)}", Quoted(label), ".")
    return {"queries": queries, "decision": values, "predictions": labels}
