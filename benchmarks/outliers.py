"""The outlier detector's rate of false alarms on real normal rows that it has not seen."""

import time

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import KFold

from benchmarks.harness import Bench
from mixmargin import MixtureOutlierDetector

RATE, FOLDS, MOST_ROWS = 0.01, 4, 3000
#: Sets whose target marks the anomalies, and sets that are taken as normal throughout.
LABELLED = ["thyroid_anomaly", "cardio_anomaly", "cover_anomaly"]
PLAIN = ["wholesale", "faithful", "airquality", "abalone", "blobs 3000x5 k4"]


def run(bench: Bench) -> None:
    """Print the rates of false alarms and of detection, by cross-validation."""
    lines = []
    if bench.wants("outliers tumours"):
        X, benign = load_breast_cancer(return_X_y=True)
        lines.append(_measure(bench, "benign tumours", X[benign == 1], X[benign == 0]))
    for name in LABELLED + PLAIN:
        if bench.wants(f"outliers {name}", needs=name):
            X, y, _ = bench.data.load(name)
            odd = y == 1 if name in LABELLED else np.zeros(len(X), bool)
            lines.append(_measure(bench, name, X[~odd], X[odd]))
    if lines:
        print(f"\n### False alarms at `false_alarm_rate={RATE}`, by {FOLDS}-fold cross-validation\n")
        print("| Set | Normal rows | Flagged | By a training quantile | Anomalies found | Seconds per fit |")
        print("| --- " * 6 + "|", *lines, sep="\n")


def _measure(bench: Bench, name: str, normal: np.ndarray, anomalies: np.ndarray) -> str:
    normal = np.random.default_rng(0).permutation(normal)[:MOST_ROWS]
    flagged = naive = found = seconds = 0
    for train, test in KFold(FOLDS).split(normal):
        start = time.perf_counter()
        detector = MixtureOutlierDetector(RATE, random_state=0).fit(normal[train])
        seconds += (time.perf_counter() - start) / FOLDS
        scores = detector.score_samples(normal[test])
        flagged += (scores < detector.offset_).sum()
        naive += (scores < np.quantile(detector.score_samples(normal[train]), RATE)).sum()
        found += (detector.predict(anomalies) == -1).mean() / FOLDS if len(anomalies) else 0
    expected = RATE * len(normal)
    if flagged > expected + 4 * np.sqrt(expected):
        bench.faults.append(f"{name}: {flagged} false alarms where {expected:.0f} were asked for")
    rates = f"{flagged / len(normal):.1%} | {naive / len(normal):.1%}"
    return (
        f"| {name} | {len(normal)} | {rates} | {f'{found:.0%}' if len(anomalies) else ''} | {seconds:.1f} |"
    )
