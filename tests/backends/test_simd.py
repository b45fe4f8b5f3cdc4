import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mixmargin.backends.cpu import simd

both_precisions = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@numba.njit
def exp2_and_log(x):
    out = np.empty((2, len(x)), x.dtype)
    for i in range(0, len(x), simd.WIDE_BYTES // x.itemsize):
        simd.store(out, (0, i), simd.exp2(simd.load_wide(x, i)))
        simd.store(out, (1, i), simd.log(simd.load_wide(x, i)))
    return out


@numba.njit
def assorted(x):
    v = simd.load(x, 0)
    mixed = simd.where((v > 0) & (v != 0.5), simd.sqrt(abs(v)), simd.fma(-v, 2, simd.lane_numbers(v)) / 4)
    out = simd.aligned_empty(simd.REGISTER_BYTES // x.itemsize, x.dtype)
    simd.store(out, 0, simd.minimum(1 - mixed, 0.9))
    first_largest = simd.lowest_bit(simd.bits(v == simd.largest(v)))
    return out, simd.total(v), simd.smallest(v), first_largest


@both_precisions
def test_exp2_is_within_two_units_in_the_last_place(dtype):
    x = np.linspace(-79, 60, 1 << 16).astype(dtype)
    assert_allclose(exp2_and_log(x)[0], np.exp2(x.astype(np.longdouble)), rtol=2 * np.finfo(dtype).eps)


@pytest.mark.parametrize(("dtype", "floor"), [(np.float32, 2.0**-80), (np.float64, 2.0**-900)])
def test_exp2_is_exact_at_zero_and_stops_above_the_denormals(dtype, floor):
    x = np.resize([0, -1e4, -np.inf, -3], 64).astype(dtype)
    assert_array_equal(exp2_and_log(x)[0, :4], [1, floor, floor, 0.125])


@both_precisions
def test_log_is_within_three_units_in_the_last_place(dtype):
    x = np.r_[np.geomspace(1e-37, 1e37, 1 << 15), np.linspace(0.5, 2, 1 << 15)].astype(dtype)
    assert_allclose(exp2_and_log(x)[1], np.log(x.astype(np.longdouble)), rtol=3 * np.finfo(dtype).eps)


@both_precisions
def test_operators_and_reductions_agree_with_numpy(dtype):
    x = np.random.default_rng(0).normal(size=simd.REGISTER_BYTES // np.dtype(dtype).itemsize).astype(dtype)
    out, total, smallest, first_largest = assorted(x)
    mixed = np.where(x > 0, np.sqrt(abs(x)), (np.arange(len(x)) - 2 * x) / 4)
    assert_allclose(out, np.minimum(1 - mixed, 0.9), atol=1e-6)
    assert_allclose(total, x.sum(), atol=1e-5)
    assert (smallest, first_largest) == (x.min(), x.argmax())
    assert out.ctypes.data % 64 == 0
