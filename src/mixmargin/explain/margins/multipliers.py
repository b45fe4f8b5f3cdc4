"""The steps that find the multipliers, or show that there are none."""

from itertools import combinations
from typing import Any

import numpy as np

from mixmargin.explain.exact import Numbers, is_rational
from mixmargin.explain.margins.optimum import has_other_multipliers
from mixmargin.explain.margins.problem import Machine, Overlap, Problem
from mixmargin.explain.margins.statement import alpha, image
from mixmargin.explain.margins.systems import System
from mixmargin.explain.numerals import chain
from mixmargin.explain.page import Page, named, numbering


def write_system(page: Page, machine: Machine) -> dict[str, Any]:
    """Put the free support vectors on the margin, and solve for their multipliers."""
    page.step("The multipliers")
    problem, free = machine.problem, machine.free
    groups = {
        r"$\alpha_i > 0$" if problem.is_hard else r"$0 < \alpha_i < C$": free,
        r"$\alpha_i = C$": machine.alpha == problem.C,
        r"$\alpha_i = 0$": machine.alpha == 0,
    }
    found = [
        f"{rule} for {named('point', np.flatnonzero(rows))}" for rule, rows in groups.items() if rows.any()
    ]
    page.say(
        r"The support vectors are the points with $\alpha_i > 0$. The solver finds "
        f"{'; '.join(found)}. The KKT conditions will confirm this."
    )
    values = {}
    if free.any():
        kind = "support vector" if problem.is_hard else r"free support vector ($0 < \alpha_i < C$)"
        b, closing = ("", "That") if problem.bias_column else (" + b", r"With $\sum_i \alpha_i y_i = 0$ that")
        moved = ", in which the multipliers at $C$ have moved to the right" * (problem.C in machine.alpha)
        page.say(
            rf"Each {kind} lies on its margin: $\sum_j \alpha_j y_j K_{{ij}}{b} = y_i$. "
            f"{closing} is a linear system{moved}:"
        )
        system = problem.on_margin_system(free, machine.alpha)
        _show_equations(page, system, [*map(alpha, np.flatnonzero(free).tolist()), "b"])
        page.say("Solving it completes the multipliers:")
        values = {"system_matrix": system.matrix, "system_rhs": system.rhs}
    else:
        page.say("Every multiplier is at a bound, so no system is left to solve.")
    page.show(*(f"{alpha(i)} = {page.both(value)}" for i, value in enumerate(machine.alpha)))
    if is_rational(problem.gram) and not machine.is_exact:
        page.say("These are the solver's decimals: they could not be confirmed as exact fractions.")
    if has_others := has_other_multipliers(machine):
        page.say(
            "These multipliers are not the only ones. More points lie on the margin than it takes to hold "
            "it, and they can share the weight in other ways. Every such choice gives "
            "the same decision function."
        )
    return values | {"alpha_is_unique": not has_others}


def write_shortcut(page: Page, machine: Machine) -> dict[str, Any]:
    """Try what many courses do with a bias column: one equation for every point."""
    problem = machine.problem
    system = problem.on_margin_system(np.ones(len(problem.y), bool), machine.alpha)
    (rank, rank_with_rhs), solution = system.ranks, system.solution()
    page.step("The shortcut of one equation for every point")
    opening = "Many courses put every point on the margin, and solve the equations. "
    if (machine.margins == 1).all():
        page.say(opening + "That is sound here, but only because every point does lie on the margin.")
    else:
        page.say(opening + "Here that fails:")
        _show_equations(page, system, list(map(alpha, range(len(problem.y)))))
        if rank < rank_with_rhs:
            page.say(
                f"The matrix has rank {rank}, and rank {rank_with_rhs} with the right-hand side. So there is "
                "no solution: no boundary has all these points on its margins."
            )
        elif solution is None:
            page.say("This has many solutions, but in each of them some multiplier is out of bounds.")
        else:
            wrong = np.flatnonzero((solution < 0) | (solution > problem.C))
            page.say(
                rf"The solution is $\alpha = {page.vector(solution)}$. It is not the "
                "optimum, since it breaks "
                + (r"$\alpha_i \ge 0$" if problem.is_hard else r"$0 \le \alpha_i \le C$")
                + f" at {named('point', wrong)}."
            )
    facts = {"matrix": system.matrix, "rhs": system.rhs, "rank": rank, "rank_with_rhs": rank_with_rhs}
    return {"all_points_system": facts | {"solvable": rank == rank_with_rhs, "solution": solution}}


def write_overlap(page: Page, overlap: Overlap) -> dict[str, Any]:
    """Show a point that lies in the convex hulls of both classes."""
    problem, weights, point = overlap.problem, overlap.weights, overlap.point
    page.step("There is no solution: the classes are not separable")
    page.say(
        "A hard margin exists only if the convex hulls of the two classes do not meet. Here they do"
        + ("" if is_rational(weights) else ", to within rounding")
        + r". These weights $\lambda_i$ are not negative, and add up to 1 within each class:"
    )
    page.table(
        numbering("point $i$", len(weights)), problem.classes.column(), (r"$\lambda_i$", page.cells(weights))
    )
    if point is None:
        page.say(
            r"They give $\sum_i \sum_j \lambda_i \lambda_j y_i y_j K_{ij} = 0$, which is the squared "
            "distance between the classes' weighted means in feature space. So the two "
            "means are one common point."
        )
    else:
        page.say(rf"Both classes have the same weighted mean $\sum_i \lambda_i {image(problem)}$:")
        page.show(*(
            rf"y = {sign:+}\text{{:}} \quad "
            + chain(weighted_points(page, problem, weights * (problem.y == sign)), page.vector(point))
            for sign in (1, -1)
        ))  # fmt: skip
    page.say(
        r"At this common point the constraints would need $f \ge 1$ and $f \le -1$ at once. "
        + _way_out(problem)
    )
    return {"separable": False, "hull_weights": weights, "common_point": point}


def _way_out(problem: Problem) -> str:
    for i, j in combinations(range(len(problem.y)), 2):
        if problem.y[i] != problem.y[j] and (problem.points[i] == problem.points[j]).all():
            return (
                f"As {named('point', [i, j])} are the same point in both classes, no kernel or feature map "
                "can help. Use a soft margin (a finite $C$)."
            )
    return "Use a soft margin (a finite $C$), a more flexible kernel or a feature map."


def weighted_points(page: Page, problem: Problem, weights: Numbers) -> str:
    """Write a weighted sum of the features."""
    points = (page.vector(point, page.given) for point in problem.features)
    if problem.features.shape[1] == 1:
        points = (f"({point})" for point in points)
    return page.combination(zip(weights, points, strict=True))


def _show_equations(page: Page, system: System, unknowns: list[str]) -> None:
    page.show(*(
        f"{page.combination(zip(row, unknowns, strict=False), page.given)} = {page.given(value)}"
        for row, value in zip(system.matrix, system.rhs, strict=True)
    ))  # fmt: skip
