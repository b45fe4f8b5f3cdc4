r"""The small part of TeX in which solutions are written, and its translation for terminals and browsers.

Three commands are our own: ``\*`` is a product sign and ``\p{...}`` a bracket that only plain text needs,
and ``\e{n}`` is "times ten to the n".
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from html import escape

from mixmargin.explain.page import Piece, Quoted

#: Marks both sides of a symbol that closes up the spaces around it in plain text.
_TIGHT = "\0"
_TOKEN = re.compile(r"\\(?:begin|end)\{bmatrix\}|\\l[vV]ert ?|\\[a-zA-Z]+|\\.|.")
_GREEK = ["alpha", "gamma", "lambda", "mu", "xi", "pi", "sigma", "phi", "Sigma"]
#: Each symbol in plain text, and in HTML.
_SYMBOLS = {
    **{rf"\{name}": (name, f"<i>&{name};</i>") for name in _GREEK},
    **{rf"\{name}": (name, name) for name in ["exp", "ln", "tanh", "max", "min", "det"]},
    r"\*": ("*", "&thinsp;"),
    r"\,": (" ", "&thinsp;"),
    r"\quad": (" ", "&emsp;"),
    r"\times": ("*", "&times;"),
    r"\cdot": (f"{_TIGHT}.{_TIGHT}", "&middot;"),
    r"\approx": ("~", "&asymp;"),
    r"\le": ("<=", "&le;"),
    r"\ge": (">=", "&ge;"),
    r"\sum": ("sum", "<big>&sum;</big>"),
    r"\infty": ("infinity", "&infin;"),
    r"\top": ("T", "T"),
    r"\dots": ("...", "&hellip;"),
    r"\lVert": ("|", "&Vert;"),
    r"\rVert": ("|", "&Vert;"),
    r"\lvert": ("|", "|"),
    r"\rvert": ("|", "|"),
    r"\left": ("", ""),
    r"\right": ("", ""),
    r"\begin{bmatrix}": ("[[", '<span class="matrix"><span><span>'),
    r"\end{bmatrix}": ("]]", "</span></span></span>"),
    "&": (f"{_TIGHT}, {_TIGHT}", "</span><span>"),
    "\\\\": (f"{_TIGHT}], [{_TIGHT}", "</span></span><span><span>"),
    "-": ("-", "&minus;"),
}


def _outline(text: str) -> str:
    """Return the text with each bracket and its content as one character."""
    shorter = re.sub(r"\([^()]*\)|\|[^|]*\|", "_", text)
    return text if shorter == text else _outline(shorter)


def _whole(text: str) -> str:
    """Bracket a part of a fraction or a script, unless it is one number, name or bracket already."""
    return text if re.fullmatch(r"-?[\w.^!]+", _outline(text)) else f"({text})"


#: Each command's number of arguments, and what it makes of them in plain text and in HTML.
_COMMANDS: dict[str, tuple[int, Callable[..., str], Callable[..., str]]] = {
    r"\frac": (
        2,
        lambda top, bottom: f"{_whole(top) if ' ' in _outline(top) else top}/{_whole(bottom)}",
        '<span class="fraction"><span>{}</span><s>/</s><span>{}</span></span>'.format,
    ),
    r"\sqrt": (1, "sqrt({})".format, '&radic;<span class="root">{}</span>'.format),
    r"\mathbf": (1, str, '<b class="upright">{}</b>'.format),
    r"\text": (1, str, lambda words: re.sub("</?i>", "", words)),
    r"\p": (1, "({})".format, str),
    r"\e": (1, "e{}".format, "&times;10<sup>{}</sup>".format),
    "_": (1, lambda script: script if script.isdigit() else f"_{script}", "<sub>{}</sub>".format),
    "^": (1, lambda script: f"^{_whole(script)}", "<sup>{}</sup>".format),
}


def _translate(token: str, rest: Iterator[str], is_html: bool) -> str:
    """Translate one token, taking from `rest` whatever belongs to it."""
    if token == "{":
        return "".join(_translate(inner, rest, is_html) for inner in iter(rest.__next__, "}"))
    if token in _COMMANDS:
        count, plain, rich = _COMMANDS[token]
        return (rich if is_html else plain)(*[_translate(next(rest), rest, is_html) for _ in range(count)])
    if token in _SYMBOLS or token.startswith("\\"):
        return _SYMBOLS[token.rstrip()][is_html]
    if is_html:
        return f"<i>{token}</i>" if token.isalpha() else escape(token)
    return token


def as_html(tex: str) -> str:
    """Return a formula in HTML that needs no script or font."""
    return f'<span class="math">{_translate("{", iter(_TOKEN.findall(tex + "}")), True)}</span>'


def as_plain(tex: str) -> str:
    """Return a formula in ASCII."""
    text = _translate("{", iter(_TOKEN.findall(tex + "}")), False)
    text = re.sub("(?<! )  (?! )", " ", text)
    return re.sub(f" *{_TIGHT}([^{_TIGHT}]*){_TIGHT} *", r"\1", text)


def as_standard(tex: str) -> str:
    """Return a formula without our own commands."""
    return tex.replace(r"\*", r"\,").replace(r"\p{", "{").replace(r"\e{", r"{\times}10^{")


@dataclass(frozen=True)
class Voice:
    """How a rendering writes our words, our formulas and a user's text."""

    words: Callable[[str], str]
    formula: Callable[[str], str]
    quoted: Callable[[str], str]

    def __call__(self, *pieces: Piece) -> str:
        """Write the pieces of a paragraph or a cell."""
        return "".join(map(self._write, pieces))

    def _write(self, piece: Piece) -> str:
        if isinstance(piece, Quoted):
            return self.quoted(piece.text)
        parts = enumerate(piece.split("$"))
        return "".join(self.formula(part) if position % 2 else self.words(part) for position, part in parts)
