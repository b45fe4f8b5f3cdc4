"""`line`: how good a given boundary is, and which of several is better."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mixmargin.explain import inputs
from mixmargin.explain.exact import Number, Numbers, dot, root, tidied, tidy
from mixmargin.explain.margins.boundary import classify, show_lines, squares, width_equation
from mixmargin.explain.margins.classes import Classes
from mixmargin.explain.margins.conditions import status_column
from mixmargin.explain.margins.objectives import write_objectives
from mixmargin.explain.margins.pictures import line_pictures
from mixmargin.explain.margins.problem import slack_of, width_of
from mixmargin.explain.margins.statement import HALF, NORM, W, X
from mixmargin.explain.numerals import added, chain, coordinates
from mixmargin.explain.page import Page, named, numbering
from mixmargin.explain.solution import Solution
from mixmargin.svm.margins import margin_status

#: With floats, y f this near to 1 is on the margin.
_TOLERANCE = 1e-12


@dataclass(frozen=True)
class _Line:
    w: Numbers
    b: Number

    @classmethod
    def read(cls, given: Any) -> "_Line":
        pair = (given.get("w"), given.get("b", 0)) if isinstance(given, Mapping) else given
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise ValueError(f"a line is a pair (w, b), got {given!r}")
        w = inputs.read_vector(pair[0], "w")
        inputs.require_small(len(w), "dimensions")
        if not w.any():
            raise ValueError("w is zero, so w.x + b = 0 is no line")
        return cls(w, inputs.read_number(pair[1], "b"))

    def decide(self, points: Numbers) -> Numbers:
        return dot(np.column_stack([points, np.ones(len(points), int)]), np.r_[self.w, self.b])

    def put_in(self, page: Page, point: Numbers) -> str:
        return added([page.products(self.w, point), page.given(self.b)])


def line(
    X: Any = None,
    y: Any = None,
    w: Any = None,
    b: Any = None,
    *,
    points: Any = None,
    labels: Any = None,
    lines: Any = None,
    candidates: Any = None,
    C: Any = None,
    width: Any = None,
    queries: Any = None,
    positive: Any = None,
    names: Any = None,
    digits: int = 4,
) -> Solution:
    """Judge the boundary w.x + b = 0, or compare several.

    Parameters
    ----------
    X, points : array-like of shape (n, d), optional
        Points, whose distances are worked out.
    y, labels : array-like of shape (n,), optional
        Their classes, as in `svm`. They bring feasibility, slacks, the objective and the canonical scale.
    w : array-like of shape (d,)
    b : number, default=0
    lines, candidates : sequence of (w, b), or of mappings with those keys
        Several lines, in place of `w` and `b`.
    C : number or sequence of numbers, optional
        Prices of slack at which to work out the objective.
    width : number, optional
        A margin width to find the norm of w for.
    queries, positive, names, digits
        As in `svm`. Queries are classified by the first line.

    Examples
    --------
    >>> line([2, 1], w=[3, 4], b=-5).distance
    array([1.])
    """
    X, y = inputs.one_of(X=X, points=points), inputs.one_of(y=y, labels=labels)
    single = None if w is None else [(w, 0 if b is None else b)]
    if (given := inputs.one_of(w=single, lines=lines, candidates=candidates)) is None or not len(given):
        raise ValueError("give the line as w and b, or several as lines=[(w, b), ...]")
    if w is None and b is not None:
        raise ValueError("b belongs with w; each of several lines is a pair (w, b)")
    inputs.require_small(len(given), "lines")
    boundaries = [_Line.read(each) for each in given]
    if any(len(each.w) != (d := len(boundaries[0].w)) for each in boundaries):
        raise ValueError("the lines' w differ in length")
    points = None if X is None and y is None else inputs.read_points(X, "X", d)
    classes = None if points is None or y is None else Classes.read(y, len(points), positive, need_both=False)
    costs = [] if C is None else [inputs.read_positive(each, "C") for each in inputs.read_vector(C, "C")]
    inputs.require_small(len(costs), "values of C", inputs.LIMITS["queries"])
    if costs and classes is None:
        raise ValueError("C prices slack, which needs the points X and their classes y")

    page = Page("Candidate boundaries" if len(boundaries) > 1 else "A given boundary", digits)
    names = inputs.read_names(X, names, d)
    inputs.introduce_names(page, names)
    if classes:
        classes.introduce(page)
    results = []
    for number, each in enumerate(boundaries, 1):
        suffix = f" (line {number})" * (len(boundaries) > 1)
        results.append(_write_geometry(page, each, points, suffix))
        if classes:
            results[-1] |= _write_slack(page, results[-1], classes, suffix)
            results[-1] |= _write_canonical(page, each, results[-1]["functional_margins"], suffix)
    values = {**(results[0] if len(results) == 1 else {}), "lines": results}
    if classes:
        values |= write_objectives(page, results, costs)
    if width is not None:
        values["norm_for_width"] = _write_norm_for(page, inputs.read_positive(width, "width"))
    if queries is not None:
        queries, first = inputs.read_points(queries, "queries", d, "queries"), boundaries[0]
        sums = [first.put_in(page, point) for point in queries]
        found = classify(page, classes or Classes(np.empty(0), (-1, 1)), queries, sums, first.decide(queries))
        if len(boundaries) > 1:
            page.say("These classes are those of line 1.")
        values |= {"query_decision": found["decision"], "predictions": found["predictions"]}
    pairs = [(each.w, each.b) for each in boundaries]
    return Solution(page, values, line_pictures(pairs, points, classes, names, queries))


def _write_geometry(page: Page, line: _Line, points: Numbers | None, suffix: str) -> dict[str, Any]:
    page.step(f"The boundary and its margin{suffix}")
    squared_norm = dot(line.w, line.w)
    norm, width = root(squared_norm), width_of(squared_norm)
    terms = [*zip(line.w, coordinates(len(line.w)), strict=True), (line.b, "")]
    page.show(rf"f({X}) = {W} \cdot {X} + b = {page.combination(terms, page.given)}")
    show_lines(page, line.w, line.b, page.given)
    from_origin = tidy(abs(line.b) / norm)
    page.show(
        chain(NORM, rf"\sqrt{{{squares(page, line.w, page.given)}}}", page.both(norm)),
        width_equation(page, squared_norm),
        chain(
            r"\text{distance from the origin}",
            rf"\lvert b\rvert / {NORM}",
            rf"{page.factor(abs(line.b), page.given)} / \sqrt{{{page.number(squared_norm)}}}",
            page.both(from_origin),
        ),
    )
    page.say(f"Each margin lies half the width, ${page.both(tidy(width / 2))}$, from the boundary.")
    values = {
        "w": line.w,
        "b": line.b,
        "norm": norm,
        "half_squared_norm": squared_norm / 2,
        "margin_width": width,
    }
    values |= {"half_width": tidy(width / 2), "distance_from_origin": from_origin}
    if points is None:
        return values
    page.step(f"Distances{suffix}")
    decision = line.decide(points)
    distances = tidied(abs(decision) / norm)
    page.say(
        rf"A point lies $\lvert f({X})\rvert / {NORM}$ from the boundary, on the side "
        "that the sign of $f$ tells."
    )
    page.table(
        numbering("point $i$", len(points)),
        (f"${X}_i$", page.cells(points, page.given)),
        (rf"${W} \cdot {X}_i + b$", [f"${line.put_in(page, point)}$" for point in points]),
        (f"$f({X}_i)$", page.cells(decision, page.given)),
        ("distance", page.cells(distances, page.both)),
    )
    return values | {"decision": decision, "distance": distances}


def _write_slack(page: Page, geometry: dict[str, Any], classes: Classes, suffix: str) -> dict[str, Any]:
    page.step(f"Feasibility and slack{suffix}")
    margins = tidied([1.0 if isinstance(value, float) and abs(value - 1) < _TOLERANCE else value
                      for value in classes.signs * geometry["decision"]])  # fmt: skip
    slack, status = slack_of(margins), margin_status(margins, 0)
    page.say(
        rf"The hard margin needs $y_i f({X}_i) \ge 1$. The slack "
        rf"$\xi_i = \max(0, 1 - y_i f({X}_i))$ is the shortfall."
    )
    page.table(
        numbering("point $i$", len(margins)),
        classes.column(),
        (f"$y_i f({X}_i)$", page.cells(margins, page.given)),
        (r"slack $\xi_i$", page.cells(slack, page.given)),
        status_column(status, margins),
    )
    page.show(
        chain(r"\sum_i \xi_i", added(page.given(value) for value in slack if value), page.given(slack.sum())),
        rf"{HALF}\,{NORM}^2 = {page.given(geometry['half_squared_norm'])}",
    )
    if slack.any():
        page.say(
            f"The line is not feasible for the hard margin: see {named('point', np.flatnonzero(slack))}."
        )
    else:
        page.say("No point has slack, so the line is feasible for the hard margin.")
    standing = {"functional_margins": margins, "slack": slack, "total_slack": slack.sum(), "status": status}
    return standing | {"feasible": not slack.any(), "separates": bool(margins.min() > 0)}


def _write_canonical(page: Page, line: _Line, margins: Numbers, suffix: str) -> dict[str, Any]:
    page.step(f"The canonical scale{suffix}")
    least = margins.min()
    opening = (
        rf"Scaling ${W}$ and $b$ together moves the margins but not the boundary. In the canonical scale the "
        f"least $y_i f({X}_i)$ is 1. Here it is ${page.given(least)}$"
    )
    if least <= 0:
        flipped = f" Changing the signs of ${W}$ and $b$ would separate them." * bool(margins.max() < 0)
        page.say(f"{opening}, so this line does not put the classes on their sides, at any scale.{flipped}")
        return {"canonical": None}
    w, b = tidied(line.w / least), tidy(line.b / least)
    page.say(f"{opening}, so " + ("the line is canonical already." if least == 1 else "we divide by that:"))
    if least != 1:
        page.show(rf"{W} = {page.vector(w)}, \quad b = {page.number(b)}", width_equation(page, dot(w, w)))
    return {"canonical": {"w": w, "b": b, "margin_width": width_of(dot(w, w))}}


def _write_norm_for(page: Page, width: Number) -> Number:
    page.step("The norm for a given width")
    page.show(chain(NORM, r"2 / \text{width}", f"2 / {page.factor(width, page.given)}", page.both(2 / width)))
    return 2 / width
