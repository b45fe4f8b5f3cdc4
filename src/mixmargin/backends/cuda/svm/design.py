"""The design matrix of a linear machine on the card, whose products are cuBLAS's."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from mixmargin.arrays import Floats, Integers, Matrix
from mixmargin.backends.cpu.svm.rows import median_row, sample_of
from mixmargin.backends.cpu.threads import spans
from mixmargin.backends.cuda.card import PIECE_ENTRIES, Card, download
from mixmargin.backends.cuda.svm.rows import upload_rows
from mixmargin.backends.design import Columns


def centred_design(X: Tensor, rows: Integers, groups: Integers, card: Card) -> tuple["CardDesign", Columns]:
    """Return X[rows] - centre with a column of ones for each group."""
    centre = median_row(download(X[card.upload(sample_of(rows))]))
    width, n_groups = X.shape[1], int(groups.max()) + 1
    card.require(
        8 * len(rows) * (width + n_groups), f"{len(rows):,} centred rows", "use fewer, or device='cpu'"
    )
    A, chosen = card.empty((len(rows), width + n_groups)), card.upload(rows)
    for part in spans(len(rows), max(1, PIECE_ENTRIES // width)):
        torch.sub(X[chosen[part]], card.upload(centre), out=A[part, :width])
    A[:, width:] = card.upload(groups[:, None] == np.arange(n_groups))
    spreads = download(torch.linalg.vector_norm(A, torch.inf, dim=0))
    mean_squared_norm = float(torch.linalg.vector_norm(A[:, :width]).square() / len(rows))
    return CardDesign(A, card), Columns(centre, spreads, mean_squared_norm)


def project(X: Matrix, normals: Floats, card: Card) -> Floats:
    """Return X @ normals.T, for rows on the host or on the card."""
    on_card, parts = card.upload(normals).double().T, spans(X.shape[0], max(1, PIECE_ENTRIES // X.shape[1]))
    return np.concatenate([download(upload_rows(X[part], card).double() @ on_card) for part in parts])


class CardDesign:
    """A `mixmargin.backends.design.Design`."""

    def __init__(self, A: Tensor, card: Card) -> None:
        self._A, self._card = A, card
        self.n_rows, self.width = A.shape

    def values(self, z: Floats) -> Floats:
        """Return A z."""
        return download(self._A @ self._card.upload(z))

    def combine(self, coefficients: Floats, chosen: Integers | None = None) -> Floats:
        """Return A[chosen]' coefficients."""
        if chosen is not None and len(chosen) * self.width > PIECE_ENTRIES:
            return self.combine(np.bincount(chosen, coefficients, self.n_rows).astype(float, copy=False))
        A = self._A if chosen is None else self._A[self._card.upload(chosen)]
        return download(self._card.upload(coefficients) @ A)

    def normal_matrix(self, chosen: Integers, weights: Floats) -> Floats:
        """Return A[chosen]' diag(weights) A[chosen]."""
        total = self._card.zeros((self.width, self.width))
        for piece in self._pieces(chosen, weights):
            total.addmm_(piece.T, piece)
        return download(total)

    def weighted_rows(self, chosen: Integers, weights: Floats) -> Iterator[Floats]:
        """Yield sqrt(weights) A[chosen], in pieces."""
        return map(download, self._pieces(chosen, weights))

    def take(self, chosen: Integers, extra: Floats) -> "CardDesign":
        """Return the chosen rows, followed by some others."""
        card = self._card
        return CardDesign(torch.cat([self._A[card.upload(chosen)], card.upload(extra)]), card)

    def _pieces(self, chosen: Integers, weights: Floats) -> Iterator[Tensor]:
        upload = self._card.upload
        for part in spans(len(chosen), max(1, PIECE_ENTRIES // self.width)):
            yield self._A[upload(chosen[part])].mul_(upload(np.sqrt(weights[part, None])))
