"""The E step and the M step, written out."""

import numpy as np

from mixmargin.arrays import Floats
from mixmargin.explain.exact import Numbers, denoise, dot, floats
from mixmargin.explain.mixtures.watching import Run, State
from mixmargin.explain.numerals import Writer, added, chain
from mixmargin.explain.page import Page, named, numbering

#: A longer sum shows its first terms and its last.
_MOST_TERMS = 8
_SHAPES = {
    "diag": "The covariances are diagonal, so only the diagonal of $S_k$ is kept.",
    "spherical": "The components are round, so each variance becomes the mean of the diagonal of $S_k$.",
    "tied": "The components share one covariance: the mean of the $S_k$, weighted by $N_k$.",
}


def spread_symbol(d: int, k: object) -> str:
    """Name a component's variance or covariance."""
    return rf"\sigma_{{{k}}}^2" if d == 1 else rf"\Sigma_{{{k}}}"


def write_parameters(page: Page, state: State, write: Writer) -> None:
    """Tabulate a mixture."""
    d = state.means.shape[1]
    page.table(
        numbering("component $k$", len(state.weights)),
        (r"weight $\pi_k$", page.cells(state.weights, write)),
        (r"mean $\mu_k$", page.cells(state.means, write)),
        *([(f"variance ${spread_symbol(d, 'k')}$", page.cells(state.covariances, write))] if d == 1 else []),
    )
    if d > 1:
        matrices = enumerate(state.covariances, 1)
        page.show(*(f"{spread_symbol(d, k)} = {page.vector(matrix, write)}" for k, matrix in matrices))


def write_expectation(page: Page, points: Numbers, state: State, write: Writer | None) -> None:
    """Give densities, responsibilities and the log-likelihood. With `write`, work one of each out too."""
    n = len(points)
    i = int(np.argmax((floats(points) != state.means[0]).any(axis=1)))  # One on the mean would show little.
    mixture = np.exp(state.log_densities)
    page.say("First, each component's density at each point, and the mixture's density $p$.")
    if write:
        _show_density(page, points[i], state.densities[i, 0], state, write)
    page.table(
        numbering("point $i$", n),
        ("$x_i$", page.cells(points, page.given)),
        *((f"$p_{{{k}}}(x_i)$", page.cells(column)) for k, column in enumerate(state.densities.T, 1)),
        (r"$p(x_i) = \sum_k \pi_k\,p_k(x_i)$", page.cells(mixture)),
        (r"$\ln p(x_i)$", page.cells(state.log_densities)),
    )
    page.say(
        "Then Bayes' rule gives the responsibility $r_{ik}$: the probability that point "
        "$i$ came from component $k$."
    )
    if write:
        pairs = zip(state.weights, state.densities[i], strict=True)
        terms = [rf"{write(weight)} \times {page.decimal(density)}" for weight, density in pairs]
        page.show(
            r"r_{ik} = \frac{\pi_k\,p_k(x_i)}{p(x_i)}",
            rf"r_{{{i + 1},1}} = \frac{{{terms[0]}}}{{{added(terms)}}} = "
            f"{page.decimal(state.responsibilities[i, 0])}",
        )
        page.say("Numbers are rounded only for show, so working from those shown may give other last digits.")
    if not mixture.all():
        page.say("Some densities are too small for a float, so the ratios were taken in logarithms.")
    write_responsibilities(page, points, state.responsibilities, page.decimal)
    logarithms = _sum([page.decimal(value) for value in state.log_densities])
    page.say(
        "The log-likelihood says how well these parameters explain the points. No iteration can lower it."
    )
    page.show(chain(r"\ln L", r"\sum_i \ln p(x_i)", logarithms, page.decimal(state.log_likelihood)))


def write_responsibilities(page: Page, points: Numbers, shares: Floats, write: Writer) -> None:
    """Tabulate responsibilities, with each point's likeliest component."""
    leaders = np.isclose(shares, shares.max(axis=1, keepdims=True), rtol=1e-12, atol=0)
    page.table(
        numbering("point $i$", len(points)),
        ("$x_i$", page.cells(points, page.given)),
        *((f"$r_{{i{k}}}$", page.cells(column, write)) for k, column in enumerate(shares.T, 1)),
        ("likeliest", [" or ".join(map(str, np.flatnonzero(row) + 1)) for row in leaders]),
    )


def _show_density(page: Page, point: Numbers, density: float, state: State, write: Writer) -> None:
    mean, covariance, d = state.means[0], state.covariances[0], len(point)
    name, result = f"p_1({', '.join(map(page.given, point))})", page.decimal(density)
    if d == 1:
        square, variance = f"({page.point(point)} - {page.operand(mean, write)})^2", write(covariance.item())
        page.show(
            r"p_k(x) = \frac{1}{\sqrt{2\*\pi\*\sigma_k^2}} \* "
            r"\exp\left(-\frac{(x - \mu_k)^2}{2\*\sigma_k^2}\right)",
            rf"{name} = \frac{{1}}{{\sqrt{{2\*\pi \times {variance}}}}} \* "
            rf"\exp\left(-\frac{{{square}}}{{2 \times {variance}}}\right) = {result}",
        )
        return
    offset = floats(point) - mean
    squared, volume = (
        page.decimal(v) for v in (offset @ np.linalg.solve(covariance, offset), np.linalg.det(covariance))
    )
    page.show(
        rf"p_k(x) = \frac{{\exp(-m / 2)}}{{\sqrt{{(2\*\pi)^{d} \det \Sigma_k}}}}, \quad "
        r"m = (x - \mu_k)^{\top}\,\Sigma_k^{-1}\,(x - \mu_k)",
        rf"{name} = \frac{{\exp(-{squared} / 2)}}{{\sqrt{{(2\*\pi)^{d} \times {volume}}}}} = {result}",
    )


