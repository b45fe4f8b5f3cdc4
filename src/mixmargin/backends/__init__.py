"""The passes over the data, once per device. Solvers reach rows only through them."""

from numbers import Integral

from mixmargin.arrays import Floats, Matrix
from mixmargin.backends.clustering import ClusterRows, Clusters, ClusterSample, Partition, Solution
from mixmargin.backends.cpu.duplicates import DistinctRows, distinct_rows
from mixmargin.backends.cpu.kmeans import CpuClusterRows
from mixmargin.backends.cpu.kmeans.rows import CpuClusterSample
from mixmargin.backends.cpu.memory import require_memory
from mixmargin.backends.cpu.mixture import RESOLUTION, Rows, Secants, rotate_to_common_axes, whiten
from mixmargin.backends.cpu.threads import Team, usable_cores
from mixmargin.backends.moments import MixtureData

__all__ = [
    "RESOLUTION",
    "ClusterRows",
    "ClusterSample",
    "Clusters",
    "DistinctRows",
    "MixtureData",
    "Partition",
    "Secants",
    "Solution",
    "Team",
    "cluster_rows",
    "cluster_sample",
    "distinct_rows",
    "mixture_data",
    "open_device",
    "require_memory",
    "rotate_to_common_axes",
    "whiten",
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


def cluster_sample(X: Floats, weights: Floats, team: Team) -> ClusterSample:
    """Return distinct rows as a sample for k-means, in the order given."""
    return CpuClusterSample(X, weights, team, is_complete=True)


def mixture_data(X: Floats, weights: Floats | None, team: Team) -> MixtureData:
    """Return validated rows, with positive weights, as the passes that a mixture makes over them."""
    return Rows(X, weights, team)
