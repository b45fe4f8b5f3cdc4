"""Every kind of solution in every rendering, and its pictures."""

import json
import re
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pytest
from markdown_it import MarkdownIt
from matplotlib.figure import Figure
from PIL import Image

from mixmargin import explain, kernels

X, Y = [[0, 1], [-1, 3], [1, 3]], [-1, 1, 1]
XOR, XOR_Y = [[1, 1], [-1, -1], [1, -1], [-1, 1]], [1, 1, -1, -1]
PLANE = [[0, 0], [1, 1], [0, 2], [1, 0], [4, 4], [5, 3], [6, 5], [2, 2], [4, 2]]
ODD = r"<b>$x_1$ & 100% {\bad} #~^|*a* [b](c) `d` [red]"
LARGEST = np.random.default_rng(0).integers(-9, 10, (30, 6))


@pytest.fixture(scope="module")
def solutions():
    return [
        explain.svm(
            X, [ODD, "\x1b[2J\nnaïve ß λ 中", "\x1b[2J\nnaïve ß λ 中"], names=[ODD, "b"], query=[0, 0]
        ),
        explain.svm([*X, [0, 5]], [*Y, 1], bias_column=True),
        explain.svm(PLANE, [1, -1, 1, 1, -1, -1, 1, -1, 1], C=0.5),
        explain.svm([0, 1, 2], [1, -1, 1], C=1),
        explain.svm(XOR, XOR_Y),
        explain.svm([0, 0], [1, -1], kernel="rbf"),
        explain.svm(XOR, XOR_Y, kernel=kernels.Polynomial(2) + 0.5 * kernels.RBF(), query=[2, 3]),
        explain.svm(XOR, XOR_Y, feature_map="(x1, x2, sqrt(2)*x1*x2)"),
        explain.svm([-1, 0, 1], [1, -1, 1], feature_map="(x, x^2)"),
        explain.svm(X, Y, alpha=[1, 1, 1], C=2),
        explain.svm(y=Y, alpha=[1, 0, 1], C=1),
        explain.svm(LARGEST, [1, -1] * 15, C=1),
        explain.line(X, Y, lines=[([0, 2], -4), ([0.5, 0.5], -1)], C=[1, 10], width=2, queries=[1, 1]),
        explain.line(w=[2], b=1),
        explain.em([0, 1, 2, 3], [0.5, 2.5], iterations=2),
        explain.em(PLANE, [[0, 0], [3, 3]], covariance_type="diag"),
        explain.em([0, 1, 2, 9], responsibilities=[0.9, 0.9, 0.9, 0.1], iterations=40),
        explain.em(LARGEST, n_components=2, iterations=2),
        explain.kmeans(PLANE, [[0, 0], [1, 0], [50, 50]]),
        explain.kmeans([0, 1, 2, 3], [0, 1]),
        explain.kernel("poly", [1, 2], [3, 1], degree=2),
        explain.kernel("rbf", 1, 2, points=[0, 1, 2]),
        explain.kernel("x - z", points=[0, 1]),
        explain.kernel(gram=[[1, 2], [2, 1]]),
        explain.criteria(3, 4, n_points=100, log_likelihood=-250),
    ]


class Outline(HTMLParser):
    """A page's tags and its text. It fails on a tag that closes out of turn."""

    def __init__(self, page):
        super().__init__()
        self.open, self.tags, self.text = [], set(), ""
        self.feed(page)

    def handle_starttag(self, tag, _):
        self.tags.add(tag)
        self.open += [tag] * (tag not in ("meta", "img"))

    def handle_endtag(self, tag):
        assert self.open.pop() == tag

    def handle_data(self, data):
        self.text += data


def test_plain_text_is_narrow_ascii_with_no_tex_left(solutions):
    for solution in solutions[1:]:
        text = str(solution)
        assert text.isascii()
        assert not re.search(r"[\\${}\0]|\bnan\b", text)
        assert max(map(len, text.splitlines())) <= 100


