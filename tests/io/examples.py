"""One small fitted model of each kind that can be saved, and rows to try it on."""

import numpy as np
import pandas as pd
from scipy import sparse

import mixmargin as mm
from mixmargin import workflows
from mixmargin.kernels import RBF, Polynomial
from mixmargin.prepare import Choice, Table

CLASSES = np.arange(45) % 3
# Spread by irrational steps rather than a generator, so that every NumPy gives the same rows.
X = (np.arange(1, 46)[:, None] * np.sqrt([2, 3, 5]) % 1 * 2.5 + 2 * np.eye(3)[CLASSES] + 1).round(3)
NAMES = np.array(["ash", "beech", "cedar"])[CLASSES]
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])
TABLE = FRAME.assign(soil=["clay", "sand", "", "clay", "loam"] * 9, remark=[f"tall {name}" for name in NAMES])
TABLE.loc[4, "b"] = np.nan
GRAM = X @ X.T


def _wide():
    features = sparse.csr_matrix((X.ravel(), np.arange(135) % 3 + 1, np.arange(46) * 3), shape=(45, 700))
    features += sparse.csr_matrix(np.pad(np.kron(np.eye(45), np.ones(12)), ((0, 0), (160, 0))))
    labels = Table.from_columns({"label": CLASSES})
    return Table("wide", labels.columns, labels.headings, sparse=features)


WIDE = _wide()

#: Each kind's name, how to fit it, and the rows that it takes.
EXAMPLES = {
    "kmeans": (lambda: mm.KMeans(3, random_state=0).fit(FRAME), FRAME),
    "gaussian": (lambda: mm.GaussianMixture(3, covariance_type="VEV", random_state=0).fit(X), X),
    "bayesian": (lambda: mm.BayesianGaussianMixture(n_components=3, random_state=0).fit(X), X),
    "mixture-search": (lambda: mm.GaussianMixtureSearch(range(2, 4), random_state=0).fit(FRAME), FRAME),
    "outlier-detector": (lambda: mm.MixtureOutlierDetector(0.2, random_state=0).fit(FRAME), FRAME),
    "svc": (lambda: mm.SVC(probability=True, class_weight={"ash": 2}).fit(FRAME, NAMES), FRAME),
    "svc-hard": (lambda: mm.SVC(C=np.inf, kernel=Polynomial(2) + 0.5 * RBF(1) * RBF(2)).fit(X, CLASSES), X),
    "svc-sparse": (lambda: mm.SVC(kernel="linear").fit(sparse.csr_matrix(X), CLASSES > 0), X),
    "svc-precomputed": (lambda: mm.SVC(kernel="precomputed").fit(GRAM, CLASSES), GRAM),
    "svc-search": (lambda: mm.SVCSearch(C=[1, 10], gamma=[0.1, 1], cv=3).fit(X, CLASSES), X),
    "nu-svc": (lambda: mm.NuSVC(kernel="poly").fit(X, CLASSES), X),
    "svr": (lambda: mm.SVR().fit(X, X[:, 0]), X),
    "nu-svr": (lambda: mm.NuSVR(kernel="sigmoid", gamma=0.01).fit(X, X[:, 0]), X),
    "one-class": (lambda: mm.OneClassSVM(nu=0.2).fit(X), X),
    "cluster": (lambda: workflows.cluster(TABLE, k=2, log=True).model, TABLE),
    "outliers": (lambda: workflows.outliers(TABLE, rate=0.2).model, TABLE),
    "classify": (
        lambda: workflows.classify(TABLE.assign(tree=NAMES), "tree", choice=Choice(text=["remark"])).model,
        TABLE,
    ),
    "classify-libsvm": (lambda: workflows.classify(WIDE).model, WIDE),
}

_METHODS = ("predict", "predict_proba", "decision_function", "score_samples", "transform")


def answers(model, rows):
    """Return all that a model says of the rows, as lists."""
    if hasattr(model, "apply"):
        inputs = model.preparation.transform(rows if isinstance(rows, Table) else Table.from_columns(rows))
        inner = {f"estimator.{name}": values for name, values in answers(model.estimator, inputs).items()}
        return inner | {"predict": model.predict(rows).tolist()}
    return {name: getattr(model, name)(rows).tolist() for name in _METHODS if hasattr(model, name)}
