"""The kinds of value in a model file. Each field writes its value as JSON, and checks it on the way back.

A shape is written as names, such as ``"K d"``. Within one record, a name stands for the same length
wherever it occurs.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from mixmargin.io.model_format.container import Arrays

T = TypeVar("T")

_NOT_FINITE = ("inf", "-inf", "nan")


@dataclass(frozen=True)
class Reader:
    """A file's arrays, and the lengths that the current record has given to names so far."""

    arrays: Arrays
    lengths: dict[str, int] = field(default_factory=dict)

    def bind(self, names: str, shape: tuple[int, ...]) -> None:
        """Check a shape against the names of its lengths. ``*`` is any shape, and ``_`` any length."""
        if names == "*":
            return
        if len(shape) != len(names.split()):
            raise ValueError(f"has shape {shape}, not ({', '.join(names.split())})")
        for name, length in zip(names.split(), shape, strict=True):
            if name != "_" and self.lengths.setdefault(name, length) != length:
                raise ValueError(f"has shape {shape}, but {name} is {self.lengths[name]} elsewhere")


@contextmanager
def within(name: str) -> Iterator[None]:
    """Put the name of a field in front of any complaint about it."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


def expect(data: object, kind: type[T]) -> T:
    """Return JSON data that must be of one type."""
    if type(data) is not kind:
        raise ValueError(f"must be of type {kind.__name__}, not {type(data).__name__}")
    return data


class Field(ABC):
    """One kind of value."""

    @abstractmethod
    def dump(self, value: Any, arrays: Arrays) -> Any:
        """Return the value as JSON data, putting its arrays away."""

    @abstractmethod
    def load(self, data: Any, reader: Reader) -> Any:
        """Return the value, or raise ValueError."""


@dataclass(frozen=True)
class Plain(Field):
    """A bool, int, str or dict that JSON holds as it is."""

    kind: type

    def dump(self, value: Any, arrays: Arrays) -> Any:
        return self.kind(value)

    def load(self, data: Any, reader: Reader) -> Any:
        return expect(data, self.kind)


@dataclass(frozen=True)
class Length(Field):
    """A positive whole number that is also a named length."""

    name: str

    def dump(self, value: Any, arrays: Arrays) -> Any:
        return int(value)

    def load(self, data: Any, reader: Reader) -> Any:
        if not 0 < expect(data, int) < 2**31:
            raise ValueError(f"must be positive and below 2^31, not {data}")
        reader.bind(self.name, (data,))
        return data


@dataclass(frozen=True)
class Real(Field):
    """A float. Where it may be infinite or NaN, those are the strings "inf", "-inf" and "nan"."""

    finite: bool = True
    positive: bool = False

    def dump(self, value: Any, arrays: Arrays) -> Any:
        return float(value) if math.isfinite(value) else str(float(value))

    def load(self, data: Any, reader: Reader) -> Any:
        value = float(data) if data in _NOT_FINITE else expect(data, float)
        if (self.finite and not math.isfinite(value)) or (self.positive and value <= 0):
            raise ValueError(f"cannot be {value}")
        return value


@dataclass(frozen=True)
class Array(Field):
    """An array of floats (kind "f"), integers ("i") or flags ("b"), stored under its name."""

    kind: str
    shape: str
    finite: bool = True
    least: float = -math.inf

    def dump(self, value: Any, arrays: Arrays) -> Any:
        return arrays.put(np.asarray(value))

    def load(self, data: Any, reader: Reader) -> Any:
        array = reader.arrays.take(data)
        if array.dtype.kind not in self.kind:
            raise ValueError(f"cannot be an array of {array.dtype}")
        reader.bind(self.shape, array.shape)
        if self.finite and not np.isfinite(array).all():
            raise ValueError("holds a value that is not finite")
        if (array < self.least).any():
            raise ValueError(f"holds a value below {self.least:g}")
        return array


@dataclass(frozen=True)
class Texts(Field):
    """A list of strings, which `make` turns into a tuple or an array."""

    length: str
    make: Callable[[list[str]], Any] = tuple

    def dump(self, value: Any, arrays: Arrays) -> Any:
        return [str(text) for text in value]

    def load(self, data: Any, reader: Reader) -> Any:
        reader.bind(self.length, (len(expect(data, list)),))
        return self.make([expect(text, str) for text in data])


@dataclass(frozen=True)
class Classes(Field):
    """Distinct class labels: an array of numbers, or a list of strings."""

    length: str

    def dump(self, value: Any, arrays: Arrays) -> Any:
        labels = np.array(value.tolist()) if value.dtype == object else value
        return labels.tolist() if labels.dtype.kind == "U" else arrays.put(labels)

    def load(self, data: Any, reader: Reader) -> Any:
        # An array of fixed-width strings would take the longest label's room for each of them.
        as_objects = Texts(self.length, lambda texts: np.array(texts, object))
        labels = (as_objects if isinstance(data, list) else Array("fiub", self.length)).load(data, reader)
        if len(set(labels.tolist())) != len(labels) or len(labels) < 2:
            raise ValueError("must be two or more distinct labels")
        return labels


@dataclass(frozen=True)
class Rows(Field):
    """A matrix of floats: an array, or a CSR matrix's ``shape``, ``data``, ``indices`` and ``indptr``."""

    shape: str

    def dump(self, value: Any, arrays: Arrays) -> Any:
        if not sparse.issparse(value):
            return arrays.put(value)
        rows = value.tocsr()
        parts = {name: arrays.put(getattr(rows, name)) for name in ("data", "indices", "indptr")}
        return {"shape": [int(length) for length in rows.shape]} | parts

    def load(self, data: Any, reader: Reader) -> Any:
        if not isinstance(data, dict):
            return Array("f", self.shape).load(data, reader)
        reader.bind(
            self.shape, shape := tuple(expect(length, int) for length in expect(data.get("shape"), list))
        )
        kinds = {"data": "f", "indices": "i", "indptr": "i"}
        values, indices, starts = (
            Array(kind, "_").load(data.get(name), reader) for name, kind in kinds.items()
        )
        # SciPy's own check is compiled code that trusts some of this.
        if (
            len(starts) != shape[0] + 1
            or starts[0] != 0
            or not starts[-1] == len(indices) == len(values)
            or (starts[1:] < starts[:-1]).any()
            or not ((indices >= 0) & (indices < shape[1])).all()
        ):
            raise ValueError("is not a valid CSR matrix")
        rows = sparse.csr_matrix((values, indices, starts), shape=shape)
        rows.sum_duplicates()
        return rows
