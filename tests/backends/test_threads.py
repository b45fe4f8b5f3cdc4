import threading

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from mixmargin.backends import Team, open_device


def blas_threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


@pytest.mark.parametrize("size", [1, 2, 5])
def test_results_come_in_order_also_from_nested_maps(size):
    with Team(size) as team:
        got = team.map(lambda i: team.map(lambda j: i * j, range(3)), range(20))
    assert got == [[0, i, 2 * i] for i in range(20)]


def test_a_failure_ends_the_other_tasks_and_reaches_the_caller():
    both_started = threading.Barrier(2)

    def task(fails):
        both_started.wait()
        while not fails:
            team.checkpoint()
        raise KeyError("the cause")

    with Team(2) as team:
        with pytest.raises(KeyError, match="the cause"):
            team.map(task, [False, True])
        assert team.map(abs, [-1, -2]) == [1, 2]


def test_overlapping_teams_restore_the_blas_threads():
    first, second = Team(2), Team(2)
    with threadpool_limits(2, user_api="blas"):
        first.__enter__()
        second.__enter__()
        first.__exit__()
        assert blas_threads() == {1}
        second.__exit__()
        assert blas_threads() == {2}


@pytest.mark.parametrize(
    ("device", "n_threads", "cause"),
    [("tpu", 1, "device='tpu'"), ("cpu", 0, "n_threads"), ("cpu", 1.5, "n_threads")],
)
def test_a_bad_device_or_thread_count_is_named(device, n_threads, cause):
    with pytest.raises(ValueError, match=cause):
        open_device(device, n_threads)
