import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from mixmargin import SVC


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_small_wide_sparse_table_is_never_laid_out_densely(kernel, n_classes):
    n_rows, width = 450, 50_000
    X = sparse.random_array((n_rows, width), density=0.002, format="csr", rng=0) / 10
    y = np.arange(n_rows) % n_classes
    model = SVC(kernel=kernel, gamma=1.0, n_threads=1).fit(X, y)  # Compiling takes memory too.
    tracemalloc.start()
    try:
        model.fit(X, y)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < n_rows * width  # An eighth of the dense table.
    K = model.kernel_(X, X)
    expected = SVC(kernel="precomputed").fit(K, y).decision_function(K)
    assert_allclose(model.decision_function(X), expected, atol=1e-9)
