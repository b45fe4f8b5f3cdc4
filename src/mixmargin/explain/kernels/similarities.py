"""`kernel`: a kernel's value at two points, the feature space behind it, and whether it is a kernel."""

from functools import partial
from typing import Any

import numpy as np

from mixmargin.explain import inputs
from mixmargin.explain.exact import Numbers, dot, floats
from mixmargin.explain.functions import FeatureMap, Similarity
from mixmargin.explain.kernels import features
from mixmargin.explain.kernels.features import X, Z
from mixmargin.explain.kernels.validity import write_tests
from mixmargin.explain.numerals import chain
from mixmargin.explain.page import Page, numbering
from mixmargin.explain.solution import Picture, Solution
from mixmargin.kernels import RBF, Kernel
from mixmargin.parameters import check_integer
from mixmargin.plot import worked_kernels as draw

MOST_TERMS, MOST_COORDINATES = 200, 10**9
_LENGTHS = (1, 2, 3, 5, 10, 20)


def kernel(
    kernel: Any = None,
    x: Any = None,
    z: Any = None,
    *,
    points: Any = None,
    gram: Any = None,
    probe: Any = None,
    feature_map: Any = None,
    n_features: int | None = None,
    terms: Any = None,
    degree: int | None = None,
    gamma: Any = None,
    coef0: Any = None,
    sigma: Any = None,
    digits: int = 4,
) -> Solution:
    """Work out a kernel's value and its feature map, or test whether a function is a kernel.

    Parameters
    ----------
    kernel : str, Kernel or callable
        As in `svm`, with `degree`, `gamma`, `coef0` or `sigma` if it is given by name.
    x, z : array-like of shape (d,)
        Two points at which to evaluate it.
    points : array-like of shape (n, d) or (n,)
        Points on which to test its Gram matrix.
    gram : array-like of shape (n, n)
        A matrix to test, in place of a kernel and points.
    probe : array-like of shape (n,)
        A vector v, for which v'Kv is worked out.
    feature_map : str or callable
        A map whose dot product at x and z is set beside the kernel's value.
    n_features : int
        The number of coordinates, for the feature space's dimension without any point.
    terms : int or sequence of int
        Lengths at which to cut the Gaussian's series.
    digits : int
        Decimal places.

    Examples
    --------
    >>> kernel("(1 + x.z)^2", [1, 2], [3, 1]).value
    36.0
    """
    page = Page("A kernel", digits)
    if (x is None) != (z is None):
        raise ValueError("a kernel's value needs both points, x and z; to test it on a set, pass points=")
    if x is None and (feature_map is not None or terms is not None):
        raise ValueError("a feature map and the Gaussian's series are worked out at two points; give x and z")
    if probe is not None and gram is None and points is None:
        raise ValueError("a probe multiplies a Gram matrix; give the points or the matrix")
    if gram is not None:
        inputs.one_of(gram=gram, kernel=kernel, points=points, x=x)
        return _test(page, _read_gram(gram), probe, None, {})
    if kernel is None and (feature_map is None or points is not None):
        raise ValueError("give a kernel, a Gram matrix, or a feature map with the points x and z")
    if x is None and points is None and n_features is None:
        raise ValueError(
            "give two points x and z, points to test the kernel on, or the number of coordinates"
        )

    values: dict[str, Any] = {}
    pictures: dict[str, Picture] = {}
    given = {"degree": degree, "gamma": gamma, "coef0": coef0, "sigma": sigma}
    similarity = None if kernel is None else Similarity.read(kernel, **given)
    if x is not None:
        x = inputs.read_vector(x, "x")
        if n_features not in (None, len(x)):
            raise ValueError(f"x has {len(x)} coordinates, so the number of them cannot be {n_features}")
        inputs.require_small(n_features := len(x), "dimensions")
        z = inputs.read_vector(z, "z", len(x), "coordinate of x")
        values = _write_pair(page, similarity, x, z, feature_map, terms)
        if similarity and isinstance(similarity.source, Kernel):
            pictures["profile"] = partial(_profile, similarity.source, floats(x), floats(z))
    if similarity and n_features is not None:
        inputs.require_small(
            check_integer("n_features", n_features, at_least=1), "dimensions", MOST_COORDINATES
        )
        values |= features.write_dimension(page, similarity, n_features)
        if not values:
            raise ValueError(
                "the dimension alone is worked out only for linear, polynomial and Gaussian kernels"
            )
    if similarity is None or points is None:
        return Solution(page, values, pictures)
    rows = inputs.read_points(points, "points")
    return _test(page, similarity.gram(rows, rows), probe, (similarity, rows), values)


