"""The passes over the data, once per device. Solvers reach rows only through them."""

from collections.abc import Callable
from typing import Any, overload

from mixmargin.arrays import Floats, Matrix
from mixmargin.backends.clustering import (
    ClusterArray,
    ClusterRows,
    Clusters,
    ClusterSample,
    Partition,
    Solution,
)
from mixmargin.backends.cpu import duplicates
from mixmargin.backends.cpu.csr import is_clean_csr
from mixmargin.backends.cpu.duplicates import DistinctRows
from mixmargin.backends.cpu.kmeans import CpuClusterRows
from mixmargin.backends.cpu.kmeans.rows import CpuClusterSample
from mixmargin.backends.cpu.mixture import Rows
from mixmargin.backends.cpu.threads import Team
from mixmargin.backends.devices import has_card, open_device, require_gpu_extra
from mixmargin.backends.kinds import is_dask, is_tensor
from mixmargin.backends.moments import MixtureData, MixtureRows
from mixmargin.backends.parts import mapped
from mixmargin.backends.parts.base import Parts
from mixmargin.backends.parts.kmeans import PartedClusterRows
from mixmargin.backends.parts.mixture import PartedRows
from mixmargin.memory import require_memory

__all__ = [
    "ClusterRows",
    "ClusterSample",
    "Clusters",
    "MixtureData",
    "MixtureRows",
    "Partition",
    "Parts",
    "Solution",
    "Team",
    "cluster_rows",
    "cluster_sample",
    "distinct_rows",
    "in_parts",
    "is_clean_csr",
    "map_rows",
    "mixture_data",
    "open_device",
    "place",
    "require_gpu_extra",
    "require_memory",
    "sample_data",
]

#: On a sample of fewer cells, the host ends a pass before a GPU would have been told of it.
_CARD_SAMPLE_CELLS = 1 << 17


def distinct_rows(X: Matrix, team: Team) -> DistinctRows:
    """Group the equal rows, in an order that their values alone decide, on whichever device they lie."""
    if is_tensor(X):
        from mixmargin.backends.cuda.duplicates import distinct_rows

        return distinct_rows(X)
    return duplicates.distinct_rows(X, team)


def in_parts(X: Any, team: Team) -> Parts:
    """Read a Dask collection or a mapped file once, and return it as rows to be reached part by part."""
    if is_dask(X):
        from mixmargin.backends.dask.partitions import DaskParts

        return DaskParts(X, team)
    return mapped.MappedParts(X, team)


def map_rows(function: Callable[[Floats], Any], X: Any) -> Any:
    """Apply a function that treats each row alone to a mapped file or, lazily, to a Dask collection."""
    if is_dask(X):
        from mixmargin.backends.dask import collections

        return collections.map_rows(function, X)
    return mapped.map_rows(function, X)


@overload
def cluster_rows(X: Floats, weights: Floats | None, team: Team) -> ClusterArray: ...
@overload
def cluster_rows(X: Parts, weights: Floats | None, team: Team) -> ClusterRows: ...
def cluster_rows(X: Matrix, weights: Floats | None, team: Team) -> ClusterRows:
    """Return validated rows, dense or CSR, as the passes that k-means makes over them."""
    if isinstance(X, Parts):
        return PartedClusterRows(X, weights, team)
    if has_card(team):
        from mixmargin.backends.cuda.kmeans import CardClusterRows

        return CardClusterRows(X, weights, team)
    return CpuClusterRows(X, weights, team)


def cluster_sample(X: Floats, weights: Floats, team: Team) -> ClusterSample:
    """Return distinct rows as a sample for k-means, in the order given."""
    return CpuClusterSample(X, weights, team, is_complete=True)


@overload
def mixture_data(X: Floats, weights: Floats | None, team: Team) -> MixtureRows: ...
@overload
def mixture_data(X: Parts, weights: Floats | None, team: Team) -> MixtureData: ...
def mixture_data(X: Matrix, weights: Floats | None, team: Team) -> MixtureData:
    """Return validated rows, with positive weights, as the passes that a mixture makes over them."""
    if isinstance(X, Parts):
        return PartedRows(X, weights, team)
    if has_card(team):
        from mixmargin.backends.cuda.mixture import CardRows

        return CardRows(X, weights, team)
    return Rows(X, weights, team)


def sample_data(X: Floats, weights: Floats | None, team: Team) -> MixtureRows:
    """Return rows that a solver has drawn or made. A GPU gets only those that repay its launches."""
    return mixture_data(X, weights, team) if X.size >= _CARD_SAMPLE_CELLS else Rows(X, weights, team)


def place(X: Matrix, team: Team) -> Matrix:
    """Return rows on the card, if there is one with room to spare, so that no later pass has to send them."""
    if not has_card(team):
        return X
    from mixmargin.backends.cuda.feed import place

    return place(X, team)
