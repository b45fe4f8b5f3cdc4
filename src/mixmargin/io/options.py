"""What the user may say about a text table."""

from dataclasses import dataclass
from typing import Literal

from mixmargin.parameters import check_integer


@dataclass(frozen=True)
class ReadOptions:
    """What the user may say about a text table. Whatever is left as None is worked out.

    Attributes
    ----------
    encoding : str
        The text's encoding.
    separator : str or None
        The character between cells.
    decimal : {".", ",", None}
        The decimal mark; the other one then groups thousands.
    header : bool or None
        Whether the first row names the columns.
    skip, skip_last : int or None
        How many rows to leave out above the header, and below the data.
    """

    encoding: str = "utf-8"
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    header: bool | None = None
    skip: int | None = None
    skip_last: int | None = None

    def __post_init__(self) -> None:
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise ValueError(f"the separator must be one character, and no quote; got {self.separator!r}")
        if self.decimal not in (".", ",", None):
            raise ValueError(f"the decimal mark must be '.' or ',', got {self.decimal!r}")
        for name in ("skip", "skip_last"):
            if getattr(self, name) is not None:
                check_integer(name, getattr(self, name), at_least=0)
