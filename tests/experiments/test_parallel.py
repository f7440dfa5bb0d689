"""Real processes, and a real Dask cluster on loopback."""

import gc
import importlib
import os
import socket

import numpy as np
import pytest
from pandas.testing import assert_frame_equal

from skbayes_al.strategies import entropy_sampling


def dying_once(marker):
    """Make entropy sampling that ends its process in mid-run, the first time."""

    def strategy(learner, X, n_instances, random_state):
        if len(learner.y_training) == 13 and not os.path.exists(marker):
            marker.touch()
            os._exit(1)
        return entropy_sampling(learner, X, n_instances, random_state=random_state)

    return {"entropy": strategy, "random": "random"}


def test_jobs_change_nothing_and_a_dead_one_loses_nothing(compare, unbroken, tmp_path):
    study = {"strategies": dying_once(tmp_path / "died"), "out": tmp_path / "run"}
    with pytest.raises(ChildProcessError, match="fewer jobs"):
        compare(n_jobs=2, **study)
    assert_frame_equal(compare(n_jobs=2, **study), unbroken)


def test_what_workers_print_is_not_lost(compare, capfd, monkeypatch):
    def talkative(learner, X, n_instances):
        print("collecting:", gc.isenabled())
        return np.arange(n_instances)

    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    compare(strategies=[talkative], n_steps=1, n_jobs=2)
    assert capfd.readouterr().out.splitlines() == ["collecting: True"] * 4


def test_a_cluster_survives_a_workers_death(compare, unbroken, tmp_path):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        strategies = dying_once(tmp_path / "died")
        results = compare(strategies=strategies, scheduler=cluster.scheduler_address)
    assert (tmp_path / "died").exists()
    assert_frame_equal(results, unbroken)


def test_a_clients_threads_change_nothing_and_it_stays_open(compare, unbroken):
    distributed = pytest.importorskip("distributed")
    with distributed.Client(
        processes=False,
        protocol="tcp://",
        threads_per_worker=4,
        host="127.0.0.1",
        dashboard_address=None,
    ) as client:
        assert_frame_equal(compare(scheduler=client), unbroken)
        assert client.submit(abs, -1).result() == 1


def test_a_scheduler_that_lacks_a_package_is_named(compare):
    class Unloadable:
        def __call__(self, learner, X, n_instances):
            return range(n_instances)

        def __reduce__(self):
            return importlib.import_module, ("a_package_that_is_absent",)

    distributed = pytest.importorskip("distributed")
    with (
        distributed.Client(
            processes=False, protocol="tcp://", host="127.0.0.1", dashboard_address=None
        ) as client,
        pytest.raises(ImportError, match="Install the same packages"),
    ):
        compare(strategies=[Unloadable()], scheduler=client)


def test_a_worker_with_another_release_is_refused(compare, monkeypatch):
    monkeypatch.setattr("skbayes_al.experiments._step.__version__", "0.0.1")
    with pytest.raises(ValueError, match=r"worker has skbayes-al 0\.0\.1"):
        compare()


def test_no_scheduler_at_the_address(compare):
    dask = pytest.importorskip("dask")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with (
            dask.config.set({"distributed.comm.timeouts.connect": "0.3s"}),
            pytest.raises(ConnectionError, match="No Dask scheduler"),
        ):
            compare(scheduler=f"127.0.0.1:{deaf.getsockname()[1]}")
