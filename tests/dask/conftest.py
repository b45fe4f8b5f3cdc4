"""These tests need the dask extra. They share one cluster of two worker processes on the loopback address."""

from importlib.util import find_spec

import pytest

if not all(map(find_spec, ("dask", "distributed"))):
    collect_ignore_glob = ["*"]


@pytest.fixture(scope="session")
def shared_client():
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(shared_client):
    import dask

    with dask.config.set(scheduler="distributed"), shared_client.as_current():
        yield shared_client
