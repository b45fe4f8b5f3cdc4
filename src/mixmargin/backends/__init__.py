"""The passes over the data, once per device. Solvers reach rows only through them."""

from numbers import Integral

from mixmargin.arrays import Floats, Matrix
from mixmargin.backends.clustering import ClusterRows, Clusters, ClusterSample, Partition, Solution
from mixmargin.backends.cpu.duplicates import DistinctRows, distinct_rows
from mixmargin.backends.cpu.kmeans import CpuClusterRows
from mixmargin.backends.cpu.threads import Team, usable_cores

__all__ = [
    "ClusterRows",
    "ClusterSample",
    "Clusters",
    "DistinctRows",
    "Partition",
    "Solution",
    "Team",
    "cluster_rows",
    "distinct_rows",
    "open_device",
]


def open_device(device: str, n_threads: int | None) -> Team:
    """Return the workers for one call of an estimator, to be used in a ``with`` block."""
    if device != "cpu":
        raise ValueError(f"device={device!r} is not available: this version runs on device='cpu' only")
    if n_threads is None:
        return Team(usable_cores())
    if isinstance(n_threads, bool) or not isinstance(n_threads, Integral) or n_threads < 1:
        raise ValueError(f"n_threads must be None or an integer >= 1, got {n_threads!r}")
    return Team(int(n_threads))


def cluster_rows(X: Matrix, weights: Floats | None, team: Team) -> ClusterRows:
    """Return validated rows, dense or CSR, as the passes that k-means makes over them."""
    return CpuClusterRows(X, weights, team)
