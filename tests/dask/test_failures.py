"""A fit outlives the death of a worker, and works where the workers can hold only some of the rows."""

import itertools

import numpy as np
import psutil
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import mixmargin as mm
from mixmargin.backends.dask import partitions, shared
from tests.dask.layouts import groups, uneven

X, GROUPS = groups()
PASS = (partitions, "tree_reduce")
WEIGHTS = 1 + np.arange(len(X)) % 3


@pytest.mark.parametrize(
    ("model", "fitted", "step", "number"),
    [
        (mm.GaussianMixture(3, init_params="k-means++", tol=1e-3, random_state=0), "covariances_", PASS, 8),
        (mm.SVCSearch([1], [0.1], cv=2), "best_score_", (shared.SharedTable, "map"), 1),
    ],
    ids=["mixture", "kernel"],
)
def test_a_killed_worker_changes_no_digit(client, monkeypatch, model, fitted, step, number):
    expected = getattr(clone(model).fit(uneven(X), GROUPS == 2, WEIGHTS), fitted)
    calls, take_step, lost = itertools.count(1), getattr(*step), []

    def kill_the_fullest_first(*arguments):
        if next(calls) == number:
            held = client.has_what()
            address = max(held, key=lambda worker: len(held[worker]))
            (nanny,) = (nanny for nanny in client.cluster.workers.values() if nanny.worker_address == address)
            psutil.Process(nanny.pid).kill()
            lost.extend(held[address])
        return take_step(*arguments)

    monkeypatch.setattr(*step, kill_the_fullest_first)
    assert_array_equal(getattr(clone(model).fit(uneven(X), GROUPS == 2, WEIGHTS), fitted), expected)
    assert lost
    client.wait_for_workers(2, timeout=60)


def test_partitions_without_room_are_read_again_at_each_pass(monkeypatch):
    reads = []
    rows = uneven(X).map_blocks(lambda block: reads.append(len(block)) or block, meta=X[:0])
    model = mm.KMeans(3, init=X[::1000], max_iter=3)
    expected = clone(model).fit(rows).cluster_centers_
    assert reads.count(1200) == reads.count(1792) == 2  # Once to be checked, and once to be held.

    reads.clear()
    monkeypatch.setattr(partitions, "room_for_rows", lambda: X[:2000].nbytes)
    assert_array_equal(model.fit(rows).cluster_centers_, expected)
    assert (reads.count(1200), reads.count(1792)) == (2, 1 + 4)
