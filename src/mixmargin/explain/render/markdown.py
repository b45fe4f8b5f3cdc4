"""A page as Markdown, with formulas between dollar signs as GitHub and Jupyter read them."""

import re

from mixmargin.explain.page import Block, Equations, Heading, Page, Paragraph, Table
from mixmargin.explain.render.tex import Voice, as_standard


def _quoted(text: str) -> str:
    # Character references, since a backslash before a bracket or a dollar sign can start a formula.
    return '"' + re.sub(r"[\\`*_\[\]<>&$|~:@]", lambda sign: f"&#{ord(sign[0])};", text) + '"'


_voice = Voice(str, lambda tex: f"${as_standard(tex)}$", _quoted)


def to_markdown(page: Page) -> str:
    """Return the page."""
    return "\n\n".join([f"# {page.title}", *map(_write, page.blocks)]) + "\n"


def _write(block: Block) -> str:
    match block:
        case Heading(text):
            return f"## {text}"
        case Paragraph(pieces):
            return _voice(*pieces)
        case Equations(lines):
            return "\n\n".join(f"$$\n{as_standard(line)}\n$$" for line in lines)
        case Table(rows):
            header, *body = ([_voice(cell) for cell in row] for row in rows)
            return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---:"] * len(header), *body))
