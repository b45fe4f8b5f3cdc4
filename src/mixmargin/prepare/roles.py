"""Deciding what each column is: a measurement, a category, or something a model must not see."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from mixmargin.arrays import Floats
from mixmargin.prepare.columns import CellError, Column
from mixmargin.prepare.encoders import MOST_LEVELS
from mixmargin.prepare.table import Table

_NUMBERED = (
    "(cust|customer|client|user|member|patient|subject|student|person|passenger|emp|employee|account|order"
    "|invoice|transaction|ticket|product|item|store|session|record|sample|case|serial)"
)
_IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|zip|zipcode|postcode|phone)$|^id[\W_])|[a-z](Id|ID)$"
    rf"|(?i:^{_NUMBERED}id$)"
    r"|^__\w*index\w*__$"  # What pandas and Dask call their row labels in a Parquet file.
)
# These also name measurements, so they count only where hardly a value repeats.
_COUNTER_NAME = re.compile(
    r"(?i)^(index|idx|rows?|row.?(names?|num|number)|unnamed.*|obs|#)$|(^|[\W_])(no|nr|number|key|code)\.?$"
    rf"|^{_NUMBERED}[\W_]?(no|nr|num|number|key|code|#)?$"
)
_DATE_NAME = re.compile(r"(?i)(^|[\W_])(date|datetime|timestamp|dob)$|(?-i:[a-z](Date|Timestamp))$")
_MOMENT_NAME = re.compile(r"(?i)(^|[\W_])(time|ts|at|on|created|updated|modified)$")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"(?i)\s*(\d{{1,4}}([-/.])\d\d?\2\d{{1,4}}|\d\d?[ -]{_MONTH}[ -]\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})"
    r"([ T]\d\d?:\d\d.*)?\s*"
)
#: In a shorter table, distinct values in a run happen by chance.
_SHORTEST_RUN = 10
#: An identifier has this many distinct values per row, since a few records are entered twice.
_MOSTLY = 0.9
#: Unix times, in seconds, of the years 1990 to 2100.
_UNIX_TIMES = (6.3e8, 4.1e9)
#: Row numbers stay recognisable when a filter has removed up to this share of the rows.
_FILTERED_SHARE = 0.5
#: Spreadsheets count days from 1900, and reached this number in 1954.
_FIRST_SERIAL_DATE = 20_000
_FEW_LEVELS = 50
_CODE_VALUES = 5
#: Up to this many features of a LIBSVM file count as ordinary columns; more stay a sparse block.
_DENSE_FEATURES = 500


class Role(StrEnum):
    """What a column is. The values are the words that summaries use."""

    NUMBER = "number"
    CATEGORY = "category"
    WORDS = "words"
    SPARSE = "sparse"
    IDENTIFIER = "identifier"
    CONSTANT = "constant"
    EMPTY = "empty"
    TEXT = "text"
    DATE = "date"
    IGNORED = "ignored"


#: The name under which the features of a wide LIBSVM file appear, as one block.
SPARSE_BLOCK = "features"


@dataclass(frozen=True)
class Choice:
    """The user's say in which columns a job reads, each by name or position.

    Attributes
    ----------
    ignore : sequence of str or int
        Leave these out.
    columns : sequence of str or int
        Use these and no others, even where they look like identifiers or codes.
    categorical : sequence of str or int
        Take these as categories, even where they hold numbers.
    text : sequence of str or int
        Take these as bags of words.
    """

    ignore: Sequence[str | int] = ()
    columns: Sequence[str | int] = ()
    categorical: Sequence[str | int] = ()
    text: Sequence[str | int] = ()


def assign_roles(table: Table, choice: Choice, *, target: str | None = None) -> dict[str, Role]:
    """Return the role of every column but the target, in the table's order."""
    ignored, wanted, categorical, worded = (
        {column.name for column in table.select(names)}
        for names in (choice.ignore, choice.columns, choice.categorical, choice.text)
    )
    unnamed = {name for name, heading in zip(table.names, table.headings, strict=True) if not heading.strip()}
    # pandas and R write their row labels first, under a blank heading.
    row_labels = unnamed & set(table.names[:1]) if any(table.headings) else set()
    features = [] if table.sparse is None else np.unique(table.sparse.indices).tolist()
    is_wide = len(features) > _DENSE_FEATURES and not wanted
    if is_wide and (ignored | categorical) - set(table.names):
        raise ValueError(f"{table.name} has too many features to set single ones apart; pass --columns")

    roles = {}
    for name in table.names + ([] if is_wide else [str(index) for index in features]):
        if name == target:
            continue
        column = table.column(name)
        if name in ignored or (wanted and name not in wanted | categorical | worded):
            roles[name] = Role.IGNORED
        elif name in worded:
            roles[name] = Role.WORDS
        elif name in categorical or (table.sparse is not None and name in table.names):
            roles[name] = Role.CATEGORY
        elif name in row_labels - wanted and len(column.spellings[0]) == len(table):
            roles[name] = Role.IDENTIFIER
        elif column.is_numeric:
            roles[name] = _numeric_role(column, trusted=name in wanted or len(table.columns) == 1)
        else:
            roles[name] = Role.CATEGORY if name in wanted else _text_role(column)
        if roles[name] is Role.EMPTY and name in unnamed:  # A separator at the end of each line.
            del roles[name]
    return roles | ({SPARSE_BLOCK: Role.SPARSE} if is_wide else {})


