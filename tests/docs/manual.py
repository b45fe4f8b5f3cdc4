"""Running a page of the manual as a reader would.

To draw the pictures again: ``cd docs && python ../tests/docs/manual.py``.
"""

import contextlib
import io
import re
import shlex
from pathlib import Path

from mixmargin.cli import main

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
ILLUSTRATED = [ROOT / "docs" / "pictures.md", *ROOT.glob("docs/tutorial-*.md")]


def blocks(page):
    """Return the language and text of each fenced block, apart from those marked as not run."""
    pattern = r"^(<!-- not run: [^\n]+\n+)?```([^\n]*)\n(.*?)^```"
    found = re.findall(pattern, page.read_text(encoding="utf-8"), re.M | re.S)
    return [(language, body) for excused, language, body in found if not excused]


def run(page):
    """Run the Python blocks in one scope, and the commands. A text block quotes what was last printed."""
    scope, printed = {}, io.StringIO()
    for language, body in blocks(page):
        if language == "python":
            with contextlib.redirect_stdout(printed := io.StringIO()):
                exec(body, scope)
        elif language == "sh":
            with contextlib.redirect_stdout(printed := io.StringIO()):
                for line in body.replace("\\\n", "").splitlines():
                    if line.startswith("mixmargin "):
                        assert main(shlex.split(line, comments=True)[1:]) == 0, line
        elif language == "text":
            for excerpt in body.split("...\n"):
                assert excerpt in printed.getvalue()
    return scope


if __name__ == "__main__":
    for page in ILLUSTRATED:
        run(page)
