"""LIBSVM's model files, checked both ways against its own programs."""

import shutil
import subprocess

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file, make_classification

import mixmargin as mm
from mixmargin import workflows
from mixmargin.io import read_table, save_libsvm

needs_libsvm = pytest.mark.skipif(not shutil.which("svm-train"), reason="needs LIBSVM's programs")

X, THREE = make_classification(160, 5, n_informative=4, n_redundant=0, n_classes=3, random_state=0)
X = X.round(4) * (np.abs(X) > 0.3)
TARGETS = {
    "three": np.array([7, -2, 3])[THREE],
    "first higher": np.where(THREE[0] == THREE, 1, -1),
    "first lower": np.where(THREE[0] == THREE, 0, 1),
    "number": X[:, 0] + np.sin(X[:, 1]),
}
TRAINING = slice(100)

MODEL = """svm_type c_svc
kernel_type rbf
gamma 0.5
nr_class 2
total_sv 2
rho 0.25
label 1 -1
nr_sv 1 1
SV
2 1:1
-2 2:1
"""


def run(folder, command):
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)


def their_answers(folder, y, probability):
    """Return svm-predict's answers on all rows, and its probabilities by class."""
    dump_svmlight_file(X, y, str(folder / "all"), zero_based=False)
    run(folder, f"svm-predict -b {int(probability)} all model answers")
    lines = (folder / "answers").read_text().splitlines()
    values = np.loadtxt(lines[probability:], ndmin=2)
    return values[:, 0], dict(zip(map(int, lines[0].split()[1:]), values.T[1:], strict=True))


def assert_same(model, answers, probabilities):
    np.testing.assert_allclose(model.predict(X), answers, atol=1e-4)
    for place, label in enumerate(model.classes_ if probabilities else ()):
        # LIBSVM stops coupling its probabilities at a tolerance of 0.005 / n_classes.
        np.testing.assert_allclose(model.predict_proba(X)[:, place], probabilities[label], atol=5e-3)


@needs_libsvm
@pytest.mark.parametrize(
    ("target", "options"),
    [
        *((target, f"-t {kernel}") for target in list(TARGETS)[:3] for kernel in (0, 2)),
        *((target, "-b 1") for target in list(TARGETS)[:3]),
        ("three", "-s 1 -t 1 -d 2 -r 1"),
        ("three", "-t 3 -g 0.05 -r -0.5"),
        ("first higher", "-s 2 -n 0.2"),
        ("number", "-s 3"),
        ("number", "-s 4 -t 0"),
    ],
)
def test_a_model_from_svm_train_predicts_as_svm_predict_does(tmp_path, target, options):
    dump_svmlight_file(X[TRAINING], TARGETS[target][TRAINING], str(tmp_path / "training"), zero_based=False)
    run(tmp_path, f"svm-train {options} training model")
    assert_same(mm.load(tmp_path / "model"), *their_answers(tmp_path, TARGETS[target], "-b" in options))


@needs_libsvm
@pytest.mark.parametrize(
    ("target", "model"),
    [
        ("three", mm.SVC(kernel="linear")),
        ("three", mm.SVC(probability=True)),
        ("three", mm.NuSVC(kernel="poly", degree=2, coef0=1)),
        ("first higher", mm.SVC(kernel="sigmoid", gamma=0.05)),
        ("first lower", mm.SVC(probability=True)),
        ("first higher", mm.OneClassSVM(nu=0.2)),
        ("number", mm.SVR()),
        ("number", mm.NuSVR(kernel="linear")),
    ],
)
def test_svm_predict_gives_our_answers_from_our_file(tmp_path, target, model):
    save_libsvm(model.fit(X[TRAINING], TARGETS[target][TRAINING]), tmp_path / "model")
    theirs = their_answers(tmp_path, TARGETS[target], getattr(model, "probability", False))
    assert_same(model, *theirs)
    mm.save(mm.load(tmp_path / "model"), tmp_path / "again.mm")
    assert_same(mm.load(tmp_path / "again.mm"), *theirs)


def test_a_feature_that_no_support_vector_has_still_counts_as_distance(tmp_path):
    (tmp_path / "model").write_bytes(MODEL.replace("\n", " \r\n").encode())
    # f = 2 exp(-d1 / 2) - 2 exp(-d2 / 2) - 1/4, at squared distances (0, 2) and (9, 11).
    values = mm.load(tmp_path / "model", n_features=3).decision_function([[1, 0, 0], [1, 0, 3]])
    np.testing.assert_allclose(values, 2 * np.exp([0, -4.5]) - 2 * np.exp([-1, -5.5]) - 0.25, rtol=1e-6)
    (tmp_path / "rows").write_text("1 1:1\n1 1:1 3:3\n")
    summary = workflows.predict(tmp_path / "model", tmp_path / "rows", tmp_path / "out.csv")
    assert list(read_table(tmp_path / "out.csv").column("prediction").cells()) == ["1", "-1"]
    assert summary.facts["accuracy"] == 0.5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MODEL[:-3], "ends too early"),
        (MODEL[:-7], "promises 2 support vectors"),
        (MODEL.replace("nr_sv 1 1", "nr_sv 1 9"), "nr_sv does not add up"),
        (MODEL.replace("nr_class 2", "nr_class 2000000000"), "rho must be followed by"),
        (MODEL.replace("0.25", "nan"), "rho must be followed by 1 number"),
        (MODEL.replace("rbf", "precomputed"), "'precomputed' is not supported"),
        (MODEL.replace("2:1", "0:1"), "a feature has the number 0"),
    ],
)
def test_an_unsound_libsvm_model_is_refused(tmp_path, text, message):
    (tmp_path / "model").write_text(text)
    with pytest.raises(ValueError, match=f"model is not a valid LIBSVM model: .*{message}"):
        mm.load(tmp_path / "model")


def test_what_libsvm_cannot_hold_is_refused(tmp_path):
    with pytest.raises(ValueError, match="classes are whole numbers"):
        save_libsvm(mm.SVC().fit(X, np.array(list("abc"))[THREE]), tmp_path / "model")
    with pytest.raises(ValueError, match="no kernel like"):
        save_libsvm(mm.SVC(kernel=2 * mm.kernels.RBF()).fit(X, THREE), tmp_path / "model")
    assert not list(tmp_path.iterdir())
