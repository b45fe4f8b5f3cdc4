"""The 50/50 points: where two components of a mixture are equally likely."""

from itertools import combinations, product

import numpy as np

from mixmargin.arrays import Floats
from mixmargin.explain.exact import denoise
from mixmargin.explain.mixtures.watching import Run, State
from mixmargin.explain.page import Page
from mixmargin.prepare.wording import counted


def even_points(state: State, first: int, second: int) -> Floats:
    """Return the points at which two components are equally likely, on the line through their means.

    Along a line, the difference of their log densities is a quadratic. With one coordinate the line is
    the whole axis, so these are all such points. If the means coincide, it runs along the first axis.
    """
    pair = [first, second]
    origin, direction = state.means[first], state.means[second] - state.means[first]
    if not direction.any():
        direction[0] = np.sqrt(state.covariances[first, 0, 0])
    precisions, offsets = np.linalg.inv(state.covariances[pair]), origin - state.means[pair]
    heights = np.linalg.slogdet(state.covariances[pair])[1] - 2 * np.log(state.weights[pair])
    ours, theirs = (
        np.array([direction @ P @ direction, 2 * direction @ P @ offset, offset @ P @ offset + height])
        for P, offset, height in zip(precisions, offsets, heights, strict=True)
    )
    # Equal variances that differ in their last digits would put a second point absurdly far away.
    roots = np.roots(denoise(ours - theirs, 1e3 * abs(ours)))
    steps = np.unique(roots[np.isreal(roots)].real)[:, None] * direction
    points = denoise(origin + steps, abs(origin))
    return points[np.argsort(points[:, 0])]


def write_even_points(page: Page, run: Run) -> None:
    """List the 50/50 points of each pair, for the first parameters and the last."""
    K, d = run.states[max(run.states)].means.shape
    page.step("The 50/50 points")
    page.say(
        r"Components $j$ and $k$ are equally likely where $\pi_j\,p_j(x) = \pi_k\,p_k(x)$. "
        "Taking logarithms, this must be the same for both:"
    )
    page.show(
        r"\frac{(x - \mu_k)^2}{\sigma_k^2} + \ln \sigma_k^2 - 2 \ln \pi_k"
        if d == 1
        else r"(x - \mu_k)^{\top}\,\Sigma_k^{-1}\,(x - \mu_k) + \ln \det \Sigma_k - 2 \ln \pi_k"
    )
    numbers, rows = sorted({min(run.states), max(run.states)}), []
    if d == 1:
        page.say(f"For components 1 and 2, {_when(numbers[0])}:")
        page.show(" = ".join(_side(page, run.states[numbers[0]], k) for k in (0, 1)))
    page.say(
        f"The equation is quadratic, or linear if the {'co' * (d > 1)}variances are equal. "
        "These are its solutions"
        + " on the line through the two means, or along the first axis if those coincide" * (d > 1)
        + "."
        + " A third component may be likelier than both there." * (K > 2)
    )
    for t, (j, k) in product(numbers, combinations(range(K), 2)):
        state = run.states[t]
        are_twins = all(
            np.array_equal(part[j], part[k]) for part in (state.weights, state.means, state.covariances)
        )
        places = page.cells(even_points(state, j, k)) or ["everywhere" if are_twins else "nowhere"]
        rows += [(_when(t), f"{j + 1} and {k + 1}", place) for place in places]
    page.table(*zip(("when", "components", "$x$"), zip(*rows, strict=True), strict=True))


def _when(number: int) -> str:
    return f"after {counted(number, 'iteration')}" if number else "at the start"


def _side(page: Page, state: State, k: int) -> str:
    """Write -2 ln(pi_k p_k(x)), less its constant, for a component on a line."""
    variance, weight = page.decimal(state.covariances[k].item()), page.decimal(state.weights[k])
    return rf"\frac{{(x - {page.operand(state.means[k])})^2}}{{{variance}}} + \ln {variance} - 2 \ln {weight}"
