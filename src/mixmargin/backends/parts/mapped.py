"""A large `numpy.memmap`, read a block at a time, so that nothing of its size is ever allocated."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np

from mixmargin.arrays import Floats
from mixmargin.backends.cpu.threads import Team, spans
from mixmargin.backends.parts.base import Parts, Result, float_type, look_at
from mixmargin.memory import require_memory

#: A block is long enough to repay setting up a pass, and short enough to stay in the last cache.
_BLOCK_CELLS = 1 << 20
#: Results that each thread may have waiting to be merged.
_WAITING = 8


class MappedParts(Parts):
    """See `Parts`."""

    def __init__(self, X: Any, team: Team) -> None:
        dtype, blocks = float_type([X.dtype]), [X[span] for span in _spans(X)]
        found = self.run(partial(look_at, dtype), add, [(block,) for block in blocks], team)
        super().__init__(X, dtype, blocks, found)

    def run(
        self, task: Callable[..., Result], merge: Callable[[Result, Result], Result],
        arguments: Sequence[tuple[Any, ...]], team: Team,
    ) -> Result:  # fmt: skip
        """Run the tasks on the team's threads, and merge the results in order."""
        waves = spans(len(arguments), _WAITING * team.size)
        return reduce(merge, (r for wave in waves for r in team.map(lambda a: task(*a), arguments[wave])))

    def cut(self, values: Any) -> list[Any]:
        """Return each block's share of a vector."""
        return [values[span] for span in _spans(self.source)]

    def map_rows(self, function: Callable[[Floats], Any]) -> Any:
        """Return ``function(X)`` as an array in memory."""
        return map_rows(function, self.source)

    @property
    def whole(self) -> Floats | None:
        """All the rows as one array, if they are C-ordered floats."""
        X = np.asarray(self.source)
        return X if X.dtype == self.dtype and X.flags.c_contiguous and X.flags.aligned else None


def map_rows(function: Callable[[Floats], Any], X: Any) -> Any:
    """Return ``function(X)``, computed block by block."""
    first = function(np.asarray(X[:1]))
    require_memory(first.nbytes * len(X), "The result", "pass the rows in batches")
    result = np.empty((len(X), *first.shape[1:]), first.dtype)
    for span in _spans(X):
        result[span] = function(np.asarray(X[span]))
    return result


def _spans(X: Any) -> list[slice]:
    return spans(len(X), max(1, _BLOCK_CELLS // X.shape[1]))
