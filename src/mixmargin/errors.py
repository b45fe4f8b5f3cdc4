"""The exceptions that callers may want to tell apart."""

from mixmargin.arrays import Floats


class NoRowsError(ValueError):
    """A table's file is empty, or holds only a header."""


class NotSeparableError(ValueError):
    """No hard margin exists, because the convex hulls of two classes meet.

    Attributes
    ----------
    hull_weights : ndarray of shape (n_rows,)
        Non-negative weights that sum to 1 within each of the two classes. The two weighted means
        coincide in the kernel's feature space, which is the proof.
    point : ndarray of shape (n_features,) or None
        That common point, for the linear kernel.
    """

    def __init__(self, message: str, hull_weights: Floats, point: Floats | None = None) -> None:
        super().__init__(message)
        self.hull_weights = hull_weights
        self.point = point

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        # A worker process sends its exception home by pickling it.
        return type(self), (str(self), self.hull_weights, self.point)
