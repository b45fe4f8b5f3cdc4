"""LIBSVM's model files, as ``svm-train`` writes them and ``svm-predict`` reads them.

LIBSVM's decision value for the classes i < j is ``sum(coefficient * k(x, sv)) - rho``, and votes for i
when positive. Our attributes have the same layout, except that with two classes a positive value is
the second class. Its features count from 1: feature j is column j - 1.
"""

import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from mixmargin.arrays import Floats, Matrix, used_columns
from mixmargin.io.libsvm_data import parse_lines
from mixmargin.io.streams import PathLike, open_output
from mixmargin.kernels import RBF, Kernel, Linear, Polynomial, Sigmoid
from mixmargin.svm import SVC, SVR, NuSVC, NuSVR, OneClassSVM
from mixmargin.svm.one_vs_one import pair_values

SIGNATURE = b"svm_type "

_MACHINES: dict[str, Any] = {
    "c_svc": SVC,
    "nu_svc": NuSVC,
    "one_class": OneClassSVM,
    "epsilon_svr": SVR,
    "nu_svr": NuSVR,
}
#: Each kernel's class, our name for it, and the parameters that the file gives.
_KERNELS: dict[str, tuple[type[Kernel], str, tuple[str, ...]]] = {
    "linear": (Linear, "linear", ()),
    "polynomial": (Polynomial, "poly", ("degree", "gamma", "coef0")),
    "rbf": (RBF, "rbf", ("gamma",)),
    "sigmoid": (Sigmoid, "sigmoid", ("gamma", "coef0")),
}


def save_libsvm(model: Any, path: PathLike) -> None:
    """Write a fitted SVM for ``svm-predict``. It needs one of LIBSVM's kernels, and whole-number classes."""
    text = "".join(f"{line}\n" for line in _lines(getattr(model, "best_estimator_", model)))
    with open_output(path) as stream:
        stream.write(text.encode())


def _lines(model: Any) -> Iterator[str]:
    machine = next((name for name, kind in _MACHINES.items() if type(model) is kind), None)
    if machine is None:
        raise ValueError(f"a LIBSVM file holds a bare SVM, not a {type(model).__name__}; use mixmargin.save")
    check_is_fitted(model)
    kernel = next((name for name, (kind, *_) in _KERNELS.items() if type(model.kernel_) is kind), None)
    if kernel is None:
        raise ValueError(f"LIBSVM has no kernel like {model.kernel!r}; use mixmargin.save")
    vectors = sparse.csr_matrix(model.support_vectors_, dtype=np.float64)
    n_classes = len(model.classes_) if is_classifier(model) else 2
    sign = -1 if is_classifier(model) and n_classes == 2 else 1
    coefficients = sign * sparse.csr_matrix(model.dual_coef_).toarray()

    yield from (f"svm_type {machine}", f"kernel_type {kernel}")
    yield from (f"{name} {getattr(model.kernel_, name):.17g}" for name in _KERNELS[kernel][2])
    yield from (f"nr_class {n_classes}", f"total_sv {vectors.shape[0]}")
    yield f"rho {_spaced(-sign * model.intercept_)}"
    if is_classifier(model):
        yield from (f"label {_spaced(_whole_labels(model.classes_))}", f"nr_sv {_spaced(model.n_support_)}")
        if model.probability:
            yield from (f"probA {_spaced(model.probA_)}", f"probB {_spaced(model.probB_)}")
    yield "SV"
    indices, values = (vectors.indices + 1).tolist(), vectors.data.tolist()
    for row, weights in enumerate(coefficients.T):
        span = slice(*vectors.indptr[row : row + 2])
        yield " ".join([_spaced(weights), *map("{}:{!r}".format, indices[span], values[span])])


def _spaced(values: Any) -> str:
    return " ".join(map(repr, np.asarray(values).tolist()))


def _whole_labels(classes: Any) -> list[int]:
    try:
        labels = np.asarray(classes, np.float64)
    except ValueError:
        labels = np.array([math.nan])
    if not ((labels == np.round(labels)) & (np.abs(labels) < 2**31)).all():
        raise ValueError(f"LIBSVM's classes are whole numbers, not {classes.tolist()}; use mixmargin.save")
    return labels.astype(int).tolist()


