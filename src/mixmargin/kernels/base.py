"""What every kernel can do, and the three ways of building one from others."""

import dataclasses
from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy import sparse

from mixmargin.arrays import Floats, Matrix, MatrixLike
from mixmargin.memory import require_memory
from mixmargin.parameters import check_real

#: A formula holds up to three matrices at once.
_BYTES_PER_VALUE = 24


@dataclass(frozen=True, eq=False)
class Kernel(ABC):
    """An inner product k(x, z) in some feature space. A subclass's dataclass fields are its parameters."""

    # Lets ``np.float64(2) * kernel`` reach ``__rmul__``.
    __array_ufunc__ = None

    @abstractmethod
    def gram(self, X: Matrix, Z: Matrix) -> Floats:
        """Return k(x, z) for each row x of X and z of Z, which are float64 arrays or CSR matrices."""

    @property
    @abstractmethod
    def is_psd(self) -> bool:
        """Whether every Gram matrix is positive semidefinite, on any points."""

    def __call__(self, X: MatrixLike, Z: MatrixLike | None = None) -> Any:
        """Return the Gram matrix of two tables (of X with itself without Z), or the value at two points."""
        Z = X if Z is None else Z
        left, right = _as_rows(X), _as_rows(Z)
        if left.shape[1] != right.shape[1]:
            raise ValueError(f"the points have {left.shape[1]} and {right.shape[1]} coordinates")
        size = f"the kernel's {left.shape[0]:,} x {right.shape[0]:,} matrix"
        require_memory(_BYTES_PER_VALUE * left.shape[0] * right.shape[0], size, "take fewer rows at a time")
        values = self.gram(left, right)
        return values.item() if np.ndim(X) < 2 and np.ndim(Z) < 2 else values

    def __add__(self, other: "Kernel") -> "Sum":
        return Sum(self, other) if isinstance(other, Kernel) else NotImplemented

    def __mul__(self, other: "Kernel | float") -> "Kernel":
        if isinstance(other, Kernel):
            return Product(self, other)
        return Scaled(other, self) if isinstance(other, Real) else NotImplemented

    __rmul__ = __mul__

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters; with `deep`, those of the parts too, as in ``k1__degree``."""
        params = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        for name, part in list(params.items()):
            if deep and isinstance(part, Kernel):
                params.update({f"{name}__{key}": value for key, value in part.get_params().items()})
        return params

    def with_params(self, **params: Any) -> Self:
        """Return a copy with other parameters, named as `get_params` names them."""
        changes = {name: value for name, value in params.items() if "__" not in name}
        known = self.get_params(deep=False)
        for key, value in params.items():
            name, nested, rest = key.partition("__")
            part: Any = changes.get(name, known.get(name))
            if name not in known or (nested and not isinstance(part, Kernel)):
                raise ValueError(f"{self!r} has no parameter {key!r}; it has {list(self.get_params())}")
            if nested:
                changes[name] = part.with_params(**{rest: value})
        return dataclasses.replace(self, **changes)

    def __sklearn_clone__(self) -> Self:
        return self


def _as_rows(X: MatrixLike) -> Matrix:
    if sparse.issparse(X):
        return sparse.csr_array(X, dtype=np.float64)
    rows = np.atleast_2d(np.asarray(X, dtype=np.float64))
    if rows.ndim > 2:
        raise ValueError(f"a kernel takes points or tables of points, not an array of shape {rows.shape}")
    return rows


def _check_parts(*parts: object) -> None:
    for part in parts:
        if not isinstance(part, Kernel):
            raise ValueError(f"only kernels from mixmargin.kernels can be combined, got {part!r}")


@dataclass(frozen=True)
class _Pair(Kernel):
    k1: Kernel
    k2: Kernel

    def __post_init__(self) -> None:
        _check_parts(self.k1, self.k2)

    @property
    def is_psd(self) -> bool:
        return self.k1.is_psd and self.k2.is_psd


class Sum(_Pair):
    """``k1 + k2``."""

    def gram(self, X: Matrix, Z: Matrix) -> Floats:
        """Add the parts' matrices."""
        return self.k1.gram(X, Z) + self.k2.gram(X, Z)

    def __repr__(self) -> str:
        return f"{self.k1!r} + {self.k2!r}"


class Product(_Pair):
    """``k1 * k2``."""

    def gram(self, X: Matrix, Z: Matrix) -> Floats:
        """Multiply the parts' matrices, entry by entry."""
        return self.k1.gram(X, Z) * self.k2.gram(X, Z)

    def __repr__(self) -> str:
        return f"{_as_factor(self.k1)} * {_as_factor(self.k2)}"


@dataclass(frozen=True, repr=False)
class Scaled(Kernel):
    """``factor * kernel``, for a positive factor."""

    factor: float
    kernel: Kernel

    def __post_init__(self) -> None:
        check_real("a kernel's factor", self.factor, above=0)
        _check_parts(self.kernel)

    @property
    def is_psd(self) -> bool:
        """A positive factor keeps the eigenvalues' signs."""
        return self.kernel.is_psd

    def gram(self, X: Matrix, Z: Matrix) -> Floats:
        """Scale the part's matrix."""
        return self.factor * self.kernel.gram(X, Z)

    def __repr__(self) -> str:
        return f"{self.factor} * {_as_factor(self.kernel)}"


def _as_factor(kernel: Kernel) -> str:
    return f"({kernel!r})" if isinstance(kernel, Sum) else repr(kernel)
