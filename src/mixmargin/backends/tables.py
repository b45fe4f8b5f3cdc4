"""The passes over an SVM's table of rows, each sent to the device of its team."""

import numpy as np
from scipy import sparse

from mixmargin.arrays import Floats, Integers, Matrix
from mixmargin.backends.cpu.svm import design
from mixmargin.backends.cpu.svm.grams import HostTables
from mixmargin.backends.cpu.threads import Team, spans
from mixmargin.backends.design import Columns, Design
from mixmargin.backends.devices import has_card
from mixmargin.backends.gram import Tables
from mixmargin.backends.kinds import like
from mixmargin.backends.parts import design as parted
from mixmargin.backends.parts.base import Parts

#: The entries of the rows that are worked on at once: in the host's cache, by one thread, and on a card.
_CACHED_ENTRIES, _TASK_ENTRIES, _CARD_ENTRIES = 1 << 15, 1 << 20, 1 << 26


def place_rows(X: Matrix, team: Team) -> Matrix:
    """Return checked rows where the team's passes read them."""
    if has_card(team):
        from mixmargin.backends.cuda.svm.rows import upload_rows

        return upload_rows(X, team)
    return X


def open_tables(Z: Matrix, team: Team, *, shift_linear: bool = False) -> Tables:
    """Return the kernel matrices against the rows Z.

    With `shift_linear` a plain linear kernel sees centred rows, as the RBF kernel always does. That
    changes its values, but not the solution of a dual whose coefficients sum to zero.
    """
    if has_card(team):
        from mixmargin.backends.cuda.svm.grams import CardTables

        return CardTables(Z, team, shift_linear=shift_linear)
    return HostTables(Z, team, shift_linear=shift_linear)


def centred_design(X: Matrix, rows: Integers, groups: Integers, team: Team) -> tuple[Design, Columns]:
    """Return X[rows] less a centre, with a column of ones for each group."""
    if isinstance(X, Parts):
        return parted.centred_design(X, rows, groups, team)
    if has_card(team):
        from mixmargin.backends.cuda.svm.design import centred_design

        return centred_design(place_rows(X, team), rows, groups, team)
    return design.centred_design(X, rows, groups, team)


def project(X: Matrix, normals: Floats, team: Team) -> Floats:
    """Return X @ normals.T."""
    n_rows, width = X.shape
    if isinstance(X, Parts):
        return parted.project(X, np.zeros(width), normals, team)
    if has_card(team):
        from mixmargin.backends.cuda.svm.design import project

        return project(X, normals, team)
    if X.size <= _TASK_ENTRIES or sparse.issparse(X):
        return X @ normals.T
    parts = spans(n_rows, max(1, _TASK_ENTRIES // width))
    return np.concatenate(team.map(lambda part: X[part] @ normals.T, parts))


def entry_variance(X: Matrix, shares: Floats) -> float:
    """Return the variance of all the entries, given the rows' shares of the weight."""
    n_rows, width = X.shape
    shares = shares / width
    if sparse.issparse(X):
        stored = shares.repeat(np.diff(X.indptr))
        mean = stored @ X.data
        return float(stored @ (X.data - mean) ** 2 + shares @ (width - np.diff(X.indptr)) * mean**2)
    origin, mean, squares = np.float64(X[shares.argmax(), 0].item()), 0.0, 0.0
    on_host, weights = isinstance(X, np.ndarray), like(X, shares)
    for part in spans(n_rows, max(1, (_CACHED_ENTRIES if on_host else _CARD_ENTRIES) // width)):
        moved = (X[part] if on_host else X[part].double()) - origin
        mean += (weights[part] @ moved).sum()
        moved *= moved
        squares += (weights[part] @ moved).sum()
    return max(float(squares - mean**2), 0.0)
