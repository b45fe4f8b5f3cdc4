"""A search's scores and times, measured fold by fold and laid out as `GridSearchCV`'s `cv_results_`."""

import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.stats import rankdata

from mixmargin.arrays import Floats, Integers
from mixmargin.svm.folds import Folds


def measure(
    folds: Folds,
    candidates: list[dict[str, Any]],
    scorer: Callable[..., dict[str, float]],
    tests: list[Any],
    failures: list[Exception],
) -> list[dict[str, Floats]]:
    """Return each candidate's scores and times, an entry per fold. A trial that fails scores NaN."""
    measured: list[dict[str, Floats]] = [defaultdict(lambda: np.full(len(tests), np.nan)) for _ in candidates]
    for trial in folds.try_out(candidates):
        began, scores = time.perf_counter(), {}
        try:
            scores = {
                f"test_{name}": score for name, score in scorer(trial.model, *tests[trial.fold]).items()
            }
        except (ValueError, ZeroDivisionError) as failure:
            failures.append(failure)
        times = {"fit_time": trial.seconds, "score_time": time.perf_counter() - began}
        for name, value in (times | scores).items():
            measured[trial.candidate][name][trial.fold] = value
    return measured


def tabulate(candidates: list[dict[str, Any]], measured: list[dict[str, Floats]]) -> dict[str, Any]:
    """Return the table of all candidates' parameters, means, spreads and ranks."""
    results: dict[str, Any] = {"params": candidates}
    for name in candidates[0]:
        values = [candidate[name] for candidate in candidates]
        has_words = any(isinstance(value, str) for value in values)
        results[f"param_{name}"] = np.ma.masked_array(values, mask=False, dtype=object if has_words else None)
    for name in dict.fromkeys(name for values in measured for name in values):
        table = np.array([values[name] for values in measured])
        results[f"mean_{name}"], results[f"std_{name}"] = table.mean(axis=1), table.std(axis=1)
        if name.startswith("test_"):
            results.update({f"split{fold}_{name}": scores for fold, scores in enumerate(table.T)})
            ranks: Integers = rankdata(-np.nan_to_num(table.mean(axis=1), nan=-np.inf), method="min")
            results[f"rank_{name}"] = ranks.astype(np.int32)
    return results
