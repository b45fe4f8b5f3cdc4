"""Fields that are made of others: optional values, lists, and the records of objects."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from mixmargin.io.model_format.container import Arrays
from mixmargin.io.model_format.fields import Field, Reader, expect, within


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
