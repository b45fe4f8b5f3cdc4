"""Rows with missing cells, by the method of `mixmargin.backends.cpu.mixture.gaps`, in batched tensor algebra.

A batch holds rows that miss equally many cells, m. Its arrays have the axes (K, rows, m, d), or some of them.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from mixmargin.backends.moments import LOG_2PI


def batches(X: Tensor, most_cells: int, *, diagonal: bool) -> tuple[Tensor, Iterator[Tensor]]:
    """Return the numbers of the complete rows, and the others' in batches of `most_cells` a component."""
    counts = X.isnan().sum(dim=1)
    if diagonal:  # Then the columns are independent, and any rows can share a batch.
        counts.clamp_(max=1)
    complete, *groups = counts.argsort(stable=True).split(counts.bincount().tolist())
    sizes = (max(1, most_cells // (m * X.shape[1])) for m in range(1, len(groups) + 1))
    pairs = zip(groups, sizes, strict=True)
    return complete, (batch for group, size in pairs if len(group) for batch in group.split(size))


class Completion:
    """What each component makes of a batch: the density of the observed cells, and the law of the others."""

    def __init__(self, X: Tensor, log_peaks: Tensor, means: Tensor, W: Tensor) -> None:
        self._X, self._means, self._is_missing = X, means, X.isnan()
        #: Each row less each mean, with its conditional mean in each missing cell.
        self._Y = (X - means[:, None]).masked_fill_(self._is_missing, 0)
        if W.ndim == 2:
            Z, log_dets = self._Y * W[:, None], W.log() @ self._is_missing.T.double()
            self._variances, self._G = W**-2, None
        else:
            Z, log_dets = self._project(W)
        n_missing = self._is_missing.sum(dim=1, dtype=torch.float64)
        self.logs = log_peaks[:, None] - log_dets + 0.5 * (LOG_2PI * n_missing - Z.square().sum(dim=2))

    def add(self, shares: Tensor, sums: Tensor) -> None:
        """Add the batch's moments about the means, with the missing cells' conditional covariances."""
        full, pulls = sums.shape[1] > 3, shares[:, :, None] * self._Y
        sums[:, 0, 0] += shares.sum(dim=1)
        sums[:, 1] += pulls.sum(dim=1)
        sums[:, 2:] += _second_moments(pulls, self._Y, full)
        if self._G is None:
            spreads = shares @ self._is_missing.double() * self._variances
            sums[:, 2:] += spreads.diag_embed() if full else spreads[:, None]
        else:
            weighted = shares[:, :, None, None] * self._G
            sums[:, 2:] += _second_moments(weighted.flatten(1, 2), self._G.flatten(1, 2), full)

    def imputed(self, responsibilities: Tensor) -> Tensor:
        """Return the batch with each missing cell replaced by its conditional mean."""
        expected = (responsibilities[:, :, None] * (self._means[:, None] + self._Y)).sum(dim=0)
        return torch.where(self._is_missing, expected.to(self._X.dtype), self._X)

    def _project(self, W: Tensor) -> tuple[Tensor, Tensor]:
        """Factor W's missing columns as Q R, with Q = W G. Return W y at its shortest, and log det R."""
        missing = self._is_missing.nonzero()[:, 1].view(len(self._X), -1)
        Q, Z = W.mT[:, missing], self._Y @ W.mT
        self._G = G = torch.zeros_like(Q).scatter_(3, missing[None, :, :, None].expand(*Q.shape[:3], 1), 1)
        log_dets = Z.new_zeros(Z.shape[:2])
        for a in range(missing.shape[1]):  # Modified Gram-Schmidt, with Z as a last column.
            length = torch.linalg.vector_norm(Q[:, :, a], dim=2, keepdim=True)
            q, g = Q[:, :, a].div_(length), G[:, :, a].div_(length)
            log_dets += length[:, :, 0].log()
            for vectors, images in (Q[:, :, a + 1 :], G[:, :, a + 1 :]), (Z[:, :, None], self._Y[:, :, None]):
                overlaps = (vectors * q[:, :, None]).sum(dim=3, keepdim=True)
                vectors.addcmul_(overlaps, q[:, :, None], value=-1)
                images.addcmul_(overlaps, g[:, :, None], value=-1)
        return Z, log_dets


def _second_moments(pulls: Tensor, Y: Tensor, full: bool) -> Tensor:
    return pulls.mT @ Y if full else (pulls * Y).sum(dim=1, keepdim=True)
