"""The two tests that a kernel's Gram matrix must pass: symmetry, and no negative eigenvalue."""

import math
from typing import Any

import numpy as np
import sympy

from mixmargin.explain.exact import Numbers, denoise, dot, floats, is_rational, tidied, tidy
from mixmargin.explain.numerals import chain, monomial
from mixmargin.explain.page import Page
from mixmargin.kernels import check_kernel

#: Nobody solves the characteristic equation of a larger matrix by hand.
_MOST_IN_POLYNOMIAL = 4
#: Rounding could have given the wrong sign to an eigenvalue below this share of the largest.
_DOUBTFUL = 1e-12
_V = r"\mathbf{v}"
_FORM = rf"{_V}^{{\top}} K\,{_V}"


def write_tests(page: Page, gram: Numbers, probe: Numbers | None, *, is_proven: bool) -> dict[str, Any]:
    """Test a Gram matrix. `is_proven` says that its kernel is known to be valid on any points."""
    check, is_exact = check_kernel(floats(gram)), is_rational(gram)
    symmetric = bool((gram == gram.T).all()) if is_exact else check.symmetric
    page.step("The symmetry test")
    if symmetric:
        page.say("A dot product is symmetric, and so is this matrix: $K_{ij} = K_{ji}$ throughout.")
    else:
        i, j = np.unravel_index(abs(gram - gram.T).argmax(), gram.shape)
        page.say(
            f"A dot product is symmetric, but row {i + 1}, column {j + 1} holds ${page.given(gram[i, j])}$ "
            f"while row {j + 1}, column {i + 1} holds ${page.given(gram[j, i])}$."
        )

    page.step("The eigenvalue test")
    eigenvalues, psd = check.eigenvalues, check.psd
    if is_exact and abs(eigenvalues[0]) <= _DOUBTFUL * abs(eigenvalues).max():
        # By Descartes' rule, no root is negative just if the signs alternate.
        psd = all(c * (-1) ** k >= 0 for k, c in enumerate(_characteristic((gram + gram.T) / 2)))
    elif is_exact:
        psd = bool(eigenvalues[0] > 0)
    cleaned = denoise(eigenvalues, abs(eigenvalues).max() / 100)
    eigenvalues = cleaned if psd else np.r_[eigenvalues[0], cleaned[1:]]
    if is_exact:
        determinant = tidy(sympy.Matrix(gram).det("domain-ge"))
    else:
        determinant = math.prod(eigenvalues.tolist()) if symmetric else float(np.linalg.det(floats(gram)))
    page.say(
        rf"For dot products, ${_FORM}$ is the squared length of $\sum_i v_i\,\phi(\mathbf{{x}}_i)$. It "
        "cannot be negative, so no eigenvalue can."
        + r" These are the eigenvalues of the symmetric part, $(K + K^{\top}) / 2$."
        * (not symmetric)
    )
    if is_exact and symmetric and (n := len(gram)) <= _MOST_IN_POLYNOMIAL:
        terms = ((c, monomial([r"\lambda"], [n - k])) for k, c in enumerate(_characteristic(gram)))
        page.show(rf"\det(\lambda\*I - K) = {page.combination(terms, page.given)} = 0")
    page.show(rf"\text{{eigenvalues}} = {page.vector(eigenvalues)}", rf"\det K = {page.given(determinant)}")
    values = {"gram": gram, "symmetric": symmetric, "eigenvalues": eigenvalues, "determinant": determinant}
    if probe is None and check.violating_vector is not None:
        page.say("The least eigenvalue is negative, and its eigenvector shows the fault:")
        probe = check.violating_vector
    if probe is not None:
        image = dot(gram, probe)
        values["quadratic_form"] = form = dot(probe, image)
        page.show(rf"{_V} = {page.point(probe)}, \quad K\,{_V} = {page.point(image)}",
                  chain(_FORM, page.products(probe, image), page.given(form)))  # fmt: skip

    page.step("The verdict")
    if not (symmetric and psd):
        fault = "has a negative eigenvalue" if symmetric else "is not symmetric"
        page.say(
            f"Not a valid kernel: the Gram matrix {fault}. One such set of points is enough to refute it."
        )
    elif is_proven:
        page.say(
            "The matrix is symmetric and positive semidefinite. This kernel is valid, "
            "so it passes on any points."
        )
    else:
        page.say(
            "The matrix is symmetric and positive semidefinite, as a valid kernel's must be. That is no "
            "proof: a kernel has to pass on every set of points."
        )
    return values | {"psd": psd, "valid": symmetric and psd}


def _characteristic(matrix: Numbers) -> Numbers:
    """Return the coefficients of det(t I - matrix), the highest power's first."""
    return tidied(sympy.Matrix(matrix).charpoly().all_coeffs())
