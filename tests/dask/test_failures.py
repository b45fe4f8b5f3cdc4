"""A fit outlives the death of a worker, and works where the workers can hold only some of the rows."""

import itertools

import numpy as np
import psutil
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import mixmargin as mm
from mixmargin.backends.dask import partitions
from tests.dask.layouts import groups, uneven

X, GROUPS = groups()
FITS = [
    (mm.GaussianMixture(3, init_params="k-means++", tol=1e-3, random_state=0), "covariances_"),
    (mm.KMeans(4, init="random", n_init=1, max_iter=8, random_state=0), "cluster_centers_"),
]


def before_pass(number, action, monkeypatch):
    """Have `action` run just before that pass over the partitions."""
    passes, run = itertools.count(1), partitions.tree_reduce

    def counted(*arguments):
        if next(passes) == number:
            action()
        return run(*arguments)

    monkeypatch.setattr(partitions, "tree_reduce", counted)


@pytest.mark.parametrize(("model", "fitted"), FITS, ids=lambda value: str(value)[:6])
def test_a_killed_worker_changes_no_digit(client, monkeypatch, model, fitted):
    weights, killed = 1 + np.arange(len(X)) % 3, []
    expected = getattr(clone(model).fit(uneven(X), GROUPS, weights), fitted)

    def kill_the_fullest():
        held = client.has_what()
        address = max(held, key=lambda worker: len(held[worker]))
        (nanny,) = (nanny for nanny in client.cluster.workers.values() if nanny.worker_address == address)
        psutil.Process(nanny.pid).kill()
        killed.extend(held[address])

    before_pass(8, kill_the_fullest, monkeypatch)
    assert_array_equal(getattr(clone(model).fit(uneven(X), GROUPS, weights), fitted), expected)
    assert killed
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
