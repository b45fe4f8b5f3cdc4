"""The feature space behind a kernel: an explicit map, its dimension, and the Gaussian's series."""

import math
from itertools import accumulate
from typing import Any

import numpy as np

from mixmargin.explain.exact import Number, Numbers, dot, recognise, root, tidied
from mixmargin.explain.functions import FeatureMap, Similarity
from mixmargin.explain.inputs import LIMITS
from mixmargin.explain.numerals import added, chain, coordinates, monomial
from mixmargin.explain.page import Page, numbering
from mixmargin.explain.polynomials import expand
from mixmargin.kernels import RBF, Linear, Polynomial
from mixmargin.prepare.wording import counted

X, Z = r"\mathbf{x}", r"\mathbf{z}"


def write_feature_map(page: Page, kernel: Similarity, x: Numbers, z: Numbers) -> dict[str, Any]:
    """Read the map off the expansion sum_m c_m x^m z^m, if the kernel has a short one with every c_m > 0."""
    d, terms = len(x), expand(kernel.expression, len(x), arguments=2)
    if not terms or len(terms) > LIMITS["features"] or any(p[:d] != p[d:] or c < 0 for p, c in terms.items()):
        return {}
    page.step("The explicit feature map")
    symbols = [*coordinates(d), *coordinates(d, "z")]
    page.say(
        r"Multiply the kernel out. Each term is a function of $\mathbf{x}$ times the same "
        r"function of $\mathbf{z}$."
    )
    page.show(
        f"k({X}, {Z}) = " + page.combination((c, monomial(symbols, powers)) for powers, c in terms.items())
    )
    page.say(
        r"Those functions are the coordinates of $\phi$, each with the square root of its term's coefficient."
    )
    features = {powers[:d]: root(c) for powers, c in terms.items()}
    names = [f"${page.combination([(c, monomial(symbols[:d], powers))])}$" for powers, c in features.items()]
    images = (tidied([c * math.prod(point**powers) for powers, c in features.items()]) for point in (x, z))
    return _write_images(page, ("feature", names), *images) | {"dimension": len(terms)}


def write_given_map(page: Page, feature_map: FeatureMap, x: Numbers, z: Numbers) -> dict[str, Any]:
    """Apply a user's map to both points."""
    page.step("The given feature map")
    page.say(r"The feature map $\phi$ is ", feature_map.describe(), ".")
    images = feature_map.images(np.array([x, z]))
    return _write_images(page, numbering("feature", images.shape[1]), *images)


def _write_images(page: Page, names: tuple[str, Any], left: Numbers, right: Numbers) -> dict[str, Any]:
    products, total = tidied(left * right), dot(left, right)
    columns = {rf"$\phi({X})$": left, rf"$\phi({Z})$": right, "product": products}
    page.table(names, *((heading, page.cells(values, page.given)) for heading, values in columns.items()))
    page.show(chain(rf"\phi({X}) \cdot \phi({Z})", added(map(page.given, products)), page.given(total)))
    return {"phi_x": left, "phi_z": right, "products": products, "feature_product": total}


def write_dimension(page: Page, kernel: Similarity, d: int) -> dict[str, Any]:
    """Count the features of a standard kernel."""
    source = Polynomial(1, coef0=0) if isinstance(kernel.source, Linear) else kernel.source
    if not isinstance(source, Polynomial | RBF) or not source.is_psd or not source.gamma:
        return {}
    page.step("The dimension of the feature space")
    if isinstance(source, RBF):
        page.say("It is infinite: the Gaussian's series has a feature for every power of the coordinates.")
        return {"dimension": math.inf}
    p, size, is_pure = source.degree, source.dimension(d), source.coef0 == 0
    page.say(
        f"There is a feature for each monomial of degree {'exactly' if is_pure else 'at most'} $p = {p}$ in "
        f"the point's $d = {d}$ coordinate{'s' * (d > 1)}."
    )
    rule = r"\frac{(d + p - 1)!}{(d - 1)!\,p!}" if is_pure else r"\frac{(d + p)!}{d!\,p!}"
    page.show(chain(rule, rf"\frac{{{d + p - is_pure}!}}{{{d - is_pure}!\,{p}!}}", str(size)))
    if size > d:
        page.say(f"The kernel does the work of {size:,} features with {counted(d, 'coordinate')}.")
    return {"dimension": size}


def write_series(page: Page, kernel: RBF, x: Numbers, z: Numbers, lengths: list[int]) -> dict[str, Any]:
    """Sum the Gaussian's power series to each of some lengths."""
    page.step("The Gaussian's series")
    gamma: Number = recognise(float(kernel.gamma))
    decay, growth = float(gamma * (x @ x + z @ z)), float(2 * gamma * (x @ z))
    page.say(
        rf"Here $\gamma = 1 / (2\*\sigma^2) = {page.given(gamma)}$. Multiply out $\lVert {X} - {Z}\rVert^2$, "
        "and expand the one factor that has both points in it:"
    )
    page.show(
        rf"k({X}, {Z}) = \exp(-\gamma\,(\lVert {X}\rVert^2 + \lVert {Z}\rVert^2)) "
        rf"\sum_m \frac{{(2\*\gamma\,{X} \cdot {Z})^m}}{{m!}}",
        rf"k({X}, {Z}) = \exp(-{page.given(recognise(decay))}) "
        rf"\sum_m \frac{{{page.base(recognise(growth), page.given)}^m}}{{m!}}, \quad m = 0, 1, 2, \dots",
    )
    sums = np.array(list(accumulate(_term(decay, growth, m) for m in range(max(lengths)))))[
        np.subtract(lengths, 1)
    ]
    page.table(("terms", map(str, lengths)), ("partial sum", page.cells(sums)))
    page.say("Term $m$ is a polynomial kernel of degree $m$, so the Gaussian holds every degree at once.")
    return {"gamma": gamma, "terms": lengths, "partial_sums": sums}


def _term(decay: float, growth: float, m: int) -> float:
    """Return exp(-decay) growth^m / m!, in logarithms so that no part overflows."""
    if growth == 0:
        return math.exp(-decay) * (m == 0)
    return math.copysign(1, growth) ** m * math.exp(m * math.log(abs(growth)) - math.lgamma(m + 1) - decay)
