"""Finding the distinct rows of a matrix in linear time, in an order that their values alone decide.

A fit that starts from these rows and their summed weights cannot tell a weight from a repeated row,
nor one order of the rows from another. Rows are grouped and ordered by a 64-bit hash: the sum of a
hash of each non-zero entry, so that dense, sparse and float32 copies of the same values agree.
Rows that share a hash are then compared, and a collision changes the hash function.
"""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from mixmargin.arrays import Floats, Integers, Matrix
from mixmargin.backends.cpu.simd import compiled, inlined, prefetch
from mixmargin.backends.cpu.threads import Team, spans

#: Entries that one task hashes or compares.
_TASK_ENTRIES = 1 << 19
#: Rows entered into the table between two looks at Ctrl-C.
_TABLE_ROWS = 1 << 20
#: Rows that are entered in the time that memory takes to answer.
_AHEAD = 24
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
    n_rows = len(hashes)
    # A hash's top bits pick its slot, and probing runs on past the end instead of wrapping round,
    # so the table comes out all but sorted. Slots hold a row number plus one.
    slot_bits = max(1, n_rows + n_rows // 2).bit_length()
    table: Integers = np.zeros((1 << slot_bits) + n_rows, np.int32 if n_rows < 2**31 - 1 else np.int64)
    leaders = np.empty(n_rows, np.int64)
    for span in spans(n_rows, _TABLE_ROWS):
        team.checkpoint()
        _enter(hashes, span.start, span.stop, np.uint64(64 - slot_bits), table, leaders)
    first = table[np.flatnonzero(table != 0)] - np.int64(1)
    first = first[np.argsort(hashes[first], kind="stable")]  # Timsort: linear on such input.
    ranks = np.empty(n_rows, np.int64)
    ranks[first] = np.arange(len(first))
    return DistinctRows(first, ranks[leaders])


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


@compiled
def _enter(
    hashes: Integers, start: int, stop: int, shift: np.uint64, table: Integers, leaders: Integers
) -> None:
    """Set each row's leader to the first row that has its hash."""
    slots, keys = table.reshape(1, -1), hashes.reshape(1, -1)
    for row in range(start, stop):
        # A large table is read at random. Ask for a later row's slot, and for the hash of one that has come.
        if row + 2 * _AHEAD < stop:
            prefetch(slots, 0, np.int64(hashes[row + 2 * _AHEAD] >> shift))
            prefetch(keys, 0, max(0, table[np.int64(hashes[row + _AHEAD] >> shift)] - 1))
        slot = np.int64(hashes[row] >> shift)
        while table[slot] != 0 and hashes[table[slot] - 1] != hashes[row]:
            slot += 1
        if table[slot] == 0:
            table[slot] = row + 1
        leaders[row] = table[slot] - 1
