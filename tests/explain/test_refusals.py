"""Bad input gets an error that names the cause, and a problem too large to read is refused."""

import numpy as np
import pytest

from mixmargin import explain

X, Y = [[0, 1], [-1, 3], [1, 3]], [-1, 1, 1]
MANY = np.broadcast_to(0.5, (10**7, 2))


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        ("svm", {"X": MANY, "y": Y}, "10,000,000 points and the limit for a worked solution is 30"),
        ("em", {"X": MANY, "n_components": 2}, "limit for a worked solution is 30"),
        ("kmeans", {"X": range(31), "n_clusters": 2}, "31 points and the limit"),
        ("line", {"X": MANY, "w": [1, 1]}, "limit for a worked solution is 30"),
        ("kernel", {"kernel": "rbf", "points": MANY}, "limit for a worked solution is 30"),
        ("kernel", {"gram": np.eye(31)}, "limit for a worked solution is 30"),
        ("svm", {"X": np.eye(7).tolist(), "y": [1] * 6 + [0]}, "7 dimensions and the limit .* is 6"),
        ("em", {"X": range(20), "means": range(7)}, "7 clusters and the limit .* is 6"),
        ("em", {"X": [0, 1], "means": [0], "iterations": 10**9}, "limit .* is 1,000"),
        ("svm", {"X": X, "y": Y, "kernel": "poly", "degree": 10**9}, "limit .* is 100"),
        ("svm", {"X": [10**7, 10**7 + 1], "y": [1, -1], "kernel": "sqrt(2) * x.z", "C": 1}, "cannot resolve"),
        ("svm", {"X": X, "y": [1, 1, 1]}, "exactly two classes"),
        ("svm", {"X": X, "y": [1, -1]}, "2 labels but there are 3 points"),
        ("svm", {"X": X, "y": [1, np.nan, 0]}, "missing label"),
        ("svm", {"X": [[0, 1], [2]], "y": [1, -1]}, "differ in length"),
        ("svm", {"X": [0, np.nan], "y": [1, -1]}, "finite numbers"),
        ("svm", {"X": [0, "1/0"], "y": [1, -1]}, "finite numbers, but holds '1/0'"),
        ("svm", {"X": [0, "1e400"], "y": [1, -1]}, "outside the limits"),
        ("svm", {"X": X, "y": Y, "C": 0}, "C must be positive"),
        ("svm", {"X": X, "y": Y, "C": 1, "hard": True}, "only one of the two"),
        ("svm", {"X": X, "y": Y, "degree": 2}, "degree applies only to a kernel named 'poly'"),
        ("svm", {"X": X, "y": Y, "kernel": "cubic"}, "kernel must be"),
        ("svm", {"X": X, "y": Y, "kernel": "x1 - z1"}, "no kernel"),
        ("svm", {"X": X, "y": Y, "alpha": [1, 2]}, "3 numbers, one for each point"),
        ("svm", {"X": X, "y": Y, "queries": [1, 2, 3]}, "needs 2 coordinates"),
        ("svm", {"X": X, "y": Y, "feature_map": "(x1, x3)"}, "x3 is unknown"),
        ("svm", {"X": X, "y": Y, "feature_map": "1 / x1"}, "undefined"),
        ("em", {"X": [0, 1]}, "give the starting means"),
        ("em", {"X": [0, 1], "means": [0, 1], "variances": [1, 0]}, "must be positive"),
        ("em", {"X": [0, 1], "means": [0, 1], "variances": [1, 1, 1]}, "for 2 components"),
        ("em", {"X": [0, 1], "means": [0, 1], "weights": [0.5, 0.6]}, "add up to 1"),
        ("em", {"X": [0, 1], "responsibilities": [[1, 1], [0, 1]]}, "sum to 1"),
        (
            "em",
            {"X": [0, 1], "means": [0, 1], "variances": [1, 2], "covariance_type": "tied"},
            "not of the type",
        ),
        ("kmeans", {"X": [0, 1], "centres": [0, 1, 2]}, "3 centres but only 2 points"),
        ("line", {"w": [0, 0]}, "no line"),
        ("kernel", {"kernel": "rbf", "x": [1]}, "both points"),
        ("kernel", {"gram": [[1, 2]]}, "square"),
        ("kernel", {"kernel": "rbf", "x": 1, "z": 2, "probe": [1, 2]}, "give the points or the matrix"),
        ("kernel", {"kernel": "rbf", "points": [1, 2], "terms": 3}, "give x and z"),
        ("kernel", {"kernel": "rbf", "x": 1, "z": 2, "n_features": 4}, "cannot be 4"),
        ("line", {"lines": [([1], 0)], "b": 2}, "b belongs with w"),
    ],
)
def test_the_error_names_the_cause(function, arguments, message):
    with pytest.raises(ValueError, match=message):
        getattr(explain, function)(**arguments)


@pytest.mark.parametrize(
    "formula",
    [
        "open('made', 'w')",
        "x.tofile('made')",
        "x.__class__",
        "[1 for _ in x]",
        "'text'",
        "9^9^9^9",
        "((((2^99)^99)^99)^99)^99",
        "exp(exp(exp(exp(9))))",
        "sqrt(-1)",
        "(1 + x.z",
        "(" * 199 + "x" + ")" * 300,
    ],
)
def test_a_formula_is_arithmetic_and_nothing_else(formula, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match="formula"):
        explain.kernel(formula, [1], [2])
    assert not list(tmp_path.iterdir())
