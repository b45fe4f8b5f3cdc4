"""The support vector classifiers."""

import math
from typing import Any

from mixmargin.parameters import check_real
from mixmargin.svm.base_classifier import BaseSVC
from mixmargin.svm.pair_training import Penalty


class SVC(BaseSVC):
    """Support vector classification, with a soft margin or a hard one.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a unit of slack. ``float("inf")`` is the hard margin, and raises
        `NotSeparableError` if there is none.
    kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"}, Kernel or callable, default="rbf"
        A callable takes two collections of rows and returns their matrix.
    degree, gamma, coef0
        Of a kernel that is given by name. ``gamma="scale"`` is 1 / (n_features * X.var()), with
        rows counted by their weights, and ``"auto"`` is 1 / n_features.
    tol : float, default=1e-3
        The KKT violation that counts as converged.
    shrinking : bool, default=True
        Whether to set aside, for a while, the rows that are far from the margin.
    cache_size : float or None, default=None
        Megabytes for kernel values. None takes at most a third of the free memory.
    max_iter : int, default=-1
        A limit on the solver's steps per machine; -1 is none.
    warm_start : bool, default=False
        Whether a fit on as many rows as the last one starts from its multipliers.
    verbose : bool, default=False
        Whether to show a progress bar.
    device : str, default="cpu"
    n_threads : int or None, default=None
        None uses the cores that this process may use. The result does not depend on it.
    probability : bool, default=False
        Whether to calibrate probabilities on five folds. `predict` is then their argmax.
    class_weight : dict, "balanced" or None, default=None
        Factors on C by class. "balanced" gives every class the same total weight.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        A column per class, or per pair of classes.
    break_ties : bool, default=False
        Whether equal votes go to the more confident class, rather than to the first.
    random_state : int, RandomState or None, default=None
        Deals the folds for `probability`. None deals the same ones each time.

    Attributes
    ----------
    certificate_ : Certificate
        The proof that the fit is optimal, or how far it falls short.
    margin_ : float, or ndarray of shape (n_pairs,)
        The margin's full width in feature space, 2 / |w|.
    kernel_ : Kernel, callable or "precomputed"
        The kernel with its gamma worked out.
    classes_, class_weight_, n_support_ : ndarray of shape (n_classes,)
    support_ : ndarray of shape (n_support,)
        The support vectors' positions in X, class by class.
    support_vectors_ : array or sparse matrix of shape (n_support, n_features)
    dual_coef_ : array or sparse matrix of shape (n_classes - 1, n_support)
        Label times multiplier, laid out as in scikit-learn.
    coef_ : array or sparse matrix of shape (n_pairs, n_features)
        w, for the linear kernel only.
    intercept_, n_iter_, probA_, probB_ : ndarray of shape (n_pairs,)
    fit_status_ : int
        0 if the fit converged, and 1 if not.
    shape_fit_ : tuple of int

    Examples
    --------
    >>> model = SVC(C=float("inf"), kernel="linear").fit([[0, 1], [-1, 3], [1, 3]], [-1, 1, 1])
    >>> model.dual_coef_.round(12), round(model.margin_, 12)
    (array([[-0.5 ,  0.25,  0.25]]), 2.0)
    """

    _is_conic = True

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float | None = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        probability: bool = False,
        class_weight: dict[Any, float] | str | None = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        warm_start: bool = False,
        device: str = "cpu",
        n_threads: int | None = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.tol = tol
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.probability = probability
        self.class_weight = class_weight
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.warm_start = warm_start
        self.device = device
        self.n_threads = n_threads

    def _penalty(self) -> Penalty:
        return Penalty(C=check_real("C", self.C, above=0, allow_infinity=True))

    @property
    def _is_hard(self) -> bool:
        return math.isinf(self.C)


class NuSVC(BaseSVC):
    """Support vector classification in which nu takes the place of C.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the weight lies inside the margin, and at least this share is support
        vectors. It cannot exceed twice the smaller class's share in any pair.

    The other parameters and the attributes are those of `SVC`. The certificate is that of the `SVC`
    with the same solution.
    """

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float | None = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        probability: bool = False,
        class_weight: dict[Any, float] | str | None = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        warm_start: bool = False,
        device: str = "cpu",
        n_threads: int | None = None,
    ) -> None:
        self.nu = nu
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.tol = tol
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.probability = probability
        self.class_weight = class_weight
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.warm_start = warm_start
        self.device = device
        self.n_threads = n_threads

    def _penalty(self) -> Penalty:
        return Penalty(nu=check_real("nu", self.nu, above=0, at_most=1))
