"""Every entry of worked_examples.json, through `mm.explain`.

Each entry has a function that poses its problem. The solution must then hold every expected value, under
the same name unless the function gives another.
"""

import json
from pathlib import Path

import numpy as np
import pytest

from mixmargin import explain, kernels

EXAMPLES = json.loads(Path(__file__).with_name("worked_examples.json").read_text())


def kernel_of(spec):
    if isinstance(spec, str):
        return spec
    if spec["name"] == "rbf":
        return kernels.RBF(sigma=spec["sigma"])
    if spec["name"] == "sigmoid":
        return kernels.Sigmoid(spec["scale"], spec["offset"])
    return kernels.Polynomial(spec["degree"], spec["scale"], spec["offset"])


def em(given, **options):
    start = {name: given.get(name) for name in ("means", "variances", "weights", "responsibilities")}
    return explain.em(given["x"], **start, **options).values


def svm(given):
    return explain.svm(
        given.get("X"),
        given["y"],
        C=given.get("C"),
        kernel=kernel_of(given.get("kernel", "linear")),
        bias_column=given.get("bias_column", False),
        feature_map=given.get("map"),
        alpha=given.get("alpha"),
        queries=given.get("queries"),
    ).values


def e_step(given):
    values = em(given, iterations=0)
    return values | {"density": values.densities}


def one_iteration(given):
    values = em(given, iterations=1)
    return values | {"next_responsibilities": values.responsibilities}


def stop_rules(given):
    values = em(given, tol=given["tolerance"])
    return {rule: values.trace[steps] | {"m_steps": steps} for rule, steps in values.stop_rules.items()}


def one_gaussian(given):
    values = explain.em(given["x"], n_components=1).values
    return values | {"mean": values.means.item(), "variance": values.variances.item()}


def criteria(given):
    fits = one_gaussian(given), em(given | given["two_component_start"], tol=1e-14)
    return {name: [fit[name] for fit in fits] for name in ("free_parameters", "log_likelihood", "bic", "aic")}


def parameter_counts(given):
    values = explain.criteria(given["components"], given["dimensions"]).values
    return {name: values[f"{name}_by_type"] for name in ("covariance_parameters", "free_parameters")}


def bias_column(given):
    values = svm(given)
    system = values.all_points_system
    renamed = {"system_rank": system.rank, "system_solution": system.solution, "bias_column": values}
    return system | values | renamed


def distance(given):
    values = explain.line(given["x"], w=given["w"], b=given["b"]).values
    return values | {name: values[name].item() for name in ("decision", "distance")}


def norm_for_width(given):
    values = explain.line(w=given["w"], width=given["target_margin_width"]).values
    return values | {"norm_for_target": values.norm_for_width}


def candidates(given):
    values = explain.line(**given).values
    return values | {"candidates": values.lines}


def dimensions(given):
    pairs = given["dimensions_and_degree"]
    return {"size": [explain.kernel("poly", degree=p, n_features=d).dimension for d, p in pairs]}


def validity(given):
    if "gram" in given:
        return explain.kernel(**given).values
    if "sum_of" in given:
        first, second = map(kernel_of, given["sum_of"])
        return explain.kernel(first + second, points=given["points"]).values
    return explain.kernel(given.get("function") or kernel_of(given["kernel"]), points=given["points"]).values


BY_ID = {
    "four-points-one-em-iteration": one_iteration,
    "four-points-m-step-from-supplied-responsibilities": em,
    "four-points-m-step-hard-responsibilities": em,
    "four-points-em-trace": lambda given: em(given, iterations=given["iterations"]),
    "four-points-em-limit": lambda given: em(given, tol=1e-14),
    "single-gaussian-maximum-likelihood": one_gaussian,
    "four-points-information-criteria": criteria,
    "bic-versus-aic-penalty": lambda given: explain.criteria(n_points=given["n"]).values,
    "free-parameters-by-covariance-type": parameter_counts,
    "distance-to-hyperplane": distance,
    "margin-from-weight-norm": norm_for_width,
    "slack-of-a-given-line": lambda given: explain.line(**given).values,
    "objective-of-a-given-line": lambda given: explain.line(**given).values,
    "two-candidate-lines-break-even": candidates,
    "polynomial-feature-space-size": dimensions,
    "gaussian-kernel-power-series": lambda given: explain.kernel("rbf", **given).values,
}
BY_TOPIC = {
    "gaussian-density": e_step,
    "em": e_step,
    "em-stopping": stop_rules,
    "k-means": lambda given: explain.kmeans(given["x"], given["centres"]).values,
    "svm-bias-column": bias_column,
    "kernel": lambda given: explain.kernel(kernel_of(given["kernel"]), given["x"], given["z"]).values,
    "kernel-validity": validity,
}


def assert_holds(actual, expected, path):
    if isinstance(expected, dict):
        for name, part in expected.items():
            assert_holds(actual[name], part, f"{path}.{name}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), path
        for position, (ours, part) in enumerate(zip(actual, expected, strict=True)):
            assert_holds(ours, part, f"{path}[{position}]")
    elif isinstance(expected, bool | str):
        assert actual == expected, path
    else:
        assert np.ndim(actual) == 0, path
        assert actual == pytest.approx(expected, rel=1e-11, abs=1e-15), path


def test_all_the_examples_are_here():
    assert len({example["id"] for example in EXAMPLES}) == 52


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example["id"])
def test_the_example_holds(example):
    pose = BY_ID.get(example["id"]) or BY_TOPIC.get(example["topic"], svm)
    assert_holds(pose(example["given"]), example["expect"], example["id"])
