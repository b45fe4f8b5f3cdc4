"""The steps that pose an SVM problem: the points, the Gram matrix, the primal and the dual."""

from itertools import combinations_with_replacement

from mixmargin.explain.inputs import introduce_names
from mixmargin.explain.margins.problem import Problem
from mixmargin.explain.numerals import chain, coordinates
from mixmargin.explain.page import Page, numbering
from mixmargin.prepare.wording import listing

W, X = r"\mathbf{w}", r"\mathbf{x}"
NORM = rf"\lVert {W}\rVert"
HALF = r"\frac{1}{2}"
#: The dual has a term for each pair of points, so it is written out only for a few.
_MOST_IN_DUAL, _MOST_IN_PRIMAL = 6, 10


def alpha(position: int) -> str:
    """Name a multiplier."""
    return rf"\alpha_{{{position + 1}}}"


def image(problem: Problem, point: str = f"{X}_i") -> str:
    """Name a point as w meets it."""
    return point if problem.kernel.is_linear and not problem.feature_map else rf"\phi({point})"


def penalised_norm(problem: Problem) -> str:
    """Name the squared norm in the objectives."""
    return rf"\left({NORM}^2 + b^2\right)" if problem.bias_column else f"{NORM}^2"


def primal_objective(problem: Problem) -> str:
    """Write the primal objective."""
    return rf"{HALF}\,{penalised_norm(problem)}" + ("" if problem.is_hard else r" + C \sum_i \xi_i")


def write_points(page: Page, problem: Problem) -> None:
    """List the points, with their images if there is a feature map."""
    page.step("The points")
    introduce_names(page, problem.names)
    problem.classes.introduce(page)
    columns = [(f"${X}_i$", page.cells(problem.points, page.given)), problem.classes.column()]
    if problem.feature_map:
        page.say(
            r"The feature map $\phi$ is ", problem.feature_map.describe(), ". The machine sees the images."
        )
        columns.append((rf"$\phi({X}_i)$", page.cells(problem.features, page.given)))
    page.table(numbering("point $i$", len(problem.y)), *columns)
    if problem.bias_column:
        page.say(
            "In the bias-column form each point gets one more coordinate, which is always 1. Its weight is "
            f"$b$, so the weight vector becomes $({W}, b)$ and no separate intercept is needed."
        )


def write_gram(page: Page, problem: Problem) -> None:
    """Define the Gram matrix, work out one entry, and list them all."""
    page.step("The Gram matrix")
    first, second = problem.features[:2]
    extra = " + 1" * problem.bias_column
    if problem.kernel.is_linear:
        page.say("The dual sees the points only through their dot products.")
        rule = rf"{image(problem)} \cdot {image(problem, f'{X}_j')}"
        stages = [page.products(first, second)]
    else:
        page.say(
            "The kernel is ", problem.kernel.describe(page),
            r". It stands for the dot product of two points' images $\phi$ in a feature space.",
        )  # fmt: skip
        rule, stages = f"k({X}_i, {X}_j)", problem.kernel.work_out(page, first, second)
    example = chain("K_{12}", *(stage + extra for stage in stages), page.given(problem.gram[0, 1]))
    page.show(f"K_{{ij}} = {rule}{extra}", example)
    page.matrix("$K_{ij}$", [page.cells(row, page.given) for row in problem.gram])
    if not problem.check.psd:
        page.say(
            "Caution: this matrix has the negative eigenvalue "
            f"${page.decimal(problem.check.eigenvalues[0])}$, so no feature space has these dot products. "
            "What follows meets the KKT conditions, but need not be the best solution."
        )


