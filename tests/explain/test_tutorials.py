"""The pages on worked solutions run, print what they say they print, and draw the pictures that they show.

To draw the pictures again: ``cd docs && python ../tests/explain/test_tutorials.py``.
"""

import re
import shlex
from pathlib import Path

import pytest

from mixmargin.cli import main

DOCS = Path(__file__).resolve().parents[2] / "docs"
TUTORIALS = ("tutorial-mixtures.md", "tutorial-svms.md")


def blocks(name):
    return re.findall(r"^```(\w+)\n(.*?)^```", (DOCS / name).read_text(encoding="utf-8"), re.M | re.S)


@pytest.mark.parametrize("name", [*TUTORIALS, "explain.md"])
def test_the_page_runs_as_written(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    scope, printed = {}, ""
    for language, body in blocks(name):
        if language == "python":
            exec(body, scope)
            printed = capsys.readouterr().out
        elif language == "sh":
            assert {main(shlex.split(line)[1:]) for line in body.splitlines()} == {0}
        else:
            for excerpt in body.split("...\n"):
                assert excerpt in printed
    shown = set(re.findall(r"!\[.*\]\((.*)\)", (DOCS / name).read_text(encoding="utf-8")))
    assert shown == {path.as_posix() for path in Path().glob("images/*")}
    assert all((DOCS / picture).is_file() for picture in shown)


if __name__ == "__main__":
    for tutorial in TUTORIALS:
        exec("".join(body for language, body in blocks(tutorial) if language == "python"), {})
