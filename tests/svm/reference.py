"""Slow, obvious references: Gram matrices in extended precision, Clarabel, and a certificate of our own."""

from typing import NamedTuple

import clarabel
import numpy as np
from scipy import sparse

from mixmargin import kernels


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else np.asarray(matrix)


def naive_gram(kernel, X, Z):
    X, Z = dense(X).astype(np.longdouble), dense(Z).astype(np.longdouble)
    match kernel:
        case kernels.Sum():
            return naive_gram(kernel.k1, X, Z) + naive_gram(kernel.k2, X, Z)
        case kernels.Product():
            return naive_gram(kernel.k1, X, Z) * naive_gram(kernel.k2, X, Z)
        case kernels.Scaled():
            return kernel.factor * naive_gram(kernel.kernel, X, Z)
        case kernels.RBF():
            return np.exp(-kernel.gamma * np.array([((Z - x) ** 2).sum(axis=1) for x in X]))
        case kernels.Polynomial():
            return (kernel.gamma * (X @ Z.T) + kernel.coef0) ** kernel.degree
        case kernels.Sigmoid():
            return np.tanh(kernel.gamma * (X @ Z.T) + kernel.coef0)
    return X @ Z.T


def solve_dual(K, targets, lower, upper, groups=None, sums=(0.0,)):
    """Return Clarabel's maximiser of t'b - b'Kb/2 in a box with each group's sum given, and the maximum."""
    n, K = len(targets), np.asarray(K, dtype=float)
    groups = np.zeros(n) if groups is None else groups
    equalities = np.array([groups == g for g in range(len(sums))], dtype=float)
    limits = np.r_[upper, -lower]
    box = np.r_[np.eye(n), -np.eye(n)][np.isfinite(limits)]
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-11
    result = clarabel.DefaultSolver(
        sparse.csc_array(np.triu(K)),
        -np.asarray(targets, dtype=float),
        sparse.csc_array(np.r_[equalities, box]),
        np.r_[sums, limits[np.isfinite(limits)]],
        [clarabel.ZeroConeT(len(sums)), clarabel.NonnegativeConeT(box.shape[0])],
        settings,
    ).solve()
    return np.array(result.x), -result.obj_val


def coefficients(model, n_rows):
    """Return a single machine's signed coefficient for every training row."""
    beta = np.zeros(n_rows)
    beta[model.support_] = dense(model.dual_coef_)[0]
    return beta


class Verdict(NamedTuple):
    primal: float
    dual: float
    violation: float

    @property
    def relative_gap(self):
        return (self.primal - self.dual) / self.primal


def judge(model, X, y, bounds):
    """Measure a two-class model from its public attributes alone."""
    signs, beta = np.where(y == model.classes_[1], 1, -1), coefficients(model, len(y))
    X, alpha = dense(X).astype(np.longdouble), np.abs(beta)
    assert (beta * signs >= 0).all()
    assert (alpha <= bounds * (1 + 1e-12)).all()
    assert abs(beta.sum()) <= 1e-10 * alpha.sum()
    if model.kernel_ == kernels.Linear():
        w, combination = dense(model.coef_)[0].astype(np.longdouble), beta @ (X - X.mean(axis=0))
        f, primal_norm, dual_norm = X @ w, w @ w, combination @ combination
    else:
        f = naive_gram(model.kernel_, X, X[model.support_]) @ beta[model.support_]
        primal_norm = dual_norm = beta @ f
    margins = signs * (f + model.intercept_[0])
    scores = signs * (1 - margins)
    has_room, is_used = alpha < bounds * (1 - 1e-12), alpha > 0
    can_rise, can_fall = np.where(signs > 0, has_room, is_used), np.where(signs > 0, is_used, has_room)
    return Verdict(
        float(primal_norm / 2 + np.sum(bounds * np.maximum(0, 1 - margins))),
        float(alpha.sum() - dual_norm / 2),
        float(scores[can_rise].max() - scores[can_fall].min()),
    )


def two_clouds(n_rows, width, distance, seed=0):
    y = np.arange(n_rows) % 2
    return np.random.default_rng(seed).normal(size=(n_rows, width)) + y[:, None] * distance / width**0.5, y
