"""``mixmargin explain``."""

from typing import Annotated, Any

import typer
from typer import Option

import mixmargin as mm
from mixmargin.cli.explain_options import (
    KernelChoice,
    Source,
    number_option,
    numbers_option,
    split,
    split_all,
)
from mixmargin.cli.explain_output import Showing
from mixmargin.cli.options import Reading, with_groups

explain = typer.Typer(rich_markup_mode=None)

Target = Annotated[
    str | None, Option(metavar="COLUMN", help="The column of FILE that holds the two classes.")
]
Labels = Annotated[str | None, numbers_option("The classes of --points, such as -,+,+.", "--labels", "--y")]
Positive = Annotated[str | None, Option(metavar="LABEL", help="The class that is +1.")]
Queries = Annotated[
    list[str] | None, Option("--query", metavar="POINT", help="A point to classify. Repeat it.")
]
Iterations = Annotated[
    int | None, Option("--iterations", "--steps", metavar="N", help="Stop after N iterations.")
]


@explain.callback(invoke_without_command=True)
def _start(context: typer.Context) -> None:
    """Show the working of a small problem, step by step.

    Numbers may be fractions, such as 1/3. Commas separate numbers, and semicolons points.

    Example: mixmargin explain em --points 0,1,2,3 --means 0.5,2.5 --variances 1,1
    """
    if context.invoked_subcommand is None:
        print(context.get_help())


@explain.command()
@with_groups
def kmeans(
    *,
    source: Source,
    centres: Annotated[str | None, numbers_option("The starting centres.", "--centres", "--centers")] = None,
    clusters: Annotated[
        int | None, Option("--clusters", "-k", metavar="K", help="Or pick K of the points.")
    ] = None,
    iterations: Iterations = None,
    showing: Showing,
    reading: Reading,
) -> None:
    """Work out k-means: distances, assignments, new centres and distortion.

    Pictures: clusters, start, distortion.

    Example: mixmargin explain kmeans --points 0,1,2,3 --centres 0,1
    """
    settings = {"centres": split(centres), "n_clusters": clusters, "iterations": iterations}
    showing.deliver(source.file, mm.explain.kmeans, **source.read(reading), **settings)


@explain.command()
@with_groups
def em(
    *,
    source: Source,
    means: Annotated[str | None, numbers_option("The starting means.")] = None,
    variances: Annotated[
        str | None, numbers_option("A number, or a row, for each component. Default: 1.")
    ] = None,
    covariances: Annotated[str | None, numbers_option("Or whole matrices: '2,1,1,2;1,0,0,1'.")] = None,
    weights: Annotated[str | None, numbers_option("The starting weights. Default: equal.")] = None,
    responsibilities: Annotated[
        str | None, numbers_option("Or start from these: a row for each point.")
    ] = None,
    components: Annotated[
        int | None, Option("--components", "-k", metavar="K", help="Or start from K of the points.")
    ] = None,
    covariance_type: Annotated[str, Option(metavar="NAME", help="full, diag, spherical or tied.")] = "full",
    iterations: Iterations = None,
    worked: Annotated[int | None, Option(metavar="N", help="Write N iterations out in full.")] = None,
    tol: Annotated[str, number_option("The stop rules' tolerance.")] = "0.001",
    showing: Showing,
    reading: Reading,
) -> None:
    """Work out EM for a Gaussian mixture: E step, M step, stop rules, BIC and AIC.

    Pictures: mixture, start, likelihood.

    Example: mixmargin explain em --points 0,1,2,3 --means 0.5,2.5 --variances 1,1
    """
    data = source.read(reading)
    lists = {"means": means, "variances": variances, "weights": weights, "responsibilities": responsibilities}
    showing.deliver(
        source.file,
        mm.explain.em,
        **data,
        **{name: split(text) for name, text in lists.items()},
        covariances=_matrices(split(covariances), _dimension(data["X"])),
        n_components=components,
        covariance_type=covariance_type,
        iterations=iterations,
        worked=worked,
        tol=tol,
    )


@explain.command()
@with_groups
def svm(
    *,
    source: Source,
    target: Target = None,
    labels: Labels = None,
    hard: Annotated[bool, Option("--hard", help="A hard margin, which is the default without -C.")] = False,
    cost: Annotated[str | None, number_option("A soft margin, at this price of slack.", "-C", "--C")] = None,
    bias_column: Annotated[
        bool, Option("--bias-column", help="Append a 1 to each point in place of b.")
    ] = False,
    choice: KernelChoice,
    alpha: Annotated[
        str | None, numbers_option("Check your own multipliers.", "--alpha", "--multipliers")
    ] = None,
    queries: Queries = None,
    positive: Positive = None,
    showing: Showing,
    reading: Reading,
) -> None:
    """Work out an SVM in exact fractions: dual, multipliers, w, b, margin and KKT conditions.

    Pictures: boundary, hulls, hard_and_soft, lifted.

    Example: mixmargin explain svm --points '0,1;-1,3;1,3' --labels -,+,+ --hard
    """
    data = _labelled(source, reading, target, labels, needed=alpha is None, guess=True)
    if data.get("y") is None:
        raise ValueError("give the classes: --target COLUMN with a FILE, or --labels with --points")
    settings = {"C": cost, "hard": hard or None, "bias_column": bias_column, "alpha": split(alpha)}
    new = split_all(queries, _dimension(data["X"]))
    showing.deliver(
        source.file, mm.explain.svm, **data, **settings, **choice.arguments(), queries=new, positive=positive
    )