def write_maximisation(
    page: Page, points: Numbers, shares: Floats, new: State, kind: str, write: Writer
) -> None:
    """Work out the counts, means, spreads and weights that responsibilities lead to."""
    (n, d), counts = points.shape, shares.sum(axis=0)
    components = list(enumerate(zip(shares.T, counts, strict=True)))

    def average(column: Floats, count: float, terms: list[str]) -> str:
        products = [rf"{write(share)} \times {term}" for share, term in zip(column, terms, strict=True)]
        return f"({_sum(products)}) / {page.decimal(count)}"

    page.say("The effective count $N_k$ is how many points' worth a component is responsible for.")
    page.show(
        r"N_k = \sum_i r_{ik}",
        *(chain(f"N_{{{k + 1}}}", _sum(list(map(write, r))), page.decimal(N)) for k, (r, N) in components),
    )
    page.say("Each mean moves to the average of the points, weighted by its responsibilities.")
    places = [page.operand(point, page.given) for point in points]
    page.show(
        r"\mu_k = \frac{1}{N_k} \* \sum_i r_{ik}\,x_i",
        *(
            chain(rf"\mu_{{{k + 1}}}", average(r, N, places), page.vector(new.means[k]))
            for k, (r, N) in components
        ),
    )
    page.say(f"Each {'co' * (d > 1)}variance is the weighted spread about the new mean, not the old one.")
    square = r"(x_i - \mu_k)^2" if d == 1 else r"(x_i - \mu_k)(x_i - \mu_k)^{\top}"
    is_free = kind == "full" or (d == 1 and kind != "tied")
    symbol = spread_symbol(d, "k") if is_free else "S_k"
    page.show(rf"{symbol} = \frac{{1}}{{N_k}} \* \sum_i r_{{ik}}\,{square}")
    if not is_free:
        page.say(_SHAPES[kind])
    for k, (r, N) in components:
        offsets = denoise(floats(points) - new.means[k], abs(new.means[k]))
        sums = dot(offsets.T * r, offsets)
        if d == 1:
            put_in = average(r, N, [f"({page.point(x)} - {page.operand(new.means[k])})^2" for x in points])
        else:
            _tabulate_offsets(page, k + 1, page.cells(r, write), offsets)
            put_in = f"{page.vector(sums, page.decimal)} / {page.decimal(N)}"
        result = f"{spread_symbol(d, k + 1)} = {page.vector(new.covariances[k])}"
        if is_free:
            page.show(result.replace(" = ", f" = {put_in} = ", 1))
        else:
            page.show(rf"S_{{{k + 1}}} = {put_in} = {page.vector(sums / N, page.decimal)}, \quad {result}")
    page.say("Each weight is the component's share of the points.")
    page.show(
        r"\pi_k = N_k / n",
        *(
            rf"\pi_{{{k + 1}}} = {page.decimal(N)} / {n} = {page.decimal(new.weights[k])}"
            for k, (_, N) in components
        ),
    )


def write_breakdown(page: Page, run: Run) -> None:
    """Say why EM cannot take its next M step."""
    page.step("EM breaks down")
    assert run.beyond is not None
    if run.empty:
        page.say(
            f"The points give {named('component', run.empty)} no responsibility to speak of, so the next M "
            "step would divide by an effective count of practically 0. Start nearer to the "
            "points, or with wider variances."
        )
        return
    cause = (
        "rests on a single value, so its variance"
        if run.beyond.means.shape[1] == 1
        else "rests on points that have no spread in some direction, so its variance in that direction"
    )
    page.say(
        f"The M step of iteration {max(run.states, default=0) + 1} collapses "
        f"{named('component', run.collapsed)}. Such a component {cause} falls to 0 and the likelihood grows "
        "without bound. That is a spike, not a fit: use more points, fewer components or another start. "
        "The step gives"
    )
    write_parameters(page, run.beyond, page.decimal)


def _tabulate_offsets(page: Page, k: int, shares: list[str], offsets: Floats) -> None:
    """List the points' offsets from a mean and, in a plane, the products that the covariance averages."""
    pairs = {"$u_1^2$": (0, 0), r"$u_1\*u_2$": (0, 1), "$u_2^2$": (1, 1)} if offsets.shape[1] == 2 else {}
    page.table(
        numbering("point $i$", len(offsets)),
        (f"$r_{{i{k}}}$", shares),
        (rf"$u = x_i - \mu_{{{k}}}$", page.cells(offsets)),
        *((heading, page.cells(offsets[:, a] * offsets[:, b])) for heading, (a, b) in pairs.items()),
    )


def _sum(terms: list[str]) -> str:
    return added(terms if len(terms) <= _MOST_TERMS else [*terms[:3], r"\dots", terms[-1]])
