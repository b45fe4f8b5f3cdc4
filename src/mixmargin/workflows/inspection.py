"""Describing a saved model."""

import inspect as signatures
from typing import Any

from mixmargin.io import load
from mixmargin.io.plain import plain_data
from mixmargin.io.streams import PathLike, display_name
from mixmargin.prepare import TableModel
from mixmargin.prepare.encoders import Category, Encoder, Number, Words
from mixmargin.prepare.model import inner_model
from mixmargin.prepare.wording import counted, figure, listed
from mixmargin.workflows.proof import proof_of
from mixmargin.workflows.summary import Grid, Section, Summary

_MOST_COLUMNS_SHOWN = 40
_PURPOSES = {"cluster": "assigns rows to clusters", "outliers": "flags unusual rows", "predict": "predicts"}


def inspect(path: PathLike) -> Summary:
    """Say what the model in a file is, how it was fitted, and whether it converged."""
    model, name = load(path), display_name(path)
    estimator = model.estimator if isinstance(model, TableModel) else model
    kind, settings, proof = type(estimator).__name__, _settings(estimator), proof_of(estimator)
    call = ", ".join(f"{key}={_brief(value)}" for key, value in settings.items())
    finding = f"{name} holds a fitted {kind}"
    sections = [Section("The estimator", [f"{kind}({call})", *_contents(inner_model(estimator))])]
    facts = {"file": name, "estimator": kind, "parameters": settings, "n_features": estimator.n_features_in_}
    if isinstance(model, TableModel):
        finding += f" that {_PURPOSES[model.task]} {model.target or ''}".rstrip()
        sections += [_history(model.record), _columns(model.preparation.encoders)]
        facts |= {"task": model.task, "target": model.target, "columns": model.preparation.names}
        facts |= {"record": model.record}
    elif hasattr(estimator, "feature_names_in_"):
        sections.append(Section("The columns it reads", [listed(estimator.feature_names_in_)]))
    verdict = {True: " The fit converged.", False: " The fit has not converged.", None: ""}
    finding += "." + verdict[proof.facts["converged"]]
    return Summary(name, finding, [*sections, proof.section], plain_data(facts | proof.facts), proof.cautions)


def _settings(estimator: Any) -> dict[str, Any]:
    """Return the constructor's arguments that are not defaults."""
    defaults = signatures.signature(type(estimator)).parameters
    given = estimator.get_params(deep=False).items()
    return {name: value for name, value in given if repr(value) != repr(defaults[name].default)}


def _brief(value: Any) -> str:
    return "..." if hasattr(value, "shape") else f"{value:.6g}" if isinstance(value, float) else repr(value)


def _contents(estimator: Any) -> list[str]:
    inputs = counted(estimator.n_features_in_, "input")
    if hasattr(estimator, "cluster_centers_"):
        return [f"{counted(len(estimator.cluster_centers_), 'centre')} on {inputs}."]
    if hasattr(estimator, "weights_"):
        components = f"{counted(len(estimator.weights_), 'component')} on {inputs}"
        weights = listed(map(figure, estimator.weights_))
        return [f"{components}, with {estimator.covariance_type} covariances and weights {weights}."]
    vectors = counted(estimator.dual_coef_.shape[1], "support vector")
    classes = [f"Classes: {listed(map(str, estimator.classes_))}."] if hasattr(estimator, "classes_") else []
    return [f"{vectors} on {inputs}, with the kernel {estimator.kernel_!r}.", *classes]


def _history(record: dict[str, Any]) -> Section:
    """Tell the record. It is free-form, so nothing is assumed of it."""
    sentences = []
    if {"job", "file", "rows"} <= record.keys():
        sentences.append(f"By {record['job']}, on the {record['rows']} rows of {record['file']}.")
    if isinstance(settings := record.get("settings"), dict):
        sentences.append(f"Settings: {', '.join(f'{name}={value}' for name, value in settings.items())}.")
    if "finding" in record:
        sentences.append(str(record["finding"]))
    return Section("How it was fitted", sentences or ["The file does not say."])


def _columns(encoders: tuple[Encoder, ...]) -> Section:
    rows = [(encoder.name, _treatment(encoder)) for encoder in encoders[:_MOST_COLUMNS_SHOWN]]
    more = [f"The first {len(rows)} of {len(encoders):,}."] if len(rows) < len(encoders) else []
    return Section("The columns it reads", more, Grid(("column", "taken as"), rows, worded=(0, 1)))


def _treatment(encoder: Encoder) -> str:
    if isinstance(encoder, Number):
        kind = "a logarithm" if encoder.log_zero else "a number"
        is_scaled = (encoder.centre, encoder.scale) != (0, 1)
        return f"{kind}, less {figure(encoder.centre)}, over {figure(encoder.scale)}" if is_scaled else kind
    if isinstance(encoder, Category):
        return f"a category: {listed((level or '(gap)' for level in encoder.levels), 4)}"
    return counted(len(encoder.features), "word" if isinstance(encoder, Words) else "sparse feature")
