"""`kmeans`: Lloyd's steps on a few points, one by one."""

from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from sklearn.metrics import silhouette_samples

from mixmargin.arrays import Floats, Integers
from mixmargin.backends import cluster_rows, open_device
from mixmargin.explain import inputs
from mixmargin.explain.exact import Numbers, denoise, floats
from mixmargin.explain.mixtures.start import read_start
from mixmargin.explain.numerals import added, chain
from mixmargin.explain.page import Page, named, numbering
from mixmargin.explain.solution import Picture, Solution
from mixmargin.mixture.kmeans import lloyd_steps
from mixmargin.parameters import check_integer
from mixmargin.plot import worked_clusters as draw
from mixmargin.plot.curves import curve
from mixmargin.plot.worked import Scene
from mixmargin.prepare.wording import counted

MOST_ITERATIONS = 30
#: Squared distances that differ by less than this share are a tie.
_TIE = 1e-12
_X, _C = r"\mathbf{x}", r"\mathbf{c}"


def kmeans(
    X: Any = None,
    centres: Any = None,
    *,
    points: Any = None,
    centers: Any = None,
    init: Any = None,
    n_clusters: int | None = None,
    iterations: int | None = None,
    names: Any = None,
    digits: int = 4,
) -> Solution:
    """Work out k-means: distances, assignments, new centres and distortion, for each iteration.

    Parameters
    ----------
    X, points : array-like of shape (n, d) or (n,)
    centres, centers, init : array-like of shape (K, d) or (K,)
        The starting centres.
    n_clusters : int
        Without centres, how many of the points k-means++ picks to start from.
    iterations : int, optional
        Stop after this many, if the centres have not settled before.
    names : sequence of str
        The columns' names.
    digits : int
        Decimal places.

    Examples
    --------
    >>> kmeans([0, 1, 2, 3], [0, 1]).centres
    array([0.5, 2.5])
    """
    X = inputs.one_of(X=X, points=points)
    given = inputs.read_points(X, "the points")
    start = read_start(
        given, inputs.one_of(centres=centres, centers=centers, init=init), n_clusters, "centres"
    )
    if len(start) > len(given):
        raise ValueError(f"there are {len(start)} centres but only {counted(len(given), 'point')}")
    most = MOST_ITERATIONS if iterations is None else check_integer("iterations", iterations, at_least=1)
    inputs.require_small(most, "iterations", MOST_ITERATIONS)
    rows, names = floats(given), inputs.read_names(X, names, given.shape[1])
    steps, (final, labels), converged = _watch(rows, floats(start), most)

    page = Page("k-means", digits)
    page.step("The start")
    inputs.introduce_names(page, names)
    page.say(
        f"k-means looks for {counted(len(start), 'centre')} with the least distortion $J$: the sum of the "
        "points' squared distances to their centres. Each iteration assigns the "
        "points, then moves the centres."
    )
    page.show(*(f"{_C}_{{{k}}} = {page.point(centre)}" for k, centre in enumerate(start, 1)))
    for number, step in enumerate(steps, 1):
        page.step(f"Iteration {number}")
        _write_assignment(page, given, step, start if number == 1 else None)
        _write_update(page, given, step)
    distortion = float(np.square(rows - final[labels]).sum())
    values = {"centres": squeezed(final), "labels": labels, "distortion": distortion, "converged": converged}
    values |= _write_result(page, rows, values)
    values["trace"] = [
        step | {key: squeezed(step[key]) for key in ("centres", "new_centres")} for step in steps
    ]

    path = np.array([*(step["centres"] for step in steps), final])
    history = [*(step["distortion"] for step in steps), distortion]
    pictures: dict[str, Picture] = {
        "distortion": partial(curve, x=range(len(history)), y=history, across="iteration", up="distortion")
    }
    if rows.shape[1] > 2:
        return Solution(page, values, pictures)
    scene = Scene(rows, names, landmarks=np.vstack(list(path)))
    titles = ["the start", *(f"after iteration {number}" for number in range(1, len(path)))]
    frames = tuple(
        partial(draw.assignments, scene, each, path[: t + 1], titles[t])
        for t, each in enumerate([*(step["labels"] for step in steps), labels])
    )
    return Solution(page, values, {"clusters": frames[-1], "start": frames[0], **pictures}, frames)


def squeezed(vectors: Floats) -> Floats:
    """Return vectors of one coordinate as plain numbers."""
    return vectors[:, 0] if vectors.shape[1] == 1 else vectors


def _squared_distances(X: Floats, centres: Floats) -> Floats:
    return np.square(denoise(X[:, None] - centres, abs(centres))).sum(axis=2)