def set_codes_apart(table: Table, roles: dict[str, Role]) -> dict[str, Role]:
    """Call numeric columns of a few whole values categories, unless they are most of the table.

    A Gaussian fitted to one value of such a column has no width, and wins on likelihood alone.
    """
    numeric = having(roles, Role.NUMBER)
    codes = [name for name in numeric if _is_code(table.column(name).numbers)]
    return roles | dict.fromkeys(codes, Role.CATEGORY) if 2 * len(codes) <= len(numeric) else roles


def having(roles: dict[str, Role], *wanted: Role) -> list[str]:
    """Return the names of the columns that have one of the roles."""
    return [name for name, role in roles.items() if role in wanted]


def _numeric_role(column: Column, *, trusted: bool) -> Role:
    named_so = not trusted and _IDENTIFIER_NAME.search(column.name)
    try:
        values = column.numbers[~np.isnan(column.numbers)]
    except CellError as error:
        if named_so:
            return Role.IDENTIFIER
        name = shlex.quote(column.name)
        raise CellError(f"{error}; fix it, or pass --ignore {name} or --categorical {name}") from None
    if not len(values):
        return Role.EMPTY
    if values.min() == values.max():
        return Role.CONSTANT
    if not trusted and _DATE_NAME.search(column.name) and values.min() > _FIRST_SERIAL_DATE:
        return Role.DATE
    if trusted or (values != np.round(values)).any():
        return Role.NUMBER
    distinct = len(np.unique(values))
    if named_so:
        return Role.CATEGORY if distinct <= min(_FEW_LEVELS, len(values) / 2) else Role.IDENTIFIER
    if _COUNTER_NAME.search(column.name) and distinct >= _MOSTLY * len(values):
        return Role.IDENTIFIER
    if _are_dates(column.name, values):
        return Role.DATE
    return Role.IDENTIFIER if _counts_rows(values, distinct) else Role.NUMBER


def _are_dates(name: str, values: Floats) -> bool:
    """Recognise dates written as 20240131, and Unix times under a name such as ``created_at``."""
    low, high = values.min(), values.max()
    if low >= 1900_00_00 and high < 2100_00_00 and len(values) >= _SHORTEST_RUN:
        months, days = values // 100 % 100, values % 100
        return bool(((months >= 1) & (months <= 12) & (days >= 1) & (days <= 31)).all())
    first, last = _UNIX_TIMES
    return bool(_MOMENT_NAME.search(name)) and any(
        first * unit < low < high < last * unit for unit in (1, 1000)
    )


def _counts_rows(values: Floats, distinct: int) -> bool:
    """Recognise row numbers, also after the rows were shuffled, filtered or a few were repeated."""
    span = values.max() - values.min() + 1
    if distinct < max(_SHORTEST_RUN, _MOSTLY * len(values)):
        return False
    steps = np.diff(values)
    is_sequence = distinct == span or steps.min() == steps.max()
    # Among 100 or more measurements that fill half their range, many would coincide.
    is_filtered = distinct >= _FILTERED_SHARE * span and (steps.min() > 0 or distinct >= 100)
    return bool(is_sequence or is_filtered)


def _is_code(values: Floats) -> bool:
    values = values[~np.isnan(values)]
    if len(np.unique(values[:1000])) > _CODE_VALUES:
        return False
    distinct = np.unique(values)
    return len(distinct) <= min(_CODE_VALUES, len(values) / 4) and bool((distinct % 1 == 0).all())


def _text_role(column: Column) -> Role:
    sample = column.sample
    if 2 * sum(bool(_DATE.fullmatch(cell)) for cell in sample) > len(sample):
        return Role.DATE
    spellings, codes = column.spellings
    # Merging spellings takes time, and cannot rescue a column that has this many.
    counts = column.labels.counts() if len(spellings) <= 100 * MOST_LEVELS else np.bincount(codes)
    commonest = np.sort(counts)[-MOST_LEVELS:]
    if 2 * commonest[commonest > 1].sum() < counts.sum():  # Most rows would encode as nothing.
        is_prose = 2 * sum(" " in cell.strip() for cell in sample) > len(sample)
        return Role.TEXT if is_prose else Role.IDENTIFIER
    return Role.CONSTANT if counts[0] == len(codes) else Role.CATEGORY
