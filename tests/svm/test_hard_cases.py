"""Inputs of kinds that have broken SVM fits in public reports.

Expected values come from an invariance, from a closed form, or (the literals marked
"QP") from an interior-point solution of the primal problem. RandomState is used
because its streams never change, and those literals depend on them.
"""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from mixmargin import SVC, SVR, OneClassSVM


def blobs(centers, size, seed=0):
    """Return `size` unit-variance rows around each center, and their group numbers."""
    centers = np.asarray(centers, dtype=float)
    y = np.repeat(np.arange(len(centers)), size)
    noise = np.random.RandomState(seed).randn(len(y), centers.shape[1])
    return centers[y] + noise, y


def hinge(model, X, y):
    """Return the summed hinge loss of a two-class model."""
    return np.maximum(0, 1 - (2 * y - 1) * model.decision_function(X)).sum()


def wide_indices(X):
    """Return X as a CSR array with 64-bit index arrays."""
    S = sparse.csr_array(X)
    S.indices, S.indptr = S.indices.astype(np.int64), S.indptr.astype(np.int64)
    return S


# Scale and conditioning


def test_svc_linear_one_huge_column():
    """A column 1e5 times wider than the others still gives the optimal plane."""
    X, y = blobs([[0, 0, 0], [1, 1, 1]], 100)
    X[:, 0] *= 1e5
    model = SVC(kernel="linear").fit(X, y)
    objective = 0.5 * (model.coef_**2).sum() + hinge(model, X, y)
    assert_allclose(objective, 111.0404, rtol=1e-3)  # QP


def test_svc_rbf_timestamp_offset():
    """Shifting a column to epoch seconds leaves RBF decision values unchanged."""
    X, y = blobs([[0, 0], [3, 0]], 50)
    T = X + np.array([1.7e9, 0])
    near = SVC(gamma=0.5).fit(X, y).decision_function(X)
    assert_allclose(SVC(gamma=0.5).fit(T, y).decision_function(T), near, atol=1e-2)


def test_svc_poly_large_constant_column():
    """Rows separable on one column stay separable beside a large constant column."""
    X = np.column_stack([[-3.0, -2, -1, 1, 2, 3], np.full(6, 3e4)])
    model = SVC(kernel="poly", degree=2, gamma=1.0).fit(X, [0, 0, 0, 1, 1, 1])
    assert_allclose(model.decision_function(X), X[:, 0], atol=1e-2)


def test_svr_poly_uncentered_features():
    """A cubic kernel with coef0 on uncentered features reaches the optimal fit."""
    rng = np.random.RandomState(0)
    X = rng.uniform(10, 20, (80, 2))
    y = np.sin(X[:, 0] / 2) + 0.1 * X[:, 1] + 0.3 * rng.randn(80)
    model = SVR(kernel="poly", degree=3, gamma=0.5, coef0=1.0, C=100).fit(X, y)
    loss = np.maximum(0, np.abs(model.predict(X) - y) - 0.1).sum()
    assert_allclose(loss, 11.2085, rtol=1e-2)  # QP


def test_svc_huge_c_overlapping_classes():
    """With C=1e8 on overlapping classes the fit ends, at the least hinge loss."""
    X, y = blobs([[0, 0], [1, 1]], 50)
    model = SVC(kernel="linear", C=1e8).fit(X, y)
    assert_allclose(hinge(model, X, y), 54.7866, rtol=1e-3)  # QP


def test_svc_huge_c_conflicting_duplicates():
    """Each point labelled two to one lands on the margin of its majority label."""
    points, majority = blobs([[0, 0], [0, 0]], 6)
    X, y = np.tile(points, (3, 1)), np.r_[majority, majority, 1 - majority]
    model = SVC(gamma=1.0, C=1e8).fit(X, y)
    assert_allclose(model.decision_function(points), 2 * majority - 1, atol=1e-2)