def write_primal(page: Page, problem: Problem) -> None:
    """State the primal, with each point's constraint if w has few coordinates."""
    page.step("The primal problem")
    if problem.is_hard:
        page.say(f"Hard margin: the margin is $2 / {NORM}$ wide, and no point may lie inside it.")
    else:
        page.say(
            f"Soft margin: the margin is $2 / {NORM}$ wide. A point may fall short of it by a slack "
            rf"$\xi_i$, at the price $C = {page.given(problem.C)}$ for each unit."
        )
    bound = "1" if problem.is_hard else r"1 - \xi_i, \quad \xi_i \ge 0"
    page.show(
        rf"\text{{minimise }} {primal_objective(problem)}",
        rf"\text{{subject to }} y_i\,({W} \cdot {image(problem)} + b) \ge {bound}",
    )
    if problem.kernel.is_linear and len(problem.y) <= _MOST_IN_PRIMAL:
        unknowns = [*coordinates(problem.features.shape[1], "w"), "b"]
        page.say("With the points put in, the constraints are:")
        page.show(*(
            page.combination(zip([*(sign * point), sign], unknowns, strict=True), page.given)
            + r" \ge 1" + ("" if problem.is_hard else rf" - \xi_{{{number}}}")
            for number, (point, sign) in enumerate(zip(problem.features, problem.y, strict=True), 1)
        ))  # fmt: skip


def write_dual(page: Page, problem: Problem) -> None:
    """State the dual, with its numbers put in if there are few."""
    page.step("The dual problem")
    y, n = problem.y, len(problem.y)
    box = r"\alpha_i \ge 0" if problem.is_hard else rf"0 \le \alpha_i \le {page.given(problem.C)}"
    _write_lagrangian(page, problem)
    page.show(
        rf"\text{{maximise }} \sum_i \alpha_i - {HALF} \sum_i \sum_j \alpha_i \alpha_j y_i y_j K_{{ij}}",
        rf"\text{{subject to }} {box}" + ("" if problem.bias_column else r", \quad \sum_i \alpha_i y_i = 0"),
    )
    if problem.bias_column:
        page.say(r"There is no constraint $\sum_i \alpha_i y_i = 0$, because there is no free intercept.")
    if n <= _MOST_IN_DUAL:
        quadratic = page.combination(
            [
                (
                    (1 + (i != j)) * y[i] * y[j] * problem.gram[i, j],
                    alpha(i) + ("^2" if i == j else rf"\*{alpha(j)}"),
                )
                for i, j in combinations_with_replacement(range(n), 2)
            ],
            page.given,
        )
        balance = page.combination((sign, alpha(i)) for i, sign in enumerate(y))
        page.say("With the numbers put in:")
        page.show(
            rf"\text{{maximise }} {' + '.join(map(alpha, range(n)))} - {HALF}\,({quadratic})",
            rf"\text{{subject to }} {box}" + ("" if problem.bias_column else rf", \quad {balance} = 0"),
        )


def _write_lagrangian(page: Page, problem: Problem) -> None:
    is_soft = not problem.is_hard
    page.say(
        r"Give each point's constraint a multiplier $\alpha_i \ge 0$"
        + r", and each $\xi_i \ge 0$ a multiplier $\mu_i \ge 0$" * is_soft
        + ". The Lagrangian is"
    )
    excess = rf"y_i\,({W} \cdot {image(problem)} + b) - 1" + r" + \xi_i" * is_soft
    page.show(
        rf"L = {primal_objective(problem)} - \sum_i \alpha_i\,({excess})" + r" - \sum_i \mu_i \xi_i" * is_soft
    )
    unknowns = listing([f"${W}$", "$b$", *[r"$\xi_i$"] * is_soft])
    page.say(f"Setting its derivatives in {unknowns} to 0 gives")
    page.show(
        rf"{W} = \sum_i \alpha_i y_i {image(problem)}, \quad "
        rf"\sum_i \alpha_i y_i = {'b' if problem.bias_column else 0}"
        + r", \quad \alpha_i + \mu_i = C"
        * is_soft
    )
    page.say("Putting these back into $L$ leaves a problem in the multipliers alone:")
