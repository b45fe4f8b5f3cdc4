"""The kinds of value in a model file. Each field writes its value as JSON, and checks it on the way back.

A shape is written as names, such as ``"K d"``. Within one record, a name stands for the same length
wherever it occurs.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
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


@dataclass(frozen=True)
class Maybe(Field):
    """A value or null. An estimator lacks an attribute that is null."""

    item: Field

    def dump(self, value: Any, arrays: Arrays) -> Any:
        return None if value is None else self.item.dump(value, arrays)

    def load(self, data: Any, reader: Reader) -> Any:
        return None if data is None else self.item.load(data, reader)


@dataclass(frozen=True)
class Many(Field):
    """A list of values of one kind, read as a tuple unless `make` says otherwise."""

    item: Field
    make: type = tuple

    def dump(self, value: Any, arrays: Arrays) -> Any:
        return [self.item.dump(item, arrays) for item in value]

    def load(self, data: Any, reader: Reader) -> Any:
        return self.make(self.item.load(item, reader) for item in expect(data, list))


@dataclass(frozen=True)
class Record(Field):
    """An object of one class: its ``type``, then its named fields.

    `check` sees the object that was built, and raises ValueError for what shapes cannot express.
    """

    kind: type
    fields: Mapping[str, Field]
    check: Callable[[Any], object] | None = None

    def dump(self, value: Any, arrays: Arrays) -> Any:
        data = {"type": self.kind.__name__}
        for name, member in self.fields.items():
            with within(name):
                data[name] = member.dump(self.read(value, name), arrays)
        return data

    def load(self, data: Any, reader: Reader) -> Any:
        if expect(data, dict).get("type") != self.kind.__name__:
            raise ValueError(f"must be a {self.kind.__name__}")
        if unknown := data.keys() - {"type", *self.fields}:
            raise ValueError(f"has a field {min(unknown)!r} that {self.kind.__name__} does not have")
        values, own = {}, Reader(reader.arrays)
        for name, member in self.fields.items():
            with within(name):
                values[name] = member.load(data.get(name), own)
        value = self.build(values)
        if self.check:
            self.check(value)
        return value

    def read(self, value: Any, name: str) -> Any:
        """Return one field of an object."""
        return getattr(value, name)

    def build(self, values: dict[str, Any]) -> Any:
        """Return the object that has these fields."""
        return self.kind(**values)


@dataclass(frozen=True)
class OneOf(Field):
    """Any of several records, told apart by their ``type``. They are given late, so they may nest."""

    records: Callable[[], tuple[Record, ...]]

    def dump(self, value: Any, arrays: Arrays) -> Any:
        for record in self.records():
            if type(value) is record.kind:
                return record.dump(value, arrays)
        raise ValueError(
            f"a {type(value).__module__}.{type(value).__name__} cannot be saved; only {self._names}"
        )

    def load(self, data: Any, reader: Reader) -> Any:
        for record in self.records():
            if expect(data, dict).get("type") == record.kind.__name__:
                return record.load(data, reader)
        raise ValueError(f"must be one of {self._names}")

    @property
    def _names(self) -> str:
        return ", ".join(record.kind.__name__ for record in self.records())