def test_svr_tiny_target_units():
    """Scaling y, C and epsilon by 1e-6 scales the predictions by 1e-6."""
    X = np.random.RandomState(0).uniform(-3, 3, (80, 1))
    y = np.sin(X[:, 0])
    tiny = SVR(C=1e-6, epsilon=1e-7).fit(X, 1e-6 * y)
    assert_allclose(1e6 * tiny.predict(X), SVR().fit(X, y).predict(X), atol=2e-2)


def test_svc_indefinite_kernel():
    """An indefinite sigmoid kernel ends at a point that meets the KKT conditions."""
    X, y = blobs([[0, 0], [2, 2]], 40)
    model = SVC(kernel="sigmoid", gamma=2.0, coef0=1.0, C=10).fit(X, y)
    alpha = np.zeros(len(y))
    alpha[model.support_] = np.abs(model.dual_coef_[0])
    margin = (2 * y - 1) * model.decision_function(X)
    assert_allclose(model.dual_coef_.sum(), 0, atol=1e-8)
    assert margin[alpha < 10 - 1e-8].min() > 0.99
    assert margin[alpha > 1e-8].max() < 1.01


# Weights, sparse input, probabilities


def test_svc_support_indices_with_zero_weights():
    """support_ indexes the rows passed to fit, also when some weights are zero."""
    X, y = blobs([[0, 0], [3, 3]], 20)
    model = SVC().fit(X, y, sample_weight=np.tile([0.0, 1.0], 20))
    assert_allclose(X[model.support_], model.support_vectors_)


def test_svc_class_with_zero_total_weight():
    """A class with no weight is never predicted and the others keep their labels."""
    X, y = blobs([[0, 0], [10, 0], [0, 10]], 15)
    model = SVC(gamma=0.1).fit(X, y, sample_weight=1.0 * (y != 0))
    assert_array_equal(model.predict(X[y != 0]), y[y != 0])
    assert 0 not in model.predict(X)


def test_svr_default_gamma_ignores_zero_weight_rows():
    """A far row of weight zero does not change a fit with gamma='scale'."""
    X = np.random.RandomState(0).uniform(-3, 3, (60, 1))
    y = np.sin(2 * X[:, 0])
    weight = np.r_[np.ones(60), 0]
    model = SVR().fit(np.vstack([X, [[1e3]]]), np.r_[y, 0], sample_weight=weight)
    assert_allclose(model.predict(X), SVR().fit(X, y).predict(X), atol=2e-2)


def test_svc_sparse_64_bit_indices():
    """Sparse input with 64-bit indices gives the same model as dense input."""
    X, y = blobs([[0, 0], [3, 3]], 20)
    got = SVC().fit(wide_indices(X), y).decision_function(wide_indices(X))
    assert_allclose(got, SVC().fit(X, y).decision_function(X), atol=1e-2)


def test_svc_one_sparse_row_matches_batch():
    """A sparse row gets the same decision value alone as it does in a batch."""
    X, y = blobs([[0] * 6, [1] * 6], 15)
    S = sparse.csr_array(np.maximum(X - 0.5, 0))
    model = SVC().fit(S, y)
    alone = [model.decision_function(S[[i]])[0] for i in range(30)]
    assert_allclose(alone, model.decision_function(S), atol=1e-8)


def test_svc_predict_agrees_with_predict_proba():
    """predict returns the class to which predict_proba gives the most mass."""
    X, y = blobs([[0, 0], [0, 0], [0, 0], [1, 1]], 30)
    model = SVC(probability=True, random_state=0).fit(X, y == 3)
    likeliest = model.classes_[model.predict_proba(X).argmax(axis=1)]
    assert_array_equal(model.predict(X), likeliest)


def test_one_class_nu_bounds_training_outliers():
    """At most a fraction nu of the training rows are predicted to be outliers."""
    X, _ = blobs([[0] * 8], 200)
    model = OneClassSVM(nu=0.05, gamma=0.5).fit(X)
    assert (model.predict(X) == -1).mean() <= 0.05
    assert model.predict(np.full((1, 8), 50.0))[0] == -1
