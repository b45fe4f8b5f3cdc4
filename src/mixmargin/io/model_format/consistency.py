"""What a loaded model must satisfy beyond its fields' types, before compiled code sees it."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from mixmargin.kernels import Kernel, Linear
from mixmargin.mixture import layouts
from mixmargin.mixture.structures import COVARIANCE_TYPES
from mixmargin.parameters import check_choice
from mixmargin.prepare import TableModel
from mixmargin.prepare.encoders import SparseFeatures
from mixmargin.prepare.model import inner_model


def _require(condition: object, complaint: str) -> None:
    if not condition:
        raise ValueError(complaint)


def check_kmeans(kmeans: Any) -> None:
    """Require a centre for every label."""
    _require(kmeans.labels_.max(initial=0) < len(kmeans.cluster_centers_), "a label has no centre")


def check_mixture(mixture: Any) -> None:
    """Require weights that sum to 1, and matrices of the covariance type's shape with a positive diagonal."""
    kind = check_choice("covariance_type", mixture.covariance_type, COVARIANCE_TYPES)
    n_components, n_columns = mixture.means_.shape
    _require(mixture.n_components == n_components > 0, "n_components does not match means_")
    layouts.check_mixing_weights(mixture.weights_, n_components)
    for name in ("covariances_", "precisions_", "precisions_cholesky_"):
        values = getattr(mixture, name)
        layouts.check_shape(values, layouts.public_shape(kind, n_components, n_columns), name)
        diagonal = values if kind in ("diag", "spherical") else np.diagonal(values, axis1=-2, axis2=-1)
        _require((diagonal > 0).all(), f"{name} is not positive")


def check_bayesian(mixture: Any) -> None:
    """Require, beyond a mixture, a posterior of the right shapes."""
    check_mixture(mixture)
    n_components, n_columns = mixture.means_.shape
    concentration = layouts.check_values(mixture.weight_concentration_, "weight_concentration_")
    freedom = layouts.check_values(mixture.degrees_of_freedom_, "degrees_of_freedom_")
    _require(
        concentration.shape in ((n_components,), (2, n_components))
        and freedom.shape in ((), (n_components,))
        and min(concentration.min(), mixture.mean_precision_.min(), freedom.min() - n_columns + 1) > 0,
        "the posterior's parameters have the wrong shape, or are not positive",
    )


def check_svm(model: Any) -> None:
    """Require that the counts of classes, machines and support vectors agree, and indices be in range."""
    n_classes = len(model.classes_) if is_classifier(model) else 2
    n_machines, n_support = n_classes * (n_classes - 1) // 2, model.dual_coef_.shape[1]
    _require(
        model.dual_coef_.shape[0] == n_classes - 1
        and len(model.intercept_) == n_machines
        and sum(model.n_support_.tolist()) == n_support,
        "dual_coef_, intercept_ and n_support_ do not fit together",
    )
    if isinstance(model.kernel_, Kernel):
        shape = (n_support, model.n_features_in_)
        _require(model.support_vectors_.shape == shape, f"support_vectors_ must have the shape {shape}")
        _require(hasattr(model, "coef_") == (model.kernel_ == Linear()), "coef_ belongs to the linear kernel")
    else:
        _require(isinstance(model.kernel_, str) and model.kernel_ == "precomputed", "kernel_ is no kernel")
        in_range = hasattr(model, "support_") and model.support_.max(initial=0) < model.n_features_in_
        _require(in_range, "support_ points beyond the training rows")
    if is_classifier(model):
        _require(len(model.probA_) in (0, n_machines), "probA_ needs one entry for each pair of classes")


def check_wrapper(model: Any) -> None:
    """Require that a search or a detector takes the columns that its inner model does."""
    is_same = inner_model(model).n_features_in_ == model.n_features_in_
    _require(is_same, "n_features_in_ differs from the inner model's")


def check_sparse_features(encoder: SparseFeatures) -> None:
    """Require rising indices and positive scales."""
    is_valid = (np.diff(encoder.indices) > 0).all() and (encoder.scales > 0).all()
    _require(is_valid, "indices must rise, and scales be positive")


def check_table_model(model: TableModel) -> None:
    """Require that the preparation gives what the estimator takes."""
    width = len(model.preparation.features)
    _require(
        width == model.estimator.n_features_in_, f"the estimator does not take the {width} prepared inputs"
    )
