"""Estimators in a model file: their constructor's parameters, then their fitted attributes."""

import inspect
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from mixmargin.backends.kinds import to_host
from mixmargin.io.model_format.container import Arrays
from mixmargin.io.model_format.fields import Array, Field, Plain, Reader, Real, expect, within
from mixmargin.io.model_format.records import OneOf, Record
from mixmargin.kernels import RBF, Kernel, Linear, Polynomial, Product, Scaled, Sigmoid, Sum

KERNEL: OneOf = OneOf(lambda: _KERNELS)
_KERNELS: tuple[Record, ...] = (
    Record(Linear, {}),
    Record(Polynomial, {"degree": Plain(int), "gamma": Real(), "coef0": Real()}),
    Record(RBF, {"gamma": Real()}),
    Record(Sigmoid, {"gamma": Real(), "coef0": Real()}),
    Record(Sum, {"k1": KERNEL, "k2": KERNEL}),
    Record(Product, {"k1": KERNEL, "k2": KERNEL}),
    Record(Scaled, {"factor": Real(), "kernel": KERNEL}),
)

#: These describe the machine that fitted the model, not the model.
_OF_THE_MACHINE = ("device", "n_threads", "verbose", "cache_size")
_ANY_ARRAY = Array("fiub", "*", finite=False)


class NotData(ValueError):
    """A value is code or a live object, such as a function, a splitter or a random generator."""


class Setting(Field):
    """Any plain value. What JSON lacks is an object with one key, which names the kind."""

    def dump(self, value: Any, arrays: Arrays) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, Kernel):
            return {"kernel": KERNEL.dump(value, arrays)}
        if hasattr(value, "__array__"):
            value = np.asarray(to_host(value))
        if isinstance(value, np.ndarray) and value.dtype.kind in _ANY_ARRAY.kind:
            return {"array": arrays.put(value)}
        if isinstance(value, np.ndarray):
            return {"objects": self.dump(value.tolist(), arrays)}
        if isinstance(value, Mapping):
            return {"mapping": [self.dump(list(pair), arrays) for pair in value.items()]}
        if isinstance(value, list):
            return [self.dump(item, arrays) for item in value]
        if isinstance(value, tuple | range | set | frozenset):
            items = sorted(value) if isinstance(value, set | frozenset) else list(value)
            return {"tuple": self.dump(items, arrays)}
        raise NotData(f"a {type(value).__name__} is not plain data, and a model file holds no code")

    def load(self, data: Any, reader: Reader) -> Any:
        if isinstance(data, list):
            return [self.load(item, reader) for item in data]
        if not isinstance(data, dict):
            return data
        match list(data.items()):
            case [("float", "inf" | "-inf" | "nan" as text)]:
                return float(text)
            case [("kernel", kernel)]:
                return KERNEL.load(kernel, reader)
            case [("array", name)]:
                return _ANY_ARRAY.load(name, reader)
            case [("objects", list(items))]:
                return np.fromiter(self.load(items, reader), object, len(items))
            case [("tuple", list(items))]:
                return tuple(self.load(items, reader))
            case [("mapping", list(pairs))] if all(_is_pair(pair) for pair in pairs):
                return dict(self.load(pairs, reader))
        raise ValueError("is not a known kind of value")


def _is_pair(data: Any) -> bool:
    return isinstance(data, list) and len(data) == 2 and not isinstance(data[0], list | dict)


@dataclass(frozen=True)
class Parameters(Field):
    """A constructor's arguments. One that is left out takes its default."""

    kind: type

    def dump(self, value: Any, arrays: Arrays) -> Any:
        data = {}
        for name, setting in value.items():
            try:
                if name not in _OF_THE_MACHINE:
                    data[name] = Setting().dump(setting, arrays)
            except NotData:
                continue  # It steered the fit, and no prediction depends on it.
        return data

    def load(self, data: Any, reader: Reader) -> Any:
        known = inspect.signature(self.kind).parameters.keys() - set(_OF_THE_MACHINE)
        settings = {}
        for name, setting in expect(data, dict).items():
            with within(name):
                if name not in known:
                    raise ValueError(f"is not a parameter of {self.kind.__name__}")
                settings[name] = Setting().load(setting, reader)
        return settings


class Estimator(Record):
    """A fitted estimator. Its fields after ``parameters`` are its attributes of the same names."""

    def __init__(self, kind: type, attributes: Mapping[str, Field], check: Any = None) -> None:
        super().__init__(kind, {"parameters": Parameters(kind), **attributes}, check)

    def dump(self, value: Any, arrays: Arrays) -> Any:
        check_is_fitted(value)
        if "best_estimator_" in self.fields and not hasattr(value, "best_estimator_"):
            raise ValueError("a search with refit=False holds no model")
        return super().dump(value, arrays)

    def read(self, value: Any, name: str) -> Any:
        return value.get_params(deep=False) if name == "parameters" else getattr(value, name, None)

    def build(self, values: dict[str, Any]) -> Any:
        estimator = self.kind(**values.pop("parameters"))
        vars(estimator).update({name: value for name, value in values.items() if value is not None})
        return estimator
