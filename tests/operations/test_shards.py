import threading

import psutil
import pytest
from distributed import LocalCluster
from prefect import flow, task

from strop.conversations.saving import save
from strop.errors import InputError
from strop.release import assets, history
from strop.reward.train import stages
from strop_flows.reward import reward_flow
from strop_flows.shards import map_shards
from tests.reward.toy import QUICK, toy_records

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
        if number < 0:
            raise InputError(f"{number} is negative.")

    with pytest.raises(InputError, match="-1 is negative"):
        in_a_flow(store, note, [1, -1, 2])
    assert started == [1, -1]


def test_a_run_on_two_dask_workers_trains_the_local_model_even_when_one_is_killed(store, server, monkeypatch):
    monkeypatch.setattr(stages, "SHARD", 64)
    save(store, toy_records())
    changes = {"train": QUICK["train"], "features": {"preset": "fast", "embedding": server.settings}}
    local = reward_flow(changes=changes).attempt
    store.query("truncate features")
    # A run on the same labels would otherwise find this model, and not train.
    monkeypatch.setattr(history, "made_by", lambda *_: None)

    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        workers = [psutil.Process(nanny.pid) for nanny in cluster.workers.values()]
        killed, once = [], threading.Lock()
        for nanny in cluster.workers.values():
            nanny.close_gracefully()  # so that it does not replace the worker

        def kill_the_caller_once(texts, vectors):
            if len(texts) > 3 and once.acquire(blocking=False):
                killed.append(
                    next(
                        w
                        for w in workers
                        if any(c.raddr[1:] == (server.server_port,) for c in w.net_connections())
                    )
                )
                killed[0].kill()
            return vectors

        server.spoil = kill_the_caller_once
        remote = reward_flow(changes=changes | {"stack": {"dask": cluster.scheduler_address}}).attempt

    assert len(killed) == 1
    assert (
        assets.version(store, "reward", remote.version).hashes
        == assets.version(store, "reward", local.version).hashes
    )


def test_a_cluster_elsewhere_is_refused_while_the_database_is_private(store):
    remote = store.changed(database_url=None, stack={"dask": "tcp://cluster.invalid:8786"})
    with pytest.raises(InputError, match="STROP_DATABASE_URL"):
        map_shards(remote, print, [1])
