"""The four standard kernels, by their plain formulas. Fits evaluate them in the back ends' tiles."""

import itertools
import math
from collections import Counter
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from mixmargin.arrays import Floats, Matrix, MatrixLike, dense
from mixmargin.kernels.base import Kernel
from mixmargin.parameters import check_integer, check_real

MAX_FEATURE_MAP_COLUMNS = 1_000_000
MAX_FEATURE_MAP_FACTORS = 20_000_000
MAX_FEATURE_MAP_ENTRIES = 100_000_000
#: Up to this gamma |x|^2, distances from dot products keep thirteen digits of an RBF kernel's value.
_NEAR = 100


def _squared_norms(X: Matrix) -> Floats:
    if not sparse.issparse(X):
        return np.vecdot(X, X)
    if not X.has_canonical_format:
        return X.multiply(X).sum(axis=1)
    squares = np.append(X.data**2, 0)
    return np.add.reduceat(squares, X.indptr[:-1]) * (X.indptr[1:] > X.indptr[:-1])


def _dots(X: Matrix, Z: Matrix) -> Floats:
    return dense(Z @ X.T).T if sparse.issparse(Z) and not sparse.issparse(X) else dense(X @ Z.T)


@dataclass(frozen=True)
class Linear(Kernel):
    """k(x, z) = x.z."""

    @property
    def is_psd(self) -> bool:
        """Always."""
        return True

    def gram(self, X: Matrix, Z: Matrix) -> Floats:
        """Return X Z'."""
        return _dots(X, Z)


