"""Finding the distinct rows of a matrix in an order that their values alone decide.

A fit that starts from these rows and their summed weights cannot tell a weight from a repeated row,
nor one order of the rows from another. Rows are grouped and ordered by a 64-bit hash: the sum of a
hash of each non-zero entry, so that dense, sparse and float32 copies of the same values agree.
Rows that share a hash are then compared, and a collision changes the hash function.
"""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from mixmargin.arrays import Floats, Integers, Matrix, run_starts
from mixmargin.backends.cpu.simd import compiled, inlined
from mixmargin.backends.cpu.threads import Team, spans

#: Entries that one task hashes or compares.
_TASK_ENTRIES = 1 << 19
#: The constants of the SplitMix64 generator (Steele, Lea and Flood 2014), with Stafford's mixer.
STEP, FIRST_MIX, SECOND_MIX = map(np.uint64, (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB))
NAN_BITS = np.uint64(0x7FF8 << 48)


@dataclass(frozen=True)
class DistinctRows:
    """``X[first]`` are the distinct rows, and ``X[first][inverse]`` is X again."""

    first: Integers
    inverse: Integers

    def merge(self, weights: Floats | None) -> Floats:
        """Return each distinct row's summed weight, or its count if `weights` is None."""
        return np.bincount(self.inverse, weights, len(self.first)).astype(np.float64, copy=False)


def distinct_rows(X: Matrix, team: Team) -> DistinctRows:
    """Group the equal rows of a float array or canonical CSR matrix. NaN equals NaN, and -0.0 equals 0.0."""
    n_rows = X.shape[0]
    task_rows = max(1, _TASK_ENTRIES * n_rows // max(1, X.size))
    for salt in itertools.count(1):
        groups = _group(_hash_rows(X, salt, team, task_rows), team)
        if _holds(groups, X, team, task_rows):
            break
    return groups


def _hash_rows(X: Matrix, salt: int, team: Team, task_rows: int) -> Integers:
    hashes = np.empty(X.shape[0], np.uint64)
    key = np.uint64(salt << 40)

    def hash_span(span: slice) -> None:
        if sparse.issparse(X):
            _hash_sparse(X.data, X.indices, X.indptr[span.start : span.stop + 1], key, hashes[span])
        else:
            _hash_dense(X[span], key, hashes[span])

    team.map(hash_span, spans(len(hashes), task_rows))
    return hashes


def _group(hashes: Integers, team: Team) -> DistinctRows:
    """Group equal hashes, in rising order."""
    # NumPy sorts values with vector instructions, but not positions. So a row's number replaces the low bits.
    n_rows = len(hashes)
    low, numbers = np.uint64((1 << n_rows.bit_length()) - 1), np.arange(n_rows)
    keys = hashes & ~low
    keys |= numbers.view(np.uint64)
    keys.sort()
    team.checkpoint()
    is_new = np.ones(n_rows + 1, np.bool_)
    np.greater(keys[1:] ^ keys[:-1], low, out=is_new[1:-1])
    order = np.bitwise_and(keys, low, out=keys).view(np.int64)
    if len(tied := np.flatnonzero(~(is_new[:-1] & is_new[1:]))):
        whole = hashes[order[tied]]
        if (whole[1:] < whole[:-1]).any():
            ranks = whole.argsort(kind="stable")  # Timsort: linear on such input.
            order[tied], whole = order[tied[ranks]], whole[ranks]
        is_new[tied] = run_starts(whole)
        np.cumsum(is_new[:-1], out=numbers)
        numbers -= 1
    inverse = np.empty(n_rows, np.int64)
    inverse[order] = numbers
    return DistinctRows(order[is_new[:-1]] if len(tied) else order, inverse)


def _holds(groups: DistinctRows, X: Matrix, team: Team, task_rows: int) -> bool:
    """Tell whether every row equals the first of its group."""

    def span_holds(span: slice) -> bool:
        leaders = groups.first[groups.inverse[span]]
        repeats = np.flatnonzero(leaders != np.arange(span.start, span.stop))
        return _equal(X, repeats + span.start, leaders[repeats])

    return len(groups.first) == X.shape[0] or all(team.map(span_holds, spans(X.shape[0], task_rows)))


def _equal(X: Matrix, these: Integers, those: Integers) -> bool:
    if sparse.issparse(X):
        a, b = X[these], X[those]
        a.eliminate_zeros()
        b.eliminate_zeros()
        pairs = [(a.indptr, b.indptr), (a.indices, b.indices), (a.data, b.data)]
    else:
        pairs = [(X.take(these, axis=0), X.take(those, axis=0))]
    return all(np.array_equal(a, b) or np.array_equal(a, b, equal_nan=True) for a, b in pairs)


@inlined
def _hash_entry(value: float, column: np.uint64) -> np.uint64:
    word = np.float64(value).view(np.uint64) if value == value else NAN_BITS
    word += column * STEP
    word = (word ^ (word >> np.uint64(30))) * FIRST_MIX
    word = (word ^ (word >> np.uint64(27))) * SECOND_MIX
    return word ^ (word >> np.uint64(31)) if value != 0 else np.uint64(0)


@compiled
def _hash_dense(X: Floats, key: np.uint64, hashes: Integers) -> None:
    for row in range(len(hashes)):
        word = np.uint64(0)
        for column in range(X.shape[1]):
            word += _hash_entry(X[row, column], key + np.uint64(column))
        hashes[row] = word


@compiled
def _hash_sparse(
    values: Floats, columns: Integers, starts: Integers, key: np.uint64, hashes: Integers
) -> None:
    for row in range(len(hashes)):
        word = np.uint64(0)
        for entry in range(starts[row], starts[row + 1]):
            word += _hash_entry(values[entry], key + np.uint64(columns[entry]))
        hashes[row] = word
