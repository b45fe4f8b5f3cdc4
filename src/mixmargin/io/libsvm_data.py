"""Reading LIBSVM's text format, ``label index:value ...``, with scikit-learn's reader."""

import io
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from mixmargin.arrays import Floats, Matrix
from mixmargin.prepare.table import Table
from mixmargin.prepare.wording import quoted

#: The name of the column that holds each line's first number.
LABEL = "label"

_LINE = re.compile(r"\s*[-+.\deE]+(\s+qid:\d+)?\s+\d+:[-+.\deE]+(\s|$)")
_CHUNK_LINES = 4096


def is_libsvm(head: Sequence[str]) -> bool:
    """Tell whether a file's first lines are in this format."""
    lines = [text for line in head if len((text := line.partition("#")[0]).split()) > 1]
    return 2 * sum(bool(_LINE.match(line)) and "," not in line for line in lines) > len(lines)


def parse_lines(lines: Sequence[str]) -> tuple[Matrix, Floats]:
    """Return the features, with index j in column j, and the first number of each line."""
    from sklearn.datasets import load_svmlight_file

    text = "".join(lines).replace("\r", "\n")
    try:
        features, labels = load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)
    except OverflowError:
        raise ValueError("a feature's index is too large") from None
    if not np.isfinite(features.data).all():
        raise ValueError("a value is not finite")
    return features, labels


def read_libsvm(lines: Iterator[str], name: str, batch_cells: float) -> Iterator[Table]:
    """Yield the table in the lines, in batches of about `batch_cells` stored values."""
    parts: list[tuple[Matrix, Floats]] = []
    lines_done = rows_done = 0
    while chunk := list(itertools.islice(lines, _CHUNK_LINES)):
        parts.append(_parse_or_locate(chunk, name, lines_done))
        lines_done += len(chunk)
        if sum(features.nnz + len(labels) for features, labels in parts) >= batch_cells:
            table = _table(parts, name, rows_done)
            parts, rows_done = [], rows_done + len(table)
            yield table
    if any(len(labels) for _, labels in parts):
        yield _table(parts, name, rows_done)


def _parse_or_locate(lines: Sequence[str], name: str, lines_done: int) -> tuple[Matrix, Floats]:
    try:
        return parse_lines(lines)
    except ValueError:
        for number, line in enumerate(lines, lines_done + 1):
            try:
                parse_lines([line])
            except ValueError as error:
                raise ValueError(
                    f"{name}, line {number}: {quoted(line.strip())} is not LIBSVM text: {error}"
                ) from None
        raise


def _table(parts: list[tuple[Matrix, Floats]], name: str, rows_done: int) -> Table:
    from scipy import sparse

    width = max(features.shape[1] for features, _ in parts)
    for features, _ in parts:
        features.resize(features.shape[0], width)
    labels = np.concatenate([labels for _, labels in parts])
    if (labels == np.round(labels)).all() and np.abs(labels).max() < 2**53:
        labels = labels.astype(np.int64)
    table = Table.from_columns({LABEL: labels}, name, first_row=rows_done + 1)
    return replace(table, sparse=sparse.vstack([features for features, _ in parts], format="csr"))