def read_libsvm_model(text: str, n_features: int | None) -> Any:
    """Return the estimator in a model file's text, or raise ValueError."""
    head, *rest = re.split(r"\nSV[ \t]*\n", text, maxsplit=1)
    body = "".join(rest)
    # Only the last line's end shows that its last number is whole.
    if not rest or (body and not body.endswith("\n")):
        raise ValueError("it ends too early, or without a line end")
    header = {words[0]: words[1:] for words in map(str.split, head.splitlines()) if words}

    def numbers(name: str, count: int, *, whole: bool = False) -> Any:
        values = np.array(header.get(name, []), np.float64)
        is_valid = (np.abs(values) < 2**31) & (values == np.round(values)) if whole else np.isfinite(values)
        if len(values) != count or not is_valid.all():
            raise ValueError(f"{name} must be followed by {count} {'whole ' * whole}number(s)")
        return values.astype(int) if whole else values

    machine, kernel = (" ".join(header.get(name, [])) for name in ("svm_type", "kernel_type"))
    if machine not in _MACHINES or kernel not in _KERNELS:
        raise ValueError(f"svm_type {machine[:20]!r} with kernel_type {kernel[:20]!r} is not supported")
    kind, our_name, wanted = _KERNELS[kernel]
    parameters = {name: numbers(name, 1, whole=name == "degree").item() for name in wanted}
    model = _MACHINES[machine](kernel=our_name, **parameters)
    model.kernel_ = kind(**parameters)

    n_classes, n_vectors = (numbers(name, 1, whole=True).item() for name in ("nr_class", "total_sv"))
    if n_classes < 2 or (n_classes > 2 and not is_classifier(model)):
        raise ValueError(f"nr_class cannot be {n_classes}")
    model.intercept_ = -numbers("rho", n_classes * (n_classes - 1) // 2)
    model.dual_coef_, model.support_vectors_ = _vectors(body.splitlines(), n_vectors, n_classes, n_features)
    model.n_features_in_ = model.support_vectors_.shape[1]
    model.n_support_ = np.array([n_vectors])
    if is_classifier(model):
        model.classes_ = numbers("label", n_classes, whole=True)
        model.n_support_ = numbers("nr_sv", n_classes, whole=True)
        if model.n_support_.min() < 0 or model.n_support_.sum() != n_vectors:
            raise ValueError("nr_sv does not add up to total_sv")
        if len(set(model.classes_)) < n_classes:
            raise ValueError("a label occurs twice")
        model.probability = "probA" in header
        n_sigmoids = model.probability * len(model.intercept_)
        model.probA_, model.probB_ = numbers("probA", n_sigmoids), numbers("probB", n_sigmoids)
        if n_classes == 2:
            _point_to_the_larger_label(model)
    if machine == "one_class":
        model.offset_ = -model.intercept_
    if kernel == "linear":
        model.coef_ = _normals(model)
    return model


def _normals(model: Any) -> Matrix:
    """Return w for each machine: the support vectors, weighted by their coefficients in it."""
    weights = model.dual_coef_
    if len(weights) > 1:
        identity = sparse.identity(weights.shape[1], format="csc")
        weights = pair_values(lambda segment, some: identity[:, segment] @ some, model.n_support_, weights).T
    numbers, columns = used_columns(model.support_vectors_)
    normals = sparse.csr_matrix(weights) @ columns
    normals.sort_indices()
    parts = (normals.data, numbers[normals.indices], normals.indptr)
    return sparse.csr_matrix(parts, (normals.shape[0], model.n_features_in_))


def _vectors(
    lines: list[str], n_vectors: int, n_classes: int, n_features: int | None
) -> tuple[Floats, Matrix]:
    """Return the coefficients, of shape (n_classes - 1, n_vectors), and the support vectors."""
    words = [line.split(maxsplit=n_classes - 1) for line in lines if line.strip()]
    if len(words) != n_vectors or any(len(line) < n_classes - 1 for line in words):
        raise ValueError(f"it promises {n_vectors} support vectors, each with {n_classes - 1} coefficient(s)")
    coefficients = np.array([line[: n_classes - 1] for line in words], np.float64).reshape(-1, n_classes - 1)
    features, _ = parse_lines([f"0 {' '.join(line[n_classes - 1 :])}\n" for line in words])
    if not np.isfinite(coefficients).all() or (features.indices == 0).any():
        raise ValueError("a coefficient is not finite, or a feature has the number 0")
    widest = int(features.indices.max(initial=1))
    if n_features is not None and n_features < widest:
        raise ValueError(f"it uses feature {widest}, beyond n_features={n_features}")
    parts = (features.data, features.indices - 1, features.indptr)
    return np.ascontiguousarray(coefficients.T), sparse.csr_matrix(parts, (n_vectors, n_features or widest))


def _point_to_the_larger_label(model: Any) -> None:
    """Put two classes in rising order, with positive values for the second.

    More classes keep the file's order, since that decides tied votes.
    """
    if model.classes_[0] < model.classes_[1]:
        model.dual_coef_, model.intercept_ = -model.dual_coef_, -model.intercept_
        return
    model.probB_ = -model.probB_
    order = np.roll(np.arange(model.n_support_.sum()), -model.n_support_[0])
    model.dual_coef_, model.support_vectors_ = model.dual_coef_[:, order], model.support_vectors_[order]
    model.classes_, model.n_support_ = model.classes_[::-1].copy(), model.n_support_[::-1].copy()