@dataclass(frozen=True)
class Polynomial(Kernel):
    """k(x, z) = (gamma x.z + coef0)^degree. The defaults give the textbook's (1 + x.z)^degree."""

    degree: int = 3
    gamma: float = 1.0
    coef0: float = 1.0

    def __post_init__(self) -> None:
        check_integer("degree", self.degree, at_least=0)
        check_real("gamma", self.gamma, at_least=0)
        check_real("coef0", self.coef0)

    @property
    def is_psd(self) -> bool:
        """A negative coef0 gives some monomials a negative weight."""
        return self.coef0 >= 0 or self.degree == 0

    def gram(self, X: Matrix, Z: Matrix) -> Floats:
        """Raise each shifted dot product to the degree."""
        base = self.gamma * _dots(X, Z) + self.coef0
        even = (base * base) ** (self.degree // 2)  # NumPy takes twenty times as long over a negative base.
        return even * base if self.degree % 2 else even

    def dimension(self, n_features: int) -> int:
        """Return the number of coordinates that `feature_map` gives a point of `n_features`."""
        n_features = check_integer("n_features", n_features, at_least=1)
        return math.comb(n_features + self.degree - (self.coef0 == 0), self.degree)

    def monomials(self, n_features: int) -> list[tuple[int, ...]]:
        """Name the coordinates of `feature_map`: (0, 0, 2) is x0^2 x2.

        They come by degree, pure powers first: 1, x0, x1, x0^2, x1^2, x0 x1.
        """
        if (size := self.dimension(n_features)) > MAX_FEATURE_MAP_COLUMNS:
            raise ValueError(
                f"the feature space has {size:,} dimensions and the limit for listing them is "
                f"{MAX_FEATURE_MAP_COLUMNS:,}; use the kernel itself, which never builds them"
            )
        if size * self.degree > MAX_FEATURE_MAP_FACTORS:
            raise ValueError(
                f"the monomials have up to {size * self.degree:,} factors in all and the limit for listing "
                f"them is {MAX_FEATURE_MAP_FACTORS:,}; use the kernel itself, which never builds them"
            )
        degrees = range(self.degree if self.coef0 == 0 else 0, self.degree + 1)
        terms = (t for k in degrees for t in itertools.combinations_with_replacement(range(n_features), k))
        return sorted(terms, key=lambda term: (len(term), len(set(term))))

    def feature_map(self, X: MatrixLike) -> Floats:
        """Return phi(x) for a point or for each row, such that phi(x).phi(z) = k(x, z)."""
        if not self.is_psd:
            raise ValueError(f"{self!r} has no real feature map, because coef0 is negative")
        points = np.atleast_1d(np.asarray(X, dtype=np.float64))
        terms = self.monomials(points.shape[-1])
        if (entries := len(terms) * math.prod(points.shape[:-1])) > MAX_FEATURE_MAP_ENTRIES:
            raise ValueError(
                f"the feature map would hold {entries:,} numbers and the limit is "
                f"{MAX_FEATURE_MAP_ENTRIES:,}; map fewer rows at a time"
            )
        features = np.empty((*points.shape[:-1], len(terms)))
        for column, term in enumerate(terms):
            features[..., column] = math.sqrt(self._weight(term)) * points[..., list(term)].prod(axis=-1)
        return features

    def _weight(self, term: tuple[int, ...]) -> float:
        """Return a monomial's coefficient in the multinomial expansion of the kernel."""
        powers = [self.degree - len(term), *Counter(term).values()]
        arrangements = math.factorial(self.degree) // math.prod(map(math.factorial, powers))
        return arrangements * self.gamma ** len(term) * self.coef0 ** powers[0]


@dataclass(frozen=True, init=False)
class RBF(Kernel):
    """k(x, z) = exp(-gamma |x - z|^2). Give gamma (1 by default) or sigma: gamma = 1 / (2 sigma^2)."""

    gamma: float

    def __init__(self, gamma: float | None = None, *, sigma: float | None = None) -> None:
        if sigma is not None:
            if gamma is not None:
                raise ValueError("give RBF either gamma or sigma, not both: gamma = 1 / (2 sigma^2)")
            gamma = 0.5 / check_real("sigma", sigma, above=0) / sigma
        object.__setattr__(self, "gamma", 1.0 if gamma is None else check_real("gamma", gamma, at_least=0))

    @property
    def sigma(self) -> float:
        """The width of the bell."""
        return math.sqrt(0.5 / self.gamma) if self.gamma else math.inf

    @property
    def is_psd(self) -> bool:
        """Always."""
        return True

    def gram(self, X: Matrix, Z: Matrix) -> Floats:
        """Work from the differences x - z, which no offset can spoil. Short sparse rows need none."""
        if sparse.issparse(X) or sparse.issparse(Z):
            left, right = _squared_norms(X), _squared_norms(Z)
            if self.gamma * max(left.max(initial=0), right.max(initial=0)) <= _NEAR:
                return np.exp(self.gamma * np.minimum(2 * _dots(X, Z) - left[:, None] - right, 0))
            X, Z = sparse.csr_array(X), sparse.csr_array(Z)
            copies = np.zeros(Z.shape[0], dtype=np.intp)
            squared = np.array([(Z - X[copies + row]).power(2).sum(axis=1) for row in range(X.shape[0])])
        else:
            squared = cdist(X, Z, "sqeuclidean")
        return np.exp(-self.gamma * squared)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return gamma; with `deep`, sigma too, since either can be tuned."""
        return {"gamma": self.gamma, "sigma": self.sigma} if deep else {"gamma": self.gamma}

    def with_params(self, **params: Any) -> Self:
        """Return a copy with another gamma or sigma."""
        if params.keys() == {"gamma", "sigma"} and type(self)(params["gamma"]).sigma == params["sigma"]:
            del params["sigma"]  # What `get_params` gave.
        return type(self)(**params) if "sigma" in params else super().with_params(**params)


@dataclass(frozen=True)
class Sigmoid(Kernel):
    """k(x, z) = tanh(gamma x.z + coef0), which is no inner product in general."""

    gamma: float = 1.0
    coef0: float = 0.0

    def __post_init__(self) -> None:
        check_real("gamma", self.gamma, at_least=0)
        check_real("coef0", self.coef0)

    @property
    def is_psd(self) -> bool:
        """Some points always give it a negative eigenvalue."""
        return False

    def gram(self, X: Matrix, Z: Matrix) -> Floats:
        """Squash each shifted dot product."""
        return np.tanh(self.gamma * _dots(X, Z) + self.coef0)
