"""The plane on which a picture shows rows of any number of columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from mixmargin.arrays import Floats, Matrix, MatrixLike
from mixmargin.plot.style import plain, some_rows
from mixmargin.prepare.model import for_arrays
from mixmargin.prepare.wording import listed

_MESH_SIDE = 220
#: The rows at the nodes are built this many cells at a time, as a table may have thousands of columns.
_MESH_CELLS = 2_000_000
_RECIPE_LENGTH = 38


def rows_and_names(X: MatrixLike, names: Sequence[str] | None) -> tuple[Matrix, list[str]]:
    """Return X as float rows, and its columns' names: the given ones, a data frame's, or x1, x2, ..."""
    rows = sparse.csr_matrix(X) if sparse.issparse(X) else np.asarray(X, dtype=np.float64)
    rows = rows[:, None] if rows.ndim == 1 else rows
    if rows.ndim != 2 or 0 in rows.shape:
        raise ValueError(f"X must be a table with at least one row, but has shape {rows.shape}")
    if names is None:
        names = getattr(X, "columns", [f"x{number}" for number in range(1, rows.shape[1] + 1)])
    if len(names) != rows.shape[1]:
        raise ValueError(f"names has {len(names)} entries but X has {rows.shape[1]} columns")
    return rows, [str(name) for name in names]


def model_of(X: MatrixLike, model: Any) -> Any:
    """Return the model ready for X's bare rows, unless a data frame has other columns than it knows."""
    known, given = getattr(model, "feature_names_in_", None), getattr(X, "columns", None)
    if known is not None and given is not None and list(known) != list(given):
        raise ValueError(f"X must have the model's columns, in the same order: {listed(known)}")
    return for_arrays(model)


def one_per_row(values: ArrayLike, name: str, rows: Matrix) -> NDArray[Any]:
    """Return an argument that has an entry for each row."""
    if (array := np.asarray(values)).shape != rows.shape[:1]:
        raise ValueError(f"{name} has shape {array.shape} but X has {rows.shape[0]} rows")
    return array


@dataclass(frozen=True)
class Plane:
    """Coordinates ``(x - centre) @ onto`` in a picture, and the row ``centre + point @ back`` at a point."""

    centre: Floats
    onto: Floats
    back: Floats
    labels: tuple[str, str]

    @classmethod
    def through(cls, rows: Matrix, names: Sequence[str]) -> "Plane":
        """Return two columns as they are, and more as their first two principal components."""
        if len(names) == 1:
            raise ValueError("this picture needs at least two columns; for one, see bell_curves")
        if len(names) == 2:
            return cls(np.zeros(2), np.eye(2), np.eye(2), (plain(names[0], 50), plain(names[1], 50)))
        sample = rows[some_rows(rows.shape[0]) if rows.shape[0] > 1 else [0, 0]]
        if sparse.issparse(sample):  # Centring would fill it, and its columns already share a unit.
            centre, scale, standard = np.zeros(len(names)), np.ones(len(names)), sample
            total = sample.power(2).sum()
        else:
            known = np.ma.masked_invalid(sample)
            centre, spread = known.mean(axis=0).filled(0), known.std(axis=0).filled(0)
            scale = np.where(spread > 0, spread, 1)
            standard = np.nan_to_num((sample - centre) / scale)
            total = np.square(standard).sum()
        _, strengths, directions = randomized_svd(standard, 2, random_state=0)
        directions *= np.sign(directions[[0, 1], np.abs(directions).argmax(axis=1)])[:, None]
        first, second = (
            f"projection {number + 1} ({strengths[number] ** 2 / (total or 1):.0%} of the spread)\n"
            + _recipe(directions[number], names)
            for number in range(2)
        )
        return cls(centre, (directions / scale).T, directions * scale, (first, second))

    def project(self, rows: Matrix) -> Floats:
        """Return the rows' coordinates. Beyond two columns, a gap counts as its column's mean."""
        if sparse.issparse(rows):
            return rows @ self.onto - self.centre @ self.onto
        offsets = rows - self.centre
        return offsets if len(self.centre) == 2 else np.nan_to_num(offsets) @ self.onto

    def mesh(self, ax: Axes, function: Callable[[Floats], Any]) -> tuple[Floats, Floats, Any]:
        """Freeze the view, and return a mesh over it: its x, its y, and a function of each node's row."""
        x, y = np.meshgrid(np.linspace(*ax.get_xlim(), _MESH_SIDE), np.linspace(*ax.get_ylim(), _MESH_SIDE))
        ax.set_autoscale_on(False)
        n_parts = min(x.size * len(self.centre) // _MESH_CELLS + 1, x.size)
        parts = np.array_split(np.column_stack([x.ravel(), y.ravel()]), n_parts)
        values = np.concatenate([function(self.centre + part @ self.back) for part in parts])
        return x, y, values.reshape(x.shape + values.shape[1:])

    def label(self, ax: Axes) -> None:
        """Name the two directions."""
        ax.set(xlabel=self.labels[0], ylabel=self.labels[1])


def _recipe(direction: Floats, names: Sequence[str]) -> str:
    """Name the column that weighs most in a direction, and the next if there is room."""
    first, second = np.argsort(-np.abs(direction), kind="stable")[:2]
    sign = "+" if direction[second] >= 0 else "\N{MINUS SIGN}"
    both = f"{names[first]} {sign} {names[second]}"
    return "led by " + plain(both if len(both) <= _RECIPE_LENGTH else names[first], _RECIPE_LENGTH)
