"""An SVM's rows on the card."""

import numpy as np
from scipy import sparse
from torch import Tensor

from mixmargin.arrays import Matrix
from mixmargin.backends.cuda.card import Card

#: Bytes per entry that a fit holds at once, besides the user's: the distinct rows, and two layouts.
_FIT_BYTES = 24


def upload_rows(X: Matrix, card: Card) -> Tensor:
    """Return the rows as a dense tensor, or refuse them if an SVM's copies of them would not fit."""
    if isinstance(X, Tensor):
        return X
    n_rows, width = X.shape
    purpose = f"an SVM on {n_rows:,} dense rows of {width:,} columns"
    card.require(_FIT_BYTES * n_rows * max(width, 16), purpose, "use fewer rows, or device='cpu'")
    if not sparse.issparse(X):
        return card.upload(X)
    rows = card.zeros(X.shape)
    places = np.arange(n_rows).repeat(np.diff(X.indptr)) * width + X.indices
    rows.view(-1)[card.upload(places)] = card.upload(X.data).double()
    return rows
