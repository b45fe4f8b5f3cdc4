"""Products of parts of a kernel matrix with coefficients, many in a launch."""

from typing import NamedTuple

import numpy as np
import torch

from mixmargin.arrays import Floats
from mixmargin.backends.cpu.threads import spans
from mixmargin.backends.cuda.card import download
from mixmargin.backends.cuda.svm.operands import Operands
from mixmargin.backends.cuda.svm.rounds import end_to_end
from mixmargin.backends.gram import Lists

#: CUDA's limit on the last index of a grid, less enough to keep each launch's tables aligned.
_MOST_JOBS = 65_520


class Products(NamedTuple):
    """Each list of targets against its own sources, whose coefficients lie end to end as they do."""

    numbers: Floats
    targets: Lists
    sources: Lists
    coefficients: Floats


def multiply(operands: Operands, requests: list[Products]) -> list[Floats]:
    """Return each request's sums, with an entry per target."""
    card = operands.z.card
    numbers, targets, sources, parts = zip(*requests, strict=True)
    table = np.stack([*end_to_end(targets), *end_to_end(sources)], axis=1)
    _, n_targets, first_sources, n_sources = table.T
    # Powers of two bring each job's coefficients into the range of float32, and round nothing.
    coefficients = np.concatenate(parts)
    units = np.ldexp(0.5, np.frexp(np.maximum.reduceat(np.abs(np.append(coefficients, 0)), first_sources))[1])
    all_numbers = card.upload(np.repeat(numbers, [len(one.starts) - 1 for one in targets], axis=0))
    jobs, signed_units, out = (
        card.join([table], torch.int32),
        card.upload(-units),
        card.zeros(int(n_targets.sum())),
    )
    arrays = (
        card.join([one.rows for one in targets], torch.int32),
        card.join([one.rows for one in sources], torch.int32),
        card.join([coefficients / units.repeat(n_sources)], operands.dtype),
    )
    for some in spans(len(table), _MOST_JOBS):
        most = max(1, int(n_targets[some].max()))
        operands.subtract_products(most, all_numbers[some], jobs[some], *arrays, signed_units[some], out)
    return np.split(download(out), np.cumsum([len(one.rows) for one in targets])[:-1])
