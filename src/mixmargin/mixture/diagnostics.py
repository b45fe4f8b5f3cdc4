"""What a mixture's fit reports about itself."""

from dataclasses import dataclass

from mixmargin.arrays import Floats


@dataclass(frozen=True)
class Start:
    """One run of EM that competed for the fit.

    Attributes
    ----------
    kind : str
        How it began: a value of ``init_params``, ``"given"``, or a move such as ``"split and merge"``.
    log_likelihood : float
        Per row, where the run ended or was given up. Runs on different rows are not comparable.
    n_rows : int
        The distinct rows it ran on: a sample, or all.
    n_steps : int
        The EM steps it took.
    collapsed : bool
        Whether a component had collapsed.
    """

    kind: str
    log_likelihood: float
    n_rows: int
    n_steps: int
    collapsed: bool


@dataclass(frozen=True, eq=False)
class Diagnostics:
    """The evidence that a fit converged, or the reason it did not.

    Attributes
    ----------
    converged : bool
        Whether the stop rule was met. If ``max_iter`` is given and ``tol`` is not, it is enough that
        the last step met scikit-learn's default rule.
    stop_reason : str
        That rule (``"likelihood"``, ``"parameters"`` or ``"labels"``); ``"max_iter"``; ``"collapse"``
        if the fit was given up as degenerate; or ``"no rule"`` for parameters that were given, or came
        from `m_step` or `partial_fit`.
    remaining_gain : float
        An estimate of what more steps would add to the log-likelihood per row. Infinite where the
        gains had not begun to fall.
    collapsed : tuple of int
        The components that shrank onto a repeated value or a few rows. Their densities, and so the
        likelihood and BIC, reflect the covariance floor rather than the data.
    history : ndarray of shape (n_iter,)
        The log-likelihood per row (a variational fit's bound per row) at each step of the winning run.
    starts : tuple of Start
        Every run that was tried, in order.
    n_duplicates : int or None
        The rows that repeated another and were merged into weights. None if they were not looked for,
        as when the fit begins from given parameters.
    """

    converged: bool
    stop_reason: str
    remaining_gain: float
    collapsed: tuple[int, ...]
    history: Floats
    starts: tuple[Start, ...] = ()
    n_duplicates: int | None = None
