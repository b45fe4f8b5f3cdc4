"""The passes over the data, once per device. Solvers reach rows only through them."""

from importlib.util import find_spec
from numbers import Integral

from mixmargin.arrays import Floats, Matrix
from mixmargin.backends.clustering import ClusterRows, Clusters, ClusterSample, Partition, Solution
from mixmargin.backends.cpu import duplicates
from mixmargin.backends.cpu.duplicates import DistinctRows
from mixmargin.backends.cpu.kmeans import CpuClusterRows
from mixmargin.backends.cpu.kmeans.rows import CpuClusterSample
from mixmargin.backends.cpu.memory import require_memory
from mixmargin.backends.cpu.mixture import RESOLUTION, Rows, Secants, rotate_to_common_axes, whiten
from mixmargin.backends.cpu.threads import Team, usable_cores
from mixmargin.backends.kinds import is_tensor
from mixmargin.backends.moments import MixtureData, MixtureRows

__all__ = [
    "RESOLUTION",
    "ClusterRows",
    "ClusterSample",
    "Clusters",
    "DistinctRows",
    "MixtureData",
    "MixtureRows",
    "Partition",
    "Secants",
    "Solution",
    "Team",
    "cluster_rows",
    "cluster_sample",
    "distinct_rows",
    "mixture_data",
    "open_device",
    "require_gpu_extra",
    "require_memory",
    "rotate_to_common_axes",
    "whiten",
]


def open_device(device: str, n_threads: int | None) -> Team:
    """Return the workers for one call of an estimator, to be used in a ``with`` block."""
    if n_threads is None:
        n_threads = usable_cores()
    elif isinstance(n_threads, bool) or not isinstance(n_threads, Integral) or n_threads < 1:
        raise ValueError(f"n_threads must be None or an integer >= 1, got {n_threads!r}")
    if device == "cpu":
        return Team(int(n_threads))
    if device != "cuda":
        raise ValueError(f"device={device!r} is not known; choose 'cpu' or 'cuda'")
    require_gpu_extra()
    from mixmargin.backends.cuda.card import Card

    return Card(int(n_threads))


def require_gpu_extra() -> None:
    """Refuse to go on without the packages that the GPU's passes need."""
    if missing := [name for name in ("torch", "triton", "greenlet") if find_spec(name) is None]:
        raise ImportError(
            f"device='cuda' needs {' and '.join(missing)}; install mixmargin with its gpu extra, as in "
            "pip install \".[gpu]\", or use device='cpu'"
        )


def distinct_rows(X: Matrix, team: Team) -> DistinctRows:
    """Group the equal rows, in an order that their values alone decide, on whichever device they lie."""
    if is_tensor(X):
        from mixmargin.backends.cuda.duplicates import distinct_rows

        return distinct_rows(X)
    return duplicates.distinct_rows(X, team)


def cluster_rows(X: Matrix, weights: Floats | None, team: Team) -> ClusterRows:
    """Return validated rows, dense or CSR, as the passes that k-means makes over them."""
    return CpuClusterRows(X, weights, team)


def cluster_sample(X: Floats, weights: Floats, team: Team) -> ClusterSample:
    """Return distinct rows as a sample for k-means, in the order given."""
    return CpuClusterSample(X, weights, team, is_complete=True)


def mixture_data(X: Floats, weights: Floats | None, team: Team) -> MixtureRows:
    """Return validated rows, with positive weights, as the passes that a mixture makes over them."""
    return Rows(X, weights, team)
