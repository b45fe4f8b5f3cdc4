"""Noticing a row of totals under a table, which would otherwise be its largest outlier."""

import re

import numpy as np

from mixmargin.prepare.table import Table

_CAPTION = re.compile(r"(?i)\s*(grand |sub-?)?(totals?|totale|sum|summe|gesamt|average|mean)\s*:?\s*")
_LEAST_ROWS = 4
#: Fewer numbers than this add up by chance, as 0, 1, 2, 3 do.
_LEAST_TERMS = 8
_ROUNDING = 1e-3


def refuse_totals(table: Table) -> None:
    """Raise where the last row is captioned as a total, or holds the sums of its columns."""
    if len(table) >= _LEAST_ROWS and (_is_captioned(table) or _holds_sums(table)):
        raise ValueError(
            f"{table.name}, row {table.rows[-1]} looks like a totals row; "
            "pass --skip-last 1 to leave it out, or --skip-last 0 to keep it"
        )


def _is_captioned(table: Table) -> bool:
    for column in table.columns:
        if _CAPTION.fullmatch(column.cell(-1)):
            codes = column.spellings[1]
            return codes[-1] not in codes[:-1]
    return False


def _holds_sums(table: Table) -> bool:
    sums = others = terms = 0
    for column in table.columns:
        try:
            values = column.numbers if column.is_numeric else None
        except ValueError:  # It will be named if the job needs this column.
            continue
        if values is None or np.isnan(values[-1]):
            continue
        last, above = values[-1], values[:-1]
        # A sum of a single term, or of terms that cancel as in a centred column, is no evidence.
        is_largest = last != 0 and not (np.abs(above) >= abs(last)).any()
        if is_largest and abs(np.nansum(above) - last) <= _ROUNDING * abs(last):
            sums, terms = sums + 1, terms + int(np.count_nonzero(np.abs(above) > 0))
        else:
            others += 1
        if others > sums + _LEAST_ROWS:
            break
    return terms >= _LEAST_TERMS and (sums > others or sums > 1)
