"""Printing. No markup is interpreted and no control character gets through, so users' text stays text."""

import json
import re
import shutil
import sys
import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from mixmargin.workflows.summary import Grid, Summary

# Escape sequences start with one of the first two ranges; the others reorder text on the screen.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_INDENT = "  "
_WIDEST = 110


def complain(message: str) -> None:
    """Print one line on standard error."""
    _say("mixmargin: " + " ".join(message.splitlines()), err=True)


def show(summary: "Summary", *, as_json: bool = False, err: bool = False) -> None:
    """Print a summary, as text or as JSON, on standard output or standard error."""
    if as_json:
        from mixmargin.io.plain import plain_data

        facts = {"finding": summary.finding, "cautions": summary.cautions} | summary.facts
        typer.echo(json.dumps(plain_data(facts), indent=2), err=err)
        return
    is_terminal = (sys.stderr if err else sys.stdout).isatty()
    width = shutil.get_terminal_size().columns if is_terminal else sys.maxsize

    def paragraph(text: str, indent: str = "", *, bold: bool = False) -> None:
        text, room = _visible(text), min(width, _WIDEST) - len(indent)
        for line in textwrap.wrap(text, room, break_on_hyphens=False) if is_terminal else [text]:
            _say(indent + line, err=err, bold=bold)

    paragraph(summary.finding, bold=True)
    for caution in summary.cautions:
        paragraph(f"Caution: {caution}")
    for section in summary.sections:
        _say("", err=err)
        paragraph(section.heading, bold=True)
        for sentence in section.sentences:
            paragraph(sentence, _INDENT)
        for line in _grid_lines(section.grid, width) if section.grid else ():
            _say(line, err=err)


def say(text: str = "") -> None:
    """Print one line on standard output."""
    _say(text, err=False)


def _visible(text: str) -> str:
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def _say(text: str, *, err: bool, bold: bool = False) -> None:
    encoding = (sys.stderr if err else sys.stdout).encoding or "ascii"
    text = _visible(text).encode(encoding, "backslashreplace").decode(encoding)
    typer.echo(typer.style(text, bold=True) if bold else text, err=err)


def _grid_lines(grid: "Grid", width: int) -> Iterator[str]:
    """Lay a grid out, in several blocks that each repeat its first column if it is too wide."""
    from rich.cells import cell_len

    columns = []
    for position, cells in enumerate(zip(grid.header, *grid.rows, strict=True)):
        texts = [_visible(cell) for cell in cells]
        size = max(map(cell_len, texts))
        padded = [(text, " " * (size - cell_len(text))) for text in texts]
        columns.append([text + gap if position in grid.worded else gap + text for text, gap in padded])
    first, *others = ([_INDENT + cell for cell in column] for column in columns)
    lines = first
    for position, column in enumerate(others, 1):
        is_full = cell_len(lines[0] + column[0]) > width and position not in grid.worded
        if is_full and lines is not first:
            yield from (*lines, "")
            lines = first
        lines = [line + cell for line, cell in zip(lines, column, strict=True)]
    yield from (line.rstrip() for line in lines)
