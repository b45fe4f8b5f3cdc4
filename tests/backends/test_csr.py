"""The one-pass check of CSR matrices, against a plain one."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from mixmargin.backends import is_clean_csr


@given(st.integers(0, 10_000), st.sampled_from(["indices", "indptr", "data", None]), st.integers(-2, 9))
def test_a_matrix_is_clean_exactly_if_it_is_well_formed_canonical_and_finite(seed, part, value):
    random = np.random.default_rng(seed)
    X = sparse.csr_array(np.eye(6, 5) + (random.random((6, 5)) < 0.3) * (random.random((6, 1)) < 0.7))
    if part:
        array = getattr(X, part)
        array[random.integers(len(array))] = [np.nan, np.inf, 1][value % 3] if part == "data" else value
    rows = [X.indices[a:b].tolist() for a, b in zip(X.indptr[:-1], X.indptr[1:], strict=True)]
    expected = (
        (X.indptr[0], X.indptr[-1]) == (0, len(X.data))
        and (np.diff(X.indptr) >= 0).all()
        and all(row == sorted(set(row) & set(range(5))) for row in rows)
        and np.isfinite(X.data).all()
    )
    assert is_clean_csr(X) == expected