def _watch(X: Floats, start: Floats, most: int) -> tuple[list[dict[str, Any]], tuple[Floats, Integers], bool]:
    """Return the solver's steps, the centres and labels that they lead to, and whether those have settled."""
    steps: list[dict[str, Any]] = []
    with open_device("cpu", 1) as team:
        for step in islice(lloyd_steps(cluster_rows(X, None, team), start), most + 1):
            labels, scale = step.partition.labels().astype(np.intp), abs(X).max(axis=0)
            centres = steps[-1]["new_centres"] if steps else start
            if len(steps) == most:
                return steps, (centres, labels), not denoise(step.means - centres, scale).any()
            means, squared = denoise(step.means, scale), _squared_distances(X, centres)
            steps.append({
                "centres": centres,
                "squared_distances": squared,
                "distances": np.sqrt(squared),
                "labels": labels,
                "distortion": float(squared[np.arange(len(X)), labels].sum()),
                "new_centres": means,
                "new_distortion": float(_squared_distances(X, means)[np.arange(len(X)), labels].sum()),
            })  # fmt: skip
            if not denoise(means - centres, scale).any():
                break
    return steps, (means, labels), True


def _write_assignment(page: Page, points: Numbers, step: dict[str, Any], start: Numbers | None) -> None:
    squared, labels = step["squared_distances"], step["labels"]
    page.say("Assign each point to its nearest centre.")
    if start is not None:
        i = int(np.argmax(squared[:, 0] > 0))  # A point that lies on the centre would show nothing.
        pairs = zip(points[i], start[0], strict=True)
        put_in = " + ".join(f"({page.given(a)} - {page.factor(b, page.given)})^2" for a, b in pairs)
        page.show(
            rf"d_k = \lVert {_X} - {_C}_k\rVert",
            rf"\text{{point {i + 1}:}} \quad d_1 = \sqrt{{{put_in}}} = "
            f"{page.decimal(step['distances'][i, 0])}",
        )
    own = squared[np.arange(len(points)), labels]
    page.table(
        numbering("point", len(points)),
        (f"${_X}$", page.cells(points, page.given)),
        *((f"$d_{{{k}}}$", page.cells(column)) for k, column in enumerate(step["distances"].T, 1)),
        ("cluster", map(str, labels + 1)),
        ("its $d^2$", page.cells(own)),
    )
    if len(tied := np.flatnonzero((squared <= (1 + _TIE) * own[:, None]).sum(axis=1) > 1)):
        page.say(
            f"There is a tie at {named('point', tied)}: another centre is just as near. Breaking a tie the "
            "other way is as valid, and may lead to other clusters."
        )
    page.show(chain("J", r"\sum d^2", page.decimal(step["distortion"])))


def _write_update(page: Page, points: Numbers, step: dict[str, Any]) -> None:
    labels, means, scale = step["labels"], step["new_centres"], abs(floats(points)).max(axis=0)
    owners, empty = labels.copy(), np.setdiff1d(np.arange(len(means)), labels)
    for k in empty:
        is_astray = step["squared_distances"][np.arange(len(points)), labels] > 0
        is_there = ~denoise(floats(points) - means[k], scale).any(axis=1)
        taken = np.flatnonzero(is_astray & is_there & (owners == labels))  # With any repeats.
        owners[taken] = k
        page.say(
            f"No point chose centre {k + 1}. "
            + (
                f"It takes over {named('point', taken)}, the farthest from its own centre that can be spared."
                if len(taken)
                else "No cluster has a point to spare for it."
            )
        )
    page.say("Move each centre to the mean of its points.")
    lines = []
    for k, mean in enumerate(means):
        members = points[owners == k]
        put_in = [f"({added(map(page.point, members))}) / {len(members)}"] if len(members) > 1 else []
        lines.append(chain(f"{_C}_{{{k + 1}}}", *put_in, page.vector(mean)))
    page.show(*lines)
    if not len(empty) and denoise(means - step["centres"], scale).any():
        page.say(f"About the new centres the distortion is ${page.decimal(step['new_distortion'])}$.")


def _write_result(page: Page, X: Floats, result: dict[str, Any]) -> dict[str, Any]:
    page.step("The result")
    labels, is_best = result["labels"], len(result["centres"]) == 1 or result["distortion"] == 0
    page.say(
        "The centres no longer move, so k-means has converged. "
        + ("No start can" if is_best else "Another start may")
        + " end with less distortion."
        if result["converged"]
        else "The centres are still moving. With each point at its nearest centre, this is where they stand."
    )
    page.table(
        numbering("cluster", len(result["centres"])),
        ("centre", page.cells(result["centres"])),
        ("members", [named("point", np.flatnonzero(labels == k)) for k in range(len(result["centres"]))]),
    )
    page.show(f"J = {page.decimal(result['distortion'])}")
    if not 1 < len(set(labels)) < len(X):
        return {}
    scores = silhouette_samples(np.sqrt(_squared_distances(X, X)), labels, metric="precomputed")
    page.say(
        r"A point's silhouette is $(b - a) / \max(a, b)$, where $a$ is its mean distance to the rest of its "
        "cluster and $b$ that to the nearest other cluster. Near 1 it is well placed; a "
        "point on its own scores 0."
    )
    page.show(
        rf"\text{{silhouettes}} = {page.vector(scores)}", rf"\text{{mean}} = {page.decimal(scores.mean())}"
    )
    return {"silhouette": scores, "mean_silhouette": scores.mean()}
