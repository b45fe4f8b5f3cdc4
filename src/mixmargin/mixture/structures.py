"""The fourteen covariance structures of Celeux and Govaert (1995), under mclust's names.

Write C_k = volume_k * D_k A_k D_k', with D_k orthogonal and A_k diagonal of determinant 1. The three
letters of a name say whether the volume, the shape A and the orientation D are Equal across
components, Vary, or are the Identity. Given each component's scatter S_k, the M step minimises

    sum_k n_k (log det C_k + trace(C_k^-1 S_k)).

Five structures (VEI, VEE, VEV, EVE, VVE) have no closed form. They improve on the previous covariances
by a few sweeps of exact partial minimisation, which is all that EM needs to stay monotone.
"""

from typing import NamedTuple

import numpy as np

from mixmargin.arrays import Floats
from mixmargin.backends.ascent import equalise_shapes, equalise_volumes, rotate_to_common_axes
from mixmargin.backends.moments import diagonals
from mixmargin.mixture.parameters import average

MCLUST_NAMES = (
    "EII", "VII", "EEI", "VEI", "EVI", "VVI", "EEE", "VEE", "EVE", "VVE", "EEV", "VEV", "EVV", "VVV",
)  # fmt: skip
SKLEARN_NAMES = {"full": "VVV", "tied": "EEE", "diag": "VVI", "spherical": "VII"}
COVARIANCE_TYPES = (*SKLEARN_NAMES, *MCLUST_NAMES)

#: Sweeps from the previous covariances, and from none.
_WARM_SWEEPS, _COLD_SWEEPS = 2, 10
_EPSILON, _TINY = 2.0**-52, 1e-300


class Structure(NamedTuple):
    """Which of volume, shape and orientation are equal ("E"), vary ("V") or are the identity ("I")."""

    volume: str
    shape: str
    orientation: str

    @classmethod
    def named(cls, covariance_type: str) -> "Structure":
        """Return the structure with a scikit-learn or mclust name."""
        return cls(*SKLEARN_NAMES.get(covariance_type, covariance_type))

    @property
    def full(self) -> bool:
        """Whether covariances have entries off the diagonal."""
        return self.orientation != "I"

    @property
    def linear(self) -> bool:
        """Whether the M step only averages scatters, so that singular ones do no harm."""
        return self.shape == "I" or (self.volume == self.shape and self.orientation in ("I", self.shape))

    @property
    def follows_units(self) -> bool:
        """Whether rescaling a column maps the structure onto itself."""
        return self.shape != "I" and self.orientation in ("I", self.shape)

    @property
    def turns_common_axes(self) -> bool:
        """Whether the M step must search for axes that suit shapes which vary."""
        return self.orientation == "E" and self.shape == "V"

    def distance(self, other: "Structure") -> int:
        """Return how many steps along I, E, V lead from one structure's letters to the other's."""
        return sum(
            abs("IEV".index(ours) - "IEV".index(theirs)) for ours, theirs in zip(self, other, strict=True)
        )

    def count_parameters(self, K: int, d: int) -> int:
        """Return the number of free parameters in K covariances."""
        copies = {"I": 0, "E": 1, "V": K}
        return (
            copies[self.volume] + copies[self.shape] * (d - 1) + copies[self.orientation] * d * (d - 1) // 2
        )

    def estimate(self, counts: Floats, scatters: Floats, previous: Floats | None) -> Floats:
        """Return the covariances, in the scatters' layout. A common one is returned once."""
        sweeps = _COLD_SWEEPS if previous is None else _WARM_SWEEPS
        if self.shape == "I":
            spheres = scatters.dot(np.full(scatters.shape[1], 1 / scatters.shape[1]))[:, None].repeat(
                scatters.shape[1], axis=1
            )
            return spheres if self.volume == "V" else average(counts, spheres)
        if self.follows_units:
            return self._share(counts, scatters, previous, sweeps)
        if self.orientation == "V":
            spreads, axes = np.linalg.eigh(scatters)
            # Of a badly scaled matrix, the small eigenvalues are known only to this accuracy.
            spreads = np.maximum(spreads, _EPSILON * spreads[:, -1:])
            return _compose(axes, self._share(counts, spreads, previous, sweeps))
        axes = _common_axes(average(counts, scatters) if previous is None else previous)
        rotated = axes.T @ scatters @ axes
        for _ in range(sweeps):
            spreads = self._share(counts, _positive_diagonals(rotated), None, 0)
            rotate_to_common_axes(rotated, axes, counts[:, None] / spreads)
        return _compose(axes, self._share(counts, _positive_diagonals(rotated), None, 0))

    def _share(self, counts: Floats, scatters: Floats, previous: Floats | None, sweeps: int) -> Floats:
        """Impose the volume and the shape on matrices, or on their spreads along given axes."""
        if self.volume == self.shape:
            return scatters if self.shape == "V" else average(counts, scatters)
        K, d = scatters.shape[:2]
        covariances, layout = np.empty(scatters.shape), (K, -1, d)
        arrays = np.array(counts), np.array(scatters, order="C").reshape(layout)
        if self.volume == "E":
            equalise_volumes(*arrays, covariances.reshape(layout))
        else:
            before = (
                np.empty((0, 1, d)) if previous is None else np.array(previous, order="C").reshape(layout)
            )
            equalise_shapes(*arrays, before, sweeps, covariances.reshape(layout))
        return covariances


def _common_axes(covariances: Floats) -> Floats:
    """Return the axes that the covariances share. An uneven blend has no tie that they do not all have."""
    blend = np.sqrt(np.arange(2.0, len(covariances) + 2)) / diagonals(covariances).sum(axis=1)
    return np.ascontiguousarray(np.linalg.eigh(average(blend, covariances)[0])[1])


def _positive_diagonals(matrices: Floats) -> Floats:
    return np.maximum(np.abs(diagonals(matrices)), _TINY)


def _compose(axes: Floats, spreads: Floats) -> Floats:
    roots = axes * np.sqrt(spreads)[:, None, :]
    return roots @ roots.mT
