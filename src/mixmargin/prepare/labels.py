"""Categories, with the spellings of one label brought together."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mixmargin.arrays import Integers
from mixmargin.prepare.numerals import GAPS

MISSING = -1
UNKNOWN = -2

# 1.0 is 1, but 1,000 and 1.000 may be a thousand.
_WHOLE_NUMBER = re.compile(r"(?:\+|(-))?(\d+)(?:(?:[.,](?!000$)|(?<=\b0)[.,])0+)?")
# In codes this short, letter case often carries meaning (the genotypes AA, Aa and aa) ...
_CODE_LENGTH = 2
# ... so another case is a slip only when it is this much rarer.
_SLIP_RATIO = 10


def fold(text: str) -> str:
    """Return the form that all spellings of a label or a column name share."""
    text = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    # The apostrophe is the one that keeps a cell from being a formula in a spreadsheet.
    text = text.removeprefix("'").removesuffix(".") or text
    whole = _WHOLE_NUMBER.fullmatch(text)
    return (whole[1] or "") + whole[2] if whole else text


def _natural_order(label: str) -> tuple[float, str]:
    try:
        return float(label), label
    except ValueError:
        return np.inf, label


@dataclass(frozen=True)
class Labels:
    """A column of categories: row i holds ``levels[codes[i]]``, or nothing where the code is negative."""

    levels: tuple[str, ...]
    codes: Integers

    @classmethod
    def merging(cls, spellings: Sequence[str], codes: Integers) -> "Labels":
        """Merge spellings that differ in case, spacing or a final period into the commonest of them."""
        counts = np.bincount(codes, minlength=len(spellings))
        commonest: dict[str, int] = {}
        chosen: list[str | None] = [None] * len(spellings)
        for position in np.argsort(-counts, kind="stable").tolist():
            label = _tidy(spellings[position])
            if label.lower() in GAPS:
                continue
            key = fold(label)
            first = commonest.setdefault(key, position)
            is_code = len(key) <= _CODE_LENGTH and key.isalpha() and key != "no"
            is_slip = counts[position] == 1 < counts[first] or counts[position] * _SLIP_RATIO <= counts[first]
            chosen[position] = label if first == position or (is_code and not is_slip) else chosen[first]
        levels = sorted({label for label in chosen if label is not None}, key=_natural_order)
        places: dict[str | None, int] = {level: place for place, level in enumerate(levels)}
        return cls(tuple(levels), np.array([places.get(label, MISSING) for label in chosen], np.intp)[codes])

    def counts(self, rows: Integers | slice = slice(None)) -> Integers:
        """Return how many of the rows hold each level."""
        codes = self.codes[rows]
        return np.bincount(codes[codes >= 0], minlength=len(self.levels))


def _tidy(cell: str) -> str:
    return unicodedata.normalize("NFC", cell.strip())


def look_up(spellings: Sequence[str], levels: Sequence[str]) -> Integers:
    """Return each spelling's place among known levels, or `MISSING`, or `UNKNOWN`."""
    exact = {level: place for place, level in enumerate(levels)}
    backwards = list(enumerate(levels))[::-1]
    folded = {fold(level): place for place, level in backwards}
    # Where nothing else fits, 1.000 is 1: one of two files was saved with three decimals.
    short = {fold(level.removesuffix(".000")): place for place, level in backwards}

    def place(label: str) -> int:
        if label.lower() in GAPS:
            return MISSING
        return exact.get(label, folded.get(fold(label), short.get(fold(label.removesuffix(".000")), UNKNOWN)))

    return np.array([place(_tidy(spelling)) for spelling in spellings], np.intp)
