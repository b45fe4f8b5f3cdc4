"""A page as LaTeX that compiles with pdflatex and the packages of any basic installation."""

import re
import unicodedata

from mixmargin.explain.page import Block, Equations, Heading, Page, Paragraph, Table
from mixmargin.explain.render.tex import Voice, as_standard
from mixmargin.explain.render.text import split_columns

_PREAMBLE = r"""\documentclass{article}
\usepackage[margin=2.2cm]{geometry}
\usepackage{amsmath}
\setlength{\parindent}{0pt}
\setlength{\parskip}{1ex}
\setlength{\emergencystretch}{6em}
\begin{document}
"""
#: A table as wide as this many characters of plain text fits between the margins.
_WIDTH = 94
#: A vector with more entries is set so that a line can break inside it.
_UNBROKEN = 6
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0308\u030a\u030c\u0327", "`'^~=u\"rvc", strict=True)
)
_LETTERS = dict(zip("ßæÆøØœŒ", ["ss", "ae", "AE", "o", "O", "oe", "OE"], strict=True))
_GREEK = re.compile(r"GREEK SMALL LETTER (?!OMICRON)(\w+)")


def _character(character: str) -> str:
    """Write any character, by its code point if the standard fonts lack it."""
    if character.isascii():
        return (
            character if character.isalnum() or character in " ()+-*/.,=" else rf"\symbol{{{ord(character)}}}"
        )
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return rf"\{_ACCENTS[marks[0]]}{{{letter}}}"
    if character in _LETTERS:
        return rf"\{_LETTERS[character]}{{}}"
    if "\u03b1" <= character <= "\u03c9" and (greek := _GREEK.fullmatch(unicodedata.name(character))):
        return f"$\\{greek[1].lower().replace('lamda', 'lambda')}$"
    return f"<U+{ord(character):04X}>"


def _formula(tex: str) -> str:
    def loosened(vector: re.Match[str]) -> str:
        entries = vector[1].split(", ")
        return vector[0] if len(entries) <= _UNBROKEN else "(" + r",\allowbreak ".join(entries) + ")"

    return as_standard(re.sub(r"\\left\(((?:(?!\\left|\\right).)*)\\right\)", loosened, tex))


_voice = Voice(
    str,
    lambda tex: f"${_formula(tex)}$",
    lambda text: rf"\texttt{{{''.join(map(_character, unicodedata.normalize('NFC', text)))}}}",
)


def to_latex(page: Page, *, standalone: bool) -> str:
    """Return a whole document, or a part for one that loads amsmath."""
    body = "\n\n".join([rf"\section*{{{page.title}}}", *map(_write, page.blocks)]) + "\n"
    return f"{_PREAMBLE}{body}\\end{{document}}\n" if standalone else body


def _write(block: Block) -> str:
    match block:
        case Heading(text):
            return rf"\subsection*{{{text}}}"
        case Paragraph(pieces):
            return _voice(*pieces)
        case Equations(lines):
            # Formulas in running text break where they must, which displayed ones cannot.
            body = "\\par\n".join(rf"\hangindent=2em $\displaystyle {_formula(line)}$" for line in lines)
            return f"\\begin{{quote}}\\raggedright\\lineskiplimit=3pt\\lineskip=3pt\n{body}\n\\end{{quote}}"
        case Table():
            return "\n".join(map(_grid, split_columns(block, _WIDTH)))


def _grid(table: Table) -> str:
    header, *body = (" & ".join(map(_voice, row)) + r" \\" for row in table.rows)
    start = r"\begin{center}\renewcommand{\arraystretch}{1.3}"
    return "\n".join(
        [
            start,
            rf"\begin{{tabular}}{{{'r' * len(table.rows[0])}}}",
            header + r" \hline",
            *body,
            r"\end{tabular}\end{center}",
        ]
    )
