"""Saving and loading models. `mixmargin.io.model_format.schema` defines the format."""

from typing import Any

from mixmargin.io import libsvm_models
from mixmargin.io.model_format import container
from mixmargin.io.model_format.fields import Reader
from mixmargin.io.model_format.schema import MODEL
from mixmargin.io.streams import PathLike


def save(model: Any, path: PathLike) -> None:
    """Write a fitted estimator, or a command's model, as JSON and arrays. The file holds no code.

    The file appears whole or not at all. A model whose kernel is a Python function cannot be saved.
    """
    arrays = container.Arrays()
    try:
        container.write_container(path, MODEL.dump(model, arrays), arrays)
    except ValueError as error:
        raise ValueError(f"cannot save {path}: {error}") from None


def load(path: PathLike, *, n_features: int | None = None) -> Any:
    """Read a file written by `save` or by LIBSVM's ``svm-train``, and raise ValueError if it is not sound.

    A LIBSVM file does not say how many features there are, only the last that a support vector
    uses. Pass `n_features` where the data have more.
    """
    with open(path, "rb") as file:
        start = file.read(len(libsvm_models.SIGNATURE))
    try:
        container.check_size(path)
        if start == libsvm_models.SIGNATURE:
            return _load_libsvm(path, n_features)
        if not start.startswith(container.SIGNATURE):
            raise ValueError("is not a model file of mixmargin or LIBSVM")
        return _build(*container.read_container(path))
    except ValueError as error:
        raise ValueError(f"{path} {error}") from None


def _build(document: Any, arrays: container.Arrays) -> Any:
    try:
        return MODEL.load(document, Reader(arrays))
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise ValueError(f"does not hold a valid model: {error}") from None


def _load_libsvm(path: PathLike, n_features: int | None) -> Any:
    try:
        with open(path, encoding="ascii") as file:
            return libsvm_models.read_libsvm_model(file.read(), n_features)
    except ValueError as error:
        raise ValueError(f"is not a valid LIBSVM model: {error}") from None
