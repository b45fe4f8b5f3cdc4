"""EM iterations from the same start, against oneDAL and scikit-learn."""

import warnings
from collections.abc import Callable

import numpy as np
from sklearn import mixture
from sklearn.exceptions import ConvergenceWarning

import mixmargin as mm
from benchmarks.harness import OURS, Bench, close, peer

STEPS = 10
RIDGE = 1e-6
SHAPES = ("1000000x2 k8", "200000x16 k16", "50000x50 k10", "20000x128 k8")
#: Apart, a row belongs to one component. Overlapping, every row counts towards every component's moments.
LAYOUTS = {"apart": 1.0, "overlapping": 0.03}

Parameters = tuple[np.ndarray, np.ndarray, np.ndarray]


def run(bench: Bench) -> None:
    """Time ten iterations on blobs. scikit-learn runs only if oneDAL is absent, as it takes minutes."""
    warnings.simplefilter("ignore", ConvergenceWarning)
    daal = peer("daal4py")
    against = ["oneDAL" if daal else "scikit-learn"]
    for kind in ("full", "diag"):
        title = f"Ten EM iterations, {kind} covariances"
        with bench.table(title, against=against, answer="log-likelihood", check=close(1e-7)) as table:
            for shape in SHAPES:
                for layout, spread in LAYOUTS.items():
                    if bench.wants(case := f"{kind} {shape}, {layout}"):
                        X, start = _problem(bench, shape, spread, kind)
                        theirs, steps = _one_dal(daal, X, start) if daal else (None, STEPS)
                        jobs = {
                            OURS: _estimator(mm.GaussianMixture, X, start, steps, accelerate=False),
                            against[0]: theirs or _estimator(mixture.GaussianMixture, X, start, steps),
                        }
                        label = case.removeprefix(f"{kind} ") + (
                            "" if steps == STEPS else f" ({steps} steps)"
                        )
                        table.compare(label, jobs, measure=lambda fit, X=X: _log_likelihood(X, fit))


def _problem(bench: Bench, shape: str, spread: float, kind: str) -> tuple[np.ndarray, Parameters]:
    """Return blobs with their centres drawn together, and a start at one row of each."""
    X, y, _ = bench.data.load(f"blobs {shape}")
    K, d = y.max() + 1, X.shape[1]
    centres = np.array([X[y == k].mean(axis=0) for k in range(K)])
    X -= (1 - spread) * centres[y]
    means = spread * centres + 0.3 * np.array([X[y == k][0] - spread * centres[k] for k in range(K)])
    return X, (np.full(K, 1 / K), means, np.tile(np.eye(d), (K, 1, 1)) if kind == "full" else np.ones((K, d)))


def _estimator(estimator: type, X: np.ndarray, start: Parameters, steps: int, **options: bool) -> Callable:
    weights, means, identity = start
    model = estimator(
        len(weights), covariance_type="full" if identity.ndim == 3 else "diag", tol=0, max_iter=steps,
        reg_covar=RIDGE, weights_init=weights, means_init=means, precisions_init=identity, **options,
    )  # fmt: skip
    return lambda: (model.fit(X).weights_, model.means_, model.covariances_)


def _one_dal(daal: object, X: np.ndarray, start: Parameters) -> tuple[Callable, int]:
    """Return the job and its number of steps: oneDAL stops early once the likelihood stands still."""
    weights, means, identity = start
    storage, matrices = "full" if identity.ndim == 3 else "diagonal", [np.atleast_2d(c) for c in identity]

    def compute() -> object:
        solver = daal.em_gmm(
            len(weights), maxIterations=STEPS, accuracyThreshold=0.0, covarianceStorage=storage
        )
        return solver.compute(X, weights[None], means, matrices)

    def job() -> Parameters:
        result = compute()
        return result.weights[0], result.means, np.array(result.covariances).reshape(identity.shape)

    return job, int(compute().nIterations[0, 0])


def _log_likelihood(X: np.ndarray, fit: Parameters) -> float:
    """Return the mean log-likelihood of some of the rows, by scikit-learn."""
    weights, means, covariances = fit
    judge = mixture.GaussianMixture(len(weights), covariance_type="full" if covariances.ndim == 3 else "diag")
    judge.weights_, judge.means_ = weights, means
    full = covariances.ndim == 3
    judge.precisions_cholesky_ = (
        np.linalg.inv(np.linalg.cholesky(covariances)).mT if full else covariances**-0.5
    )
    return judge.score(X[:: len(X) // 10_000])