def _write_pair(
    page: Page, kernel: Similarity | None, x: Numbers, z: Numbers, feature_map: Any, terms: Any
) -> dict[str, Any]:
    page.step("The value" if kernel else "The points")
    page.show(rf"{X} = {page.point(x)}, \quad {Z} = {page.point(z)}")
    values = {}
    if kernel:
        values["value"] = value = kernel.gram(x[None], z[None])[0, 0]
        page.say("The kernel is ", kernel.describe(page), ".")
        page.show(chain(f"k({X}, {Z})", *kernel.work_out(page, x, z), page.both(value)))
    if feature_map is not None:
        values |= features.write_given_map(page, FeatureMap.read(feature_map), x, z)
    elif kernel:
        values |= features.write_feature_map(page, kernel, x, z)
    if values.keys() >= {"value", "feature_product"}:
        both = np.array([values["value"], values["feature_product"]])
        values["agrees"] = not dot(both, np.array([1, -1]))
        page.say(
            "That is the kernel's value, which the kernel reached without building the "
            "features: the kernel trick."
            if values["agrees"]
            else "That is not the kernel's value, so this map does not belong to this kernel."
        )
    if kernel and isinstance(kernel.source, RBF):
        lengths = [
            check_integer("terms", each, at_least=1)
            for each in np.ravel(_LENGTHS if terms is None else terms)
        ]
        inputs.require_small(max(*lengths, len(lengths)), "terms", MOST_TERMS)
        values |= features.write_series(page, kernel.source, x, z, lengths)
    elif terms is not None:
        raise ValueError("terms cuts the series of the Gaussian kernel, and applies to no other")
    return {"value": values.get("feature_product")} | values


def _read_gram(gram: Any) -> Numbers:
    inputs.require_small(len(np.atleast_1d(np.asarray(gram, dtype=object))), "points")
    matrix = inputs.read_array(gram, "gram")
    if matrix.shape != (len(matrix), len(matrix)):
        raise ValueError(f"a Gram matrix is square, but this one has shape {matrix.shape}")
    return matrix


def _test(
    page: Page, gram: Numbers, probe: Any, origin: tuple[Similarity, Numbers] | None, values: dict[str, Any]
) -> Solution:
    page.step("The Gram matrix")
    is_proven = False
    if origin:
        similarity, points = origin
        is_proven = isinstance(similarity.source, Kernel) and similarity.source.is_psd
        page.say(
            "The function is ",
            similarity.describe(page),
            f". Its Gram matrix is $K_{{ij}} = k({X}_i, {X}_j)$.",
        )
        page.table(numbering("point $i$", len(points)), (f"${X}_i$", page.cells(points, page.given)))
    page.matrix("$K_{ij}$", [page.cells(row, page.given) for row in gram])
    probe = None if probe is None else inputs.read_vector(probe, "probe", len(gram), "point")
    values = values | write_tests(page, gram, probe, is_proven=is_proven)
    return Solution(page, values, {"eigenvalues": partial(draw.spectrum, values["eigenvalues"])})


def _profile(kernel: Kernel, x: Any, z: Any, ax: Any) -> Any:
    """Draw the kernel as its second point moves along the line from x through z."""
    t = np.linspace(-2, 3, 200)
    labels = {"xlabel": "t (x is at 0, and z at 1)", "ylabel": "k(x, x + t (z - x))"}
    return draw.marked_curve(t, kernel(x[None], x + t[:, None] * (z - x))[0], (1, kernel(x, z)), labels, ax)
