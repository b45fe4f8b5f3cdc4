"""Rows in parts, and the one way to compute on them: a task for each part, and a merge of the results."""

import math
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import add
from typing import Any, NamedTuple, TypeVar

import numpy as np
from sklearn.utils import check_array

from mixmargin.arrays import Floats, Integers
from mixmargin.backends.cpu.threads import Team

Result = TypeVar("Result")

#: About so many rows of a part, evenly spaced, tell one reading of it from another.
_MARKED_ROWS = 64


class Findings(NamedTuple):
    """What a first look at a part shows."""

    shape: tuple[int, ...]
    #: See `mark_of`.
    mark: int
    has_nan: bool
    has_infinity: bool
    #: Whether the passes can read it without a copy.
    is_ready: bool


def as_rows(block: Any, dtype: np.dtype[Any]) -> Floats:
    """Return a part as an aligned, C-ordered array of floats; as it is, if it is one."""
    if not (isinstance(block, np.ndarray) and block.dtype.kind in "biuf"):
        block = check_array(block, dtype=dtype, ensure_all_finite=False, ensure_min_samples=0)
    return np.require(block, dtype, ["C", "A", "E"])


def mark_of(X: Floats) -> int:
    """Return a checksum of a few rows, which changes when the part is shuffled or drawn anew."""
    return zlib.crc32(np.asarray(X)[:: len(X) // _MARKED_ROWS + 1].tobytes())


def look_at(dtype: np.dtype[Any], block: Any) -> list[Findings]:
    """Return a part's findings, in a list so that those of many parts add up."""
    X = as_rows(block, dtype)
    odd = not math.isfinite(np.einsum("ij->", X))
    is_ready = isinstance(block, np.ndarray) and np.may_share_memory(X, block)
    has_nan, has_infinity = odd and bool(np.isnan(X).any()), odd and bool(np.isinf(X).any())
    return [Findings(X.shape, mark_of(X), has_nan, has_infinity, is_ready)]


def float_type(dtypes: Sequence[Any]) -> np.dtype[Any]:
    """Return the precision in which columns of these types are read."""
    if any(dtype.kind == "c" for dtype in dtypes):
        raise ValueError("Complex data not supported")
    return np.dtype(np.float32 if all(dtype == np.float32 for dtype in dtypes) else np.float64)


class Parts(ABC):
    """Rows that have been looked at once. No part is empty."""

    def __init__(self, source: Any, dtype: np.dtype[Any], blocks: list[Any], found: list[Findings]) -> None:
        #: The array that the parts are of.
        self.source = source
        #: For each part, what `run` turns into its rows.
        self.blocks = blocks
        self.lengths = [part.shape[0] for part in found]
        self.dtype, self.shape = dtype, (sum(self.lengths), int(source.shape[1]))
        self.has_nan = any(part.has_nan for part in found)
        self.has_infinity = any(part.has_infinity for part in found)

    def __len__(self) -> int:
        return self.shape[0]

    @abstractmethod
    def run(
        self, task: Callable[..., Result], merge: Callable[[Result, Result], Result],
        arguments: Sequence[tuple[Any, ...]], team: Team,
    ) -> Result:  # fmt: skip
        """Call `task` on each tuple of arguments, and merge the results. A task may be run twice."""

    @abstractmethod
    def cut(self, values: Any) -> list[Any]:
        """Return each part's share of a vector that has one value per row, as arguments for `run`."""

    @abstractmethod
    def map_rows(self, function: Callable[[Floats], Any]) -> Any:
        """Apply a function that treats each row alone. The result is lazy if the source is."""

    def keep_order(self) -> None:  # noqa: B027  (only a lazy source can change)
        """Refuse rows that change places between readings, since labels or weights go with them."""

    @property
    def whole(self) -> Floats | None:
        """All the rows as one array, where that takes no copy."""
        return None

    def draw(self, size: int, random: np.random.Generator, team: Team) -> Floats:
        """Return `size` rows, or all if there are fewer, each with the same chance and in their order."""
        chosen = random.choice(len(self), min(size, len(self)), replace=False, shuffle=False)
        return self.fetch(np.sort(chosen), team)

    def locate(
        self, rows: Integers, blocks: list[Any] | None = None
    ) -> Iterator[tuple[Any, Integers, Integers]]:
        """Yield each block that has some of these rows, their places in `rows`, and their places in it."""
        order, starts = np.argsort(rows, kind="stable"), np.cumsum([0, *self.lengths[:-1]])
        shares = np.split(order, rows[order].searchsorted(starts[1:]))
        for block, length, start, members in zip(
            blocks or self.blocks, self.lengths, starts, shares, strict=True
        ):
            if len(members):
                yield block, members, (rows[members] - start).astype(np.min_scalar_type(length))

    def fetch(self, rows: Integers, team: Team) -> Floats:
        """Return some of the rows in memory."""
        result = np.empty((len(rows), self.shape[1]), self.dtype)
        if found := list(self.locate(rows)):
            arguments = [(block, places) for block, _, places in found]
            pieces = self.run(partial(_pick, self.dtype), add, arguments, team)
            for (_, members, _), piece in zip(found, pieces, strict=True):
                result[members] = piece
        return result

    def __getitem__(self, rows: Integers) -> Floats:
        return self.fetch(rows, Team(1))

    def select(self, rows: Integers) -> Any:
        """Return some of the rows in float64, lazily if the source is lazy."""
        return self[rows].astype(np.float64)


class WeightedParts:
    """The rows of positive weight, part by part."""

    def __init__(self, parts: Parts, weights: Any, team: Team) -> None:
        self._parts, self._team = parts, team
        shares = [None] * len(parts.blocks) if weights is None else parts.cut(weights)
        sizes = [(n, float(n)) for n in parts.lengths]
        if weights is not None:
            sizes = parts.run(_weigh, add, [(share,) for share in shares], team)
        self._arguments = [(X, w) for X, w, (n, _) in zip(parts.blocks, shares, sizes, strict=True) if n]
        self._counts, self._totals = np.array([size for size in sizes if size[0]]).T
        self.n_rows, self.total_weight = int(self._counts.sum()), float(self._totals.sum())

    def quotas(self, size: int) -> list[int]:
        """Share out a sample: each part gets its share by rows or by weight, whichever is larger."""
        shares = np.maximum(self._counts / self.n_rows, self._totals / self.total_weight)
        return np.ceil(size * shares).astype(int).tolist()

    def reduce(
        self, task: Callable[..., Result], merge: Callable[[Result, Result], Result], *each: Sequence[Any]
    ) -> Result:
        """Merge ``task(X, weights, team, *more)`` over the parts, where `each` lists more for every part."""
        arguments = [(*part, *more) for part, *more in zip(self._arguments, *each, strict=True)]
        return self._parts.run(partial(_on_part, task, self._parts.dtype), merge, arguments, self._team)


def _on_part(
    task: Callable[..., Result], dtype: np.dtype[Any], block: Any, weights: Any, *more: Any
) -> Result:
    X = as_rows(block, dtype)
    if weights is not None:
        weights = np.require(weights, np.float64, ["C", "A", "E"])
        if not weights.all():
            X, weights = X[weights > 0], weights[weights > 0]
    with Team(1) as team:  # The parts are what runs side by side.
        return task(X, weights, team, *more)


def _weigh(weights: Floats) -> list[tuple[int, float]]:
    return [(int(np.count_nonzero(weights)), float(weights.sum()))]


def _pick(dtype: np.dtype[Any], block: Any, rows: Any) -> list[Floats]:
    return [as_rows(block, dtype)[rows]]