def test_html_is_well_formed_and_json_is_strict(solutions):
    for solution in solutions:
        page = Outline(solution._repr_html_())
        assert not page.open
        assert ("img" in page.tags) == bool(solution.pictures)
        assert json.loads(solution.to_json(), parse_constant=pytest.fail).keys() == {
            *solution.values,
            "exact",
        }


def test_a_users_text_stays_text(solutions):
    solution = solutions[0]
    from_markdown = Outline(MarkdownIt().enable("table").render(solution.to_markdown()))
    assert from_markdown.tags == {"h1", "h2", "p", "table", "thead", "tbody", "tr", "th", "td"}
    assert "$x_1$ &" not in solution.to_markdown()
    for text in (solution.to_text(width=999), from_markdown.text, Outline(solution.to_html()).text):
        assert ODD in text
        assert r"\x1b[2J\nnaïve ß λ 中" in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_and_fits_the_page(solutions, tmp_path):
    end = r"\end{document}"
    others = "".join(solution.to_latex(standalone=False) for solution in solutions[1:])
    (tmp_path / "all.tex").write_text(solutions[0].to_latex().replace(end, others + end), encoding="ascii")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "all.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace", check=False)
    assert run.returncode == 0, run.stdout[-2000:]
    assert not re.findall(
        r"Overfull.*|Missing character.*|Warning.*", (tmp_path / "all.log").read_text("latin1")
    )


def test_every_picture_draws_on_the_axes_it_is_given(solutions):
    for solution in solutions[1:]:
        for kind in solution.pictures:
            figure = Figure()
            ax = solution.plot(kind, ax=figure.add_subplot())
            assert figure.axes == [ax]
            assert ax.has_data()


def level_lines(ax):
    contours = (part for part in ax.collections if hasattr(part, "levels") and not part.filled)
    lines = (line for part in contours for line in zip(part.levels, part.get_paths(), strict=True))
    return [(level, path.vertices) for level, path in lines if len(path)]


def test_no_boundary_is_drawn_through_the_rounding_of_a_constant_function():
    solution = explain.svm([[0, 0], [1, 1], [0, 1], [1, 0]], [-1, -1, 1, 1], C=1)
    assert not solution.w.any()
    assert level_lines(solution.plot(ax=Figure().add_subplot())) == []


def test_a_boundary_is_drawn_where_a_feature_map_is_defined():
    solution = explain.svm([[0, 0], [0, 1], [4, 0], [4, 1]], [-1, -1, 1, 1], feature_map="(sqrt(x1), x2)")
    assert dict(level_lines(solution.plot(ax=Figure().add_subplot())))[0][:, 0] == pytest.approx(1, abs=0.01)


def test_the_drawn_lines_are_the_solutions():
    lines = level_lines(explain.svm(X, Y).plot(ax=Figure().add_subplot()))
    assert [level for level, _ in lines] == [-1, 0, 1]
    for level, vertices in lines:
        assert vertices[:, 1] == pytest.approx(2 + level)


def test_an_outlier_moves_the_hard_boundary_and_not_the_soft_one():
    points, y = [[0, 0], [0, 2], [4, 0], [4, 2], [4, 1], [3.5, 1]], [-1, -1, 1, 1, 1, -1]
    ax = explain.svm(points, y, C=0.2).plot("hard_and_soft", ax=Figure().add_subplot())
    hard, soft = (vertices[:, 0] for level, vertices in level_lines(ax) if level == 0)
    assert hard == pytest.approx(3.75)
    assert soft == pytest.approx(2)


def test_the_animation_has_a_frame_for_each_iteration(tmp_path):
    solution = explain.em(PLANE, [[0, 0], [3, 3]], iterations=2)
    solution.save(tmp_path / "em.gif")
    with Image.open(tmp_path / "em.gif") as animation:
        assert animation.n_frames == 3
    assert solution.animate()._repr_html_().count("data:image/png") == 3
