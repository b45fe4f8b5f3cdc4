import _thread
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from mixmargin import SVC, SVR, NuSVC, NuSVR, OneClassSVM
from tests.svm.reference import two_clouds

X, y = two_clouds(20, 2, 3)


def spoiled(array, value):
    copy = np.array(array, dtype=float)
    copy.flat[3] = value
    return copy


@pytest.mark.parametrize("estimator", [SVC, NuSVC, SVR, NuSVR])
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((spoiled(X, np.nan), y), "NaN"),
        ((spoiled(X, np.inf), y), "infinity"),
        ((X, spoiled(y, np.nan)), "NaN"),
        ((X[:0], y[:0]), "0 sample"),
        ((X, y[1:]), "X has 20 rows, y has 19"),
        ((X, y, spoiled(y, -1)), "negative in row 3"),
        ((X, y, np.ones(5)), "one weight per row"),
        ((X, y, np.zeros(20)), "zero"),
        ((1e200 * X, y), "rescale"),
    ],
)
def test_bad_data_is_named(estimator, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        estimator().fit(*arguments)


@pytest.mark.parametrize("kernel", ["linear", "poly"])
def test_a_kernel_that_overflows_is_named(kernel):
    with pytest.raises(ValueError, match="overflows"):
        SVC(kernel=kernel, gamma=1).fit(1e200 * X, y)


@pytest.mark.parametrize(
    "options",
    [
        {"C": 0},
        {"C": np.nan},
        {"C": "1"},
        {"gamma": -1},
        {"gamma": "big"},
        {"kernel": "gaussian"},
        {"degree": 1.5},
        {"tol": 0},
        {"max_iter": -2},
        {"cache_size": 0},
        {"class_weight": "even"},
        {"class_weight": {0: -1}},
        {"decision_function_shape": "x"},
        {"probability": "yes"},
        {"device": "tpu"},
        {"n_threads": 0},
    ],
)
def test_a_bad_parameter_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        SVC(**options).fit(X, y)


@pytest.mark.parametrize(
    "model", [NuSVC(nu=0), NuSVR(nu=1.5), OneClassSVM(nu=-1), SVR(epsilon=-1), NuSVR(C=np.inf)]
)
def test_a_bad_nu_epsilon_or_c_is_named(model):
    with pytest.raises(ValueError, match=r"^(nu|epsilon|C) must be"):
        model.fit(X, y)


def test_one_class_is_named():
    with pytest.raises(ValueError, match="only one class, 'a'"):
        SVC().fit(X, ["a"] * 20)
    with pytest.raises(ValueError, match="two or more classes with positive weight"):
        SVC().fit(X, y, sample_weight=y)


def test_a_matrix_that_is_no_kernel_is_refused():
    with pytest.raises(ValueError, match="not symmetric"):
        SVC(kernel="precomputed").fit(spoiled(X @ X.T, 99), y)
    with pytest.raises(ValueError, match="square"):
        SVC(kernel="precomputed").fit(X, y)
    with pytest.raises(ValueError, match="returned shape"):
        SVC(kernel=lambda A, B: A).fit(X, y)


def test_a_failed_fit_leaves_the_last_model():
    model = SVC().fit(X, y)
    before = model.decision_function(X)
    with pytest.raises(ValueError, match="one class"):
        model.fit(np.ones((5, 7)), np.ones(5))
    assert_array_equal(model.decision_function(X), before)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_inputs_are_left_alone(kernel):
    unsorted = sparse.csr_array((X[:, ::-1].ravel(), np.tile([1, 0], 20), 2 * np.arange(21)))
    weights, frozen = np.arange(20.0), X.copy()
    frozen.flags.writeable = weights.flags.writeable = False
    from_dense, from_sparse = (SVC(kernel=kernel).fit(rows, y, weights) for rows in (frozen, unsorted))
    assert_array_equal(from_dense.predict(frozen), from_sparse.predict(unsorted))
    assert unsorted.indices[:2].tolist() == [1, 0]


@pytest.mark.parametrize("n_classes", [2, 5])
def test_ctrl_c_ends_a_fit_and_its_threads(n_classes):
    rows, _ = two_clouds(60_000, 20, 0)
    labels = np.arange(60_000) % n_classes
    SVC().fit(rows[:3000], labels[:3000] > 0)  # Compile first: the compiler's callbacks swallow Ctrl-C.
    model = SVC(C=1e4, max_iter=500_000, n_threads=2)
    threading.Timer(0.2, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(rows, labels)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("mixmargin")]
    assert not hasattr(model, "classes_")
