"""Version 1 of the model format: every record, with the type and shape of each field.

Released files must keep loading. A change here that they would not pass needs a new version number.
Lengths: d columns, K components, c classes, s support vectors, m machines (pairs of classes).
"""

from functools import partial
from typing import Any

import numpy as np

from mixmargin import mixture, svm
from mixmargin.io.model_format import consistency
from mixmargin.io.model_format.fields import Array, Classes, Length, Plain, Real, Rows, Texts
from mixmargin.io.model_format.records import Many, Maybe, OneOf, Record
from mixmargin.io.model_format.settings import Estimator, Setting
from mixmargin.mixture.diagnostics import Diagnostics, Start
from mixmargin.mixture.kmeans.estimator import KMeansDiagnostics
from mixmargin.prepare import Preparation, TableModel
from mixmargin.prepare.encoders import Category, Number, SparseFeatures, Words

_FLAG, _WHOLE, _TEXT, _ANY_REAL, _VALUE = Plain(bool), Plain(int), Plain(str), Real(finite=False), Setting()
_HISTORY = Array("f", "_", finite=False)
_COLUMNS = {
    "n_features_in_": Length("d"),
    "feature_names_in_": Maybe(Texts("d", partial(np.array, dtype=object))),
}

# k-means and mixtures

_ENDING = {"converged": _FLAG, "stop_reason": _TEXT, "remaining_gain": _ANY_REAL, "history": _HISTORY}
_KMEANS = Estimator(
    mixture.KMeans,
    _COLUMNS
    | {
        "cluster_centers_": Array("f", "K d"),
        "labels_": Array("i", "_", least=0),
        "inertia_": Real(),
        "n_iter_": _WHOLE,
        "diagnostics_": Record(KMeansDiagnostics, _ENDING | {"empty_clusters": Array("i", "_", least=0)}),
    },
    consistency.check_kmeans,
)
_START = Record(
    Start,
    {"kind": _TEXT, "log_likelihood": _ANY_REAL, "n_rows": _WHOLE, "n_steps": _WHOLE, "collapsed": _FLAG},
)
_MIXTURE = _COLUMNS | {
    "weights_": Array("f", "K", least=0),
    "means_": Array("f", "K d"),
    "covariances_": Array("f", "*"),
    "precisions_": Array("f", "*"),
    "precisions_cholesky_": Array("f", "*"),
    "converged_": _FLAG,
    "n_iter_": _WHOLE,
    "lower_bound_": _ANY_REAL,
    "lower_bounds_": Many(_ANY_REAL, list),
    "diagnostics_": Record(
        Diagnostics,
        _ENDING | {"collapsed": Many(_WHOLE), "starts": Many(_START), "n_duplicates": Maybe(_WHOLE)},
    ),
}
_GAUSSIAN = Estimator(
    mixture.GaussianMixture, _MIXTURE | {"n_samples_seen_": Real()}, consistency.check_mixture
)
_BAYESIAN = Estimator(
    mixture.BayesianGaussianMixture,
    _MIXTURE
    | {
        "weight_concentration_": _VALUE,
        "mean_precision_": Array("f", "K", least=0),
        "degrees_of_freedom_": _VALUE,
        "weight_concentration_prior_": Real(),
        "mean_precision_prior_": Real(),
        "mean_prior_": Array("f", "d"),
        "degrees_of_freedom_prior_": Real(),
        "covariance_prior_": _VALUE,
    },
    consistency.check_bayesian,
)
_BEST = {"best_params_": _VALUE, "best_score_": _ANY_REAL, "best_index_": _WHOLE}
_MIXTURE_SEARCH = Estimator(
    mixture.GaussianMixtureSearch,
    _COLUMNS | _BEST | {"best_estimator_": _GAUSSIAN, "results_": _VALUE},
    consistency.check_wrapper,
)
_DETECTOR = Estimator(
    mixture.MixtureOutlierDetector,
    _COLUMNS | {"mixture_": _GAUSSIAN, "offset_": Real(), "held_out_scores_": Array("f", "_", finite=False)},
    consistency.check_wrapper,
)

# Support vector machines. One that came from a LIBSVM file lacks what only training can know.

_CERTIFICATE: OneOf = OneOf(lambda: (_CERTIFICATE_FIELDS,))
_CERTIFICATE_FIELDS: Record = Record(
    svm.Certificate,
    dict.fromkeys(("primal", "dual", "gap", "relative_gap", "kkt_violation"), _ANY_REAL)
    | {
        "converged": _FLAG,
        "intercept_interval": Many(_ANY_REAL),
        "claim": _TEXT,
        "pairs": Many(_CERTIFICATE),
    },
)
_MACHINE: dict[str, Any] = {
    "kernel_": _VALUE,
    **_COLUMNS,
    "support_vectors_": Rows("_ _"),
    "dual_coef_": Rows("_ s"),
    "intercept_": Array("f", "m"),
    "coef_": Maybe(Rows("m d")),
    "n_support_": Array("i", "c", least=0),
    "support_": Maybe(Array("i", "s", least=0)),
    "certificate_": Maybe(_CERTIFICATE),
    "n_iter_": _VALUE,
    "fit_status_": Maybe(_WHOLE),
    "shape_fit_": Maybe(Many(_WHOLE)),
}
_CLASSIFIER = _MACHINE | {
    "classes_": Classes("c"),
    "class_weight_": Maybe(Array("f", "c", least=0)),
    "margin_": _VALUE,
    "probA_": Array("f", "p"),
    "probB_": Array("f", "p"),
}
_SVC = Estimator(svm.SVC, _CLASSIFIER, consistency.check_svm)
_SVMS = (
    _SVC,
    Estimator(svm.NuSVC, _CLASSIFIER, consistency.check_svm),
    Estimator(svm.SVR, _MACHINE, consistency.check_svm),
    Estimator(svm.NuSVR, _MACHINE, consistency.check_svm),
    Estimator(svm.OneClassSVM, _MACHINE | {"offset_": Array("f", "m")}, consistency.check_svm),
    Estimator(
        svm.SVCSearch,
        _COLUMNS
        | _BEST
        | {"best_estimator_": _SVC, "cv_results_": _VALUE, "n_splits_": _WHOLE, "classes_": Classes("c")}
        | {"refit_time_": Real(), "n_iter_": _VALUE},
        consistency.check_wrapper,
    ),
)

ESTIMATORS = (_KMEANS, _GAUSSIAN, _BAYESIAN, _MIXTURE_SEARCH, _DETECTOR, *_SVMS)

# The commands' models

ENCODERS = (
    Record(
        Number,
        {
            "name": _TEXT,
            "centre": Real(),
            "scale": Real(positive=True),
            "fill": Maybe(Real()),
            "log_zero": Maybe(Real(positive=True)),
            "reach": Maybe(Real(positive=True)),
        },
    ),
    Record(Category, {"name": _TEXT, "levels": Texts("_")}),
    Record(Words, {"name": _TEXT, "vocabulary": Texts("w"), "weights": Array("f", "w", least=1)}),
    Record(
        SparseFeatures,
        {"name": _TEXT, "indices": Array("i", "f", least=0), "scales": Array("f", "f")},
        consistency.check_sparse_features,
    ),
)
_TABLE_MODEL = Record(
    TableModel,
    {
        "target": Maybe(_TEXT),
        "preparation": Record(Preparation, {"encoders": Many(OneOf(lambda: ENCODERS))}),
        "estimator": OneOf(lambda: ESTIMATORS),
        "record": Plain(dict),
    },
    consistency.check_table_model,
)

MODEL = OneOf(lambda: (*ESTIMATORS, _TABLE_MODEL))
