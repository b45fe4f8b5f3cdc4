import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from mixmargin import SVC, SVR, NuSVC, NuSVR, OneClassSVM, SVCSearch

#: These weigh one class so lightly that nu=0.5 is infeasible, which is an error and never clamped.
INFEASIBLE_NU = {
    "check_class_weight_classifiers",
    "check_sample_weight_equivalence_on_dense_data",
    "check_sample_weight_equivalence_on_sparse_data",
}


@parametrize_with_checks(
    [
        SVC(),
        SVC(kernel="linear"),
        NuSVC(),
        SVR(),
        NuSVR(),
        OneClassSVM(),
        SVCSearch(C=[1, 10], gamma=[0.1], cv=2),
    ]
)
@pytest.mark.filterwarnings("ignore::UserWarning:sklearn")
def test_scikit_learn_estimator_checks(estimator, check):
    if isinstance(estimator, NuSVC) and check.func.__name__ in INFEASIBLE_NU:
        with pytest.raises(ValueError, match="nu is infeasible"):
            check(estimator)
    else:
        check(estimator)
