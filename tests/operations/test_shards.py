import os
import threading

import pytest
from distributed import LocalCluster
from prefect import flow, task

from strop.errors import InputError
from strop_flows.shards import map_shards
from tests.operations.shard_work import killing_its_worker_once, squared_by_postgres

pytestmark = pytest.mark.usefixtures("prefect_server")


@flow
def in_a_flow(store, function, shards, threads=1):
    return task(map_shards)(store, function, shards, threads)


def test_shards_run_side_by_side_when_asked_and_return_in_order(store):
    all_three = threading.Barrier(3, timeout=30)

    def meet(store, shard):
        all_three.wait()
        return shard

    assert in_a_flow(store, meet, "abc", threads=3) == ["a", "b", "c"]


def test_no_shard_starts_after_one_has_failed(store):
    started = []

    def note(store, number):
        started.append(number)
        return squared_by_postgres(store, number)

    with pytest.raises(InputError, match="-1 is negative"):
        in_a_flow(store, note, [1, -1, 2])
    assert started == [1, -1]


def test_two_dask_workers_give_the_local_results_and_survive_losing_one(store):
    local = [square for square, _ in in_a_flow(store, squared_by_postgres, range(12))]
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        remote = store.changed(stack={"dask": cluster.scheduler_address})
        squares, processes = zip(*in_a_flow(remote, squared_by_postgres, range(12)), strict=True)
        with pytest.raises(InputError, match="-1 is negative"):
            in_a_flow(remote, squared_by_postgres, [1, -1])
        after_loss = [square for square, _ in in_a_flow(remote, killing_its_worker_once, range(12))]

    assert local == [0, 1, 4, 9, 16, 25, 36, 49, 64, 81, 100, 121] == list(squares) == after_loss
    assert len(set(processes) - {os.getpid()}) == 2
    assert (store.settings.home / "shards" / "killed").exists()


def test_a_cluster_elsewhere_is_refused_while_the_database_is_private(store):
    remote = store.changed(database_url=None, stack={"dask": "tcp://cluster.invalid:8786"})
    with pytest.raises(InputError, match="STROP_DATABASE_URL"):
        map_shards(remote, squared_by_postgres, [1])
