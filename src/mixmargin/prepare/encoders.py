"""Turning one column into model inputs. Each encoder is plain data, learned from training rows alone."""

import itertools
import math
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy import sparse

from mixmargin.arrays import Floats, Integers, Matrix
from mixmargin.prepare.columns import Column
from mixmargin.prepare.labels import MISSING, UNKNOWN, look_up
from mixmargin.prepare.table import Table

#: A category keeps its commonest levels; a rarer one encodes like a level never seen.
MOST_LEVELS = 200
MOST_WORDS = 200_000
#: A value counts in full up to this many standard deviations, taken with each tail pulled in.
_REACH, _TAIL = 10.0, 0.05
#: Far values may widen a column's scale by this factor.
_INFLATION = 2.0
#: Fewer values than this have no tails to tell from the rest.
_FEW_VALUES = 10

# Chinese and Japanese are written without spaces, so each of their characters counts as a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}$€£]|[^\W{_UNSPACED}]+")


def _logarithms(values: Floats, log_zero: float | None) -> Floats:
    return values if log_zero is None else np.log(np.where(values == 0, log_zero, values))


def _tamed(ordered: Floats) -> Floats:
    """Pull in the far values if they would set the scale and flatten all others, as one typo does."""
    if len(ordered) < _FEW_VALUES:
        return ordered
    tail = math.ceil(_TAIL * len(ordered))
    core = ordered.clip(ordered[tail], ordered[-1 - tail])
    centre, reach = core.mean(), _REACH * core.std()
    if core[0] == core[-1] or centre - reach <= ordered[0] <= ordered[-1] <= centre + reach:
        return ordered
    tamed = ordered.clip(centre - reach, centre + reach)
    return tamed if ordered.std() > _INFLATION * tamed.std() else ordered


