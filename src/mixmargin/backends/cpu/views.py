"""Numba compiles a function anew for a read-only array, so the passes see no other kind of the user's."""

from mixmargin.arrays import Floats


def read_only(array: Floats) -> Floats:
    """Return a view that cannot be written to."""
    view = array.view()
    view.setflags(write=False)
    return view
