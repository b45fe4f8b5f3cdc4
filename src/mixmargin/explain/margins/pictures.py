"""Which pictures a solution about margins has, and the floats that they are drawn from."""

import math
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from mixmargin.arrays import Floats
from mixmargin.explain.exact import Number, Numbers, floats
from mixmargin.explain.margins.classes import Classes
from mixmargin.explain.margins.optimum import solve
from mixmargin.explain.margins.problem import Machine, Overlap
from mixmargin.explain.solution import Picture
from mixmargin.kernels import Kernel
from mixmargin.plot import worked_margins as draw
from mixmargin.plot.worked import Scene

#: Nodes along a side of the mesh: for NumPy's arithmetic, and for functions that go point by point.
_FINE, _COARSE = 200, 36


def machine_pictures(result: Machine | Overlap, queries: Numbers | None) -> dict[str, Picture]:
    """Return the pictures of an SVM, or of classes that have none."""
    problem = result.problem
    scene = _scene(problem.points, problem.classes, problem.names)
    pictures: dict[str, Picture] = {}
    is_plain = problem.kernel.is_linear and not problem.feature_map
    if problem.points.shape[1] <= 2:
        if isinstance(result, Machine):
            marks: dict[str, Any] = {
                "supports": result.alpha > 0,
                "queries": None if queries is None else floats(queries),
            }
            pictures["boundary"] = partial(draw.separators, scene, {"boundary": _separator(result)}, **marks)
        shared = result.point if isinstance(result, Overlap) and is_plain else None
        pictures["hulls"] = partial(draw.hulls, scene, None if shared is None else floats(shared))
        pictures["hard_and_soft"] = partial(_hard_and_soft, scene, result)
    if problem.feature_map and (size := problem.features.shape[1]) <= 3:
        names = [f"feature {number}" for number in range(1, size + 1)]
        plane = (floats(result.w), float(result.b)) if isinstance(result, Machine) else None
        pictures["lifted"] = partial(draw.lifted, _scene(problem.features, problem.classes, names), plane)
    return pictures


def line_pictures(
    lines: list[tuple[Numbers, Number]],
    points: Numbers | None,
    classes: Classes | None,
    names: list[str] | None,
    queries: Numbers | None,
) -> dict[str, Picture]:
    """Return the picture of candidate lines. Without points, the view spans the first one's margin."""
    w, b = lines[0]
    if len(w) > 2:
        return {}
    scene = _scene(np.empty((0, len(w))) if points is None else points, classes, names)
    if points is None:
        scene = replace(scene, landmarks=floats([w * (level - b) / (w @ w) for level in (b, -1, 1)]))
    separators = {f"line {n}": draw.flat(floats(w), float(b)) for n, (w, b) in enumerate(lines, 1)}
    new = None if queries is None else floats(queries)
    return {"lines": partial(draw.separators, scene, separators, queries=new)}


def _scene(points: Numbers, classes: Classes | None, names: list[str] | None) -> Scene:
    if classes is None:
        return Scene(floats(points), names)
    return Scene(floats(points), names, (classes.signs > 0).astype(np.intp), classes.labels)


def _separator(machine: Machine) -> draw.Separator:
    problem, b = machine.problem, float(machine.b)
    kernel = problem.kernel.source
    if isinstance(kernel, Kernel) and not problem.feature_map:
        return draw.Separator(
            lambda X: kernel(X, floats(problem.points)) @ floats(machine.coefficients) + b, _FINE
        )

    def decide(X: Floats) -> Floats:
        return np.array([_rough_value(machine, x) for x in X]) + b

    return draw.Separator(decide, _COARSE if problem.points.shape[1] == 2 else _FINE)


def _rough_value(machine: Machine, x: Floats) -> float:
    """Return w.phi(x) for a user's own function, or NaN where that is not defined."""
    problem, used = machine.problem, machine.alpha != 0
    try:
        with np.errstate(all="ignore"):
            if problem.feature_map:
                return float(floats(machine.w) @ floats(problem.feature_map.source(x)).ravel())
            row = [floats(problem.kernel.source(point, x)).item() for point in floats(problem.points[used])]
            return float(floats(machine.coefficients[used]) @ row)
    except (ValueError, ArithmeticError):
        return math.nan


def _hard_and_soft(scene: Scene, result: Machine | Overlap, ax: Axes) -> Axes:
    """Draw the hard margin, if there is one, with the soft margin at the problem's C or else at 1."""
    problem = result.problem
    C = Fraction(1) if problem.is_hard else problem.C
    solved = {"hard margin": math.inf, f"soft margin, C = {float(C):g}": C}
    machines = {name: solve(replace(problem, C=cost)) for name, cost in solved.items()}
    draw.separators(
        scene, {name: _separator(m) for name, m in machines.items() if isinstance(m, Machine)}, ax
    )
    if isinstance(machines["hard margin"], Overlap):
        ax.set_title("no hard margin exists")
    return ax