@dataclass(frozen=True)
class Number:
    """``(x - centre) / scale``, of the logarithm where `log_zero` is set.

    Attributes
    ----------
    fill : float or None
        The encoded value of a gap. None keeps it as NaN, which the mixtures understand.
    log_zero : float or None
        What a zero counts as under the logarithm: half the least positive training value.
    reach : float or None
        Beyond plus or minus this, an encoded value grows only by ``log(1 + excess)``.
    """

    name: str
    centre: float = 0.0
    scale: float = 1.0
    fill: float | None = None
    log_zero: float | None = None
    reach: float | None = None

    @classmethod
    def fit(cls, column: Column, rows: Integers, *, standardise: bool, log: bool) -> "Number":
        """Learn a column's scale and median, if it is to be standardised. Negative values are not logged."""
        if not standardise and not log:
            return cls(column.name)
        values = np.sort(column.numbers[rows])
        values = values[: np.searchsorted(values, np.nan)]
        can_log = log and len(values) and values[0] >= 0 < values[-1]
        log_zero = float(values[np.searchsorted(values, 0, "right")] / 2) if can_log else None
        if not standardise or not len(values):
            return cls(column.name, fill=0.0 if standardise else None, log_zero=log_zero)
        values = _logarithms(values, log_zero)
        low, high = values[0], values[-1]
        # Standardising a rare flag would let it outweigh every other column, so flags span 1.
        is_flag = np.searchsorted(values, low, "right") >= np.searchsorted(values, high)
        values = values if is_flag else _tamed(values)
        centre, scale = float(values.mean()), float(high - low if is_flag else values.std()) or 1.0
        median = (values[(len(values) - 1) // 2] + values[len(values) // 2]) / 2
        return cls(column.name, centre, scale, float(median - centre) / scale, log_zero, _REACH)

    @property
    def features(self) -> list[str]:
        """The names of the model inputs that this column becomes."""
        return [self.name]

    def encode(self, table: Table, rows: Integers) -> Floats:
        """Return an array of shape (n_rows, 1)."""
        column = table.column(self.name)
        values = column.numbers[rows]
        if self.log_zero is not None and (negative := values < 0).any():
            raise column.error(int(rows[negative.argmax()]), "is negative, and the model takes logarithms")
        values = (_logarithms(values, self.log_zero) - self.centre) / self.scale
        if self.reach is not None:
            far = np.abs(values) > self.reach
            values[far] = np.sign(values[far]) * (self.reach + np.log1p(np.abs(values[far]) - self.reach))
        if self.fill is not None:
            values[np.isnan(values)] = self.fill
        return values[:, None]

    def decode(self, encoded: Floats) -> Floats:
        """Return encoded values, within `reach`, in the column's own units."""
        values = encoded * self.scale + self.centre
        return values if self.log_zero is None else np.exp(values)


@dataclass(frozen=True)
class Category:
    """One 0/1 input per level. The level ``""`` stands for a gap; an unseen level is all zeros."""

    name: str
    levels: tuple[str, ...]

    @classmethod
    def fit(cls, column: Column, rows: Integers) -> "Category":
        """Keep the levels that the rows hold."""
        labels = column.labels
        counts = labels.counts(rows)
        kept = np.sort(np.argsort(-counts, kind="stable")[:MOST_LEVELS])
        gap = [""] if (labels.codes[rows] == MISSING).any() else []
        return cls(column.name, (*(labels.levels[code] for code in kept if counts[code]), *gap))

    @property
    def features(self) -> list[str]:
        """The names of the model inputs that this column becomes."""
        return [f"{self.name}={level}" for level in self.levels]

    def places(self, table: Table) -> Integers:
        """Return each row's place among the levels, or a negative number."""
        spellings, codes = table.column(self.name).spellings
        places = look_up(spellings, self.levels)
        if "" in self.levels:
            places[places == MISSING] = self.levels.index("")
        return places[codes]

    def count_unseen(self, table: Table) -> int:
        """Return how many rows hold a level that has no input of its own."""
        return int((self.places(table) == UNKNOWN).sum())

    def encode(self, table: Table, rows: Integers) -> Matrix:
        """Return a sparse matrix of shape (n_rows, n_levels)."""
        places = self.places(table)[rows]
        known = places >= 0
        parts = (np.ones(known.sum()), places[known], np.r_[0, known.cumsum()])
        return sparse.csr_matrix(parts, shape=(len(rows), len(self.levels)))


def _documents(column: Column, rows: Integers) -> list[list[str]]:
    texts, codes = column.spellings
    return [_WORD.findall(unicodedata.normalize("NFKC", texts[code]).casefold()) for code in codes[rows]]


@dataclass(frozen=True, eq=False)
class Words:
    """A bag of words: ``(1 + log count) * weight`` for each known word, scaled to length 1."""

    name: str
    vocabulary: tuple[str, ...]
    weights: Floats

    @classmethod
    def fit(cls, column: Column, rows: Integers) -> "Words":
        """Weight each word by its smoothed inverse document frequency."""
        frequency = Counter(itertools.chain.from_iterable(map(set, _documents(column, rows))))
        vocabulary = sorted(frequency, key=lambda word: (-frequency[word], word))[:MOST_WORDS]
        holders = np.array([frequency[word] for word in vocabulary])
        return cls(column.name, tuple(vocabulary), 1 + np.log((1 + len(rows)) / (1 + holders)))

    @property
    def features(self) -> list[str]:
        """The names of the model inputs that this column becomes."""
        return [f"{self.name}: {word}" for word in self.vocabulary]

    @cached_property
    def _places(self) -> dict[str, int]:
        return {word: place for place, word in enumerate(self.vocabulary)}

    def encode(self, table: Table, rows: Integers) -> Matrix:
        """Return a sparse matrix of shape (n_rows, n_words)."""
        documents = _documents(table.column(self.name), rows)
        words = itertools.chain.from_iterable(documents)
        places = np.fromiter(map(self._places.get, words, itertools.repeat(UNKNOWN)), np.intp)
        owners = np.repeat(np.arange(len(rows)), list(map(len, documents)))
        known = places >= 0
        shape = (len(rows), len(self.vocabulary))
        bags = sparse.csr_matrix((np.ones(known.sum()), (owners[known], places[known])), shape=shape)
        bags.data = (1 + np.log(bags.data)) * self.weights[bags.indices]
        lengths = np.sqrt(np.asarray(bags.power(2).sum(axis=1)).ravel())
        bags.data /= np.repeat(lengths, np.diff(bags.indptr))
        return bags


@dataclass(frozen=True, eq=False)
class SparseFeatures:
    """The listed features of a wide LIBSVM file, each divided by its largest training magnitude."""

    name: str
    indices: Integers
    scales: Floats

    @classmethod
    def fit(cls, name: str, block: Matrix) -> "SparseFeatures":
        """Keep the features that are not zero throughout the training rows."""
        indices, places = np.unique(block.indices, return_inverse=True)
        scales = np.zeros(len(indices))
        np.maximum.at(scales, places, np.abs(block.data))
        return cls(name, indices[scales > 0].astype(np.int64), scales[scales > 0])

    @property
    def features(self) -> list[str]:
        """The names of the model inputs that this block becomes."""
        return list(map(str, self.indices))

    def encode(self, table: Table, rows: Integers) -> Matrix:
        """Return a sparse matrix of shape (n_rows, n_features)."""
        if table.sparse is None:
            raise ValueError(f"the model was fitted on a LIBSVM file, and {table.name} is not one")
        entries = table.sparse[rows].tocoo()
        known = np.isin(entries.col, self.indices)
        places = np.searchsorted(self.indices, entries.col[known])
        values = entries.data[known] / self.scales[places]
        return sparse.csr_matrix((values, (entries.row[known], places)), shape=(len(rows), len(self.indices)))


Encoder: TypeAlias = Number | Category | Words | SparseFeatures