@explain.command()
@with_groups
def line(
    *,
    source: Source,
    target: Target = None,
    labels: Labels = None,
    w: Annotated[
        list[str], numbers_option("The normal vector. Repeat it and -b to compare lines.", "-w", "--w")
    ],
    b: Annotated[
        list[str] | None, number_option("The intercept in w.x + b. Default: 0.", "-b", "--b")
    ] = None,
    cost: Annotated[str | None, numbers_option("Prices of slack for the objective.", "-C", "--C")] = None,
    width: Annotated[str | None, number_option("A margin width to find |w| for.")] = None,
    queries: Queries = None,
    positive: Positive = None,
    showing: Showing,
    reading: Reading,
) -> None:
    """Judge a given line w.x + b = 0: distances, slacks, objective and canonical scale.

    Example: mixmargin explain line --points '2,1;0,0' --labels +,- -w 3,4 -b -5
    """
    normals = split_all(w, 2) or []
    intercepts = [word for text in b for word in split(text) or ()] if b else ["0"] * len(normals)
    if len(intercepts) != len(normals) or not normals:
        raise ValueError(
            f"each line needs one -w and one -b, but there are {len(normals)} and {len(intercepts)}"
        )
    showing.deliver(
        source.file,
        mm.explain.line,
        **_labelled(source, reading, target, labels),
        lines=list(zip(normals, intercepts, strict=True)),
        C=split(cost),
        width=width,
        queries=split_all(queries, len(normals[0])),
        positive=positive,
    )


@explain.command()
@with_groups
def kernel(
    *,
    source: Source,
    choice: KernelChoice,
    x: Annotated[str | None, numbers_option("The first of two points.", "-x", "--x")] = None,
    z: Annotated[str | None, numbers_option("The second.", "-z", "--z")] = None,
    gram: Annotated[str | None, numbers_option("A Gram matrix to test, row by row: '1,2;2,1'.")] = None,
    probe: Annotated[str | None, numbers_option("A vector v for which to work out v'Kv.")] = None,
    dimensions: Annotated[
        int | None, Option(metavar="D", help="Count the features for D coordinates.")
    ] = None,
    terms: Annotated[str | None, numbers_option("Lengths at which to cut the Gaussian's series.")] = None,
    showing: Showing,
    reading: Reading,
) -> None:
    """Work out a kernel's value and feature map at two points, or test it on a set of points.

    Example: mixmargin explain kernel --kernel '(1 + x.z)^2' -x 1,2 -z 3,1
    """
    showing.deliver(
        source.file,
        mm.explain.kernel,
        **choice.arguments(),
        **{name: split(text) for name, text in {"x": x, "z": z, "gram": gram, "probe": probe}.items()},
        points=source.read(reading, needed=False)["X"],
        n_features=dimensions,
        terms=[int(word) if str(word).isdecimal() else word for word in split(terms) or ()] or None,
    )


def _labelled(
    source: Source,
    reading: Reading,
    target: str | None,
    labels: str | None,
    *,
    needed: bool = False,
    guess: bool = False,
) -> dict[str, Any]:
    """Return the points and their classes. With `guess`, those are by default the file's last column."""
    if target is not None and labels is not None:
        raise ValueError("give either --target or --labels, not both")
    if source.file is not None and target is None and labels is None and guess:
        target = "-1"
    return {"y": split(labels)} | source.read(reading, target, needed=needed)


def _dimension(points: list[Any] | None) -> int:
    return len(points[0]) if points and isinstance(points[0], list) else 1


def _matrices(entries: list[Any] | None, d: int) -> list[Any] | None:
    """Cut numbers into d x d matrices, however they were grouped."""
    if entries is None:
        return None
    flat = [word for entry in entries for word in (entry if isinstance(entry, list) else [entry])]
    if len(flat) % d**2:
        raise ValueError(
            f"--covariances needs {d**2} numbers for each {d} x {d} matrix, but has {len(flat)} in all"
        )
    rows = [flat[start : start + d] for start in range(0, len(flat), d)]
    return [rows[start : start + d] for start in range(0, len(rows), d)]
