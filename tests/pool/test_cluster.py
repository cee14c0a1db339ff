"""The pool on a real Dask cluster."""

import os
import socket
import sys
import time

import pytest

from gateclock import InputError
from gateclock.support import cluster as connection
from gateclock.support.pool import completed, worker_count


@pytest.mark.slow
def test_a_killed_worker_loses_and_doubles_nothing(cluster):
    def slowly(item):
        time.sleep(0.05)
        return item, os.getpid()

    assert worker_count(cluster.address) == 2
    pids = {worker.pid for worker in cluster.workers}
    items = [(abs, -(number // 2)) for number in range(40)]  # in equal pairs, and shaped like Dask's tasks
    results = []
    for result in completed(slowly, items, scheduler=cluster.address):
        results.append(result)
        if len(results) == 10:
            cluster.kill_worker()
    assert sorted((index, item) for index, (item, _) in results) == list(enumerate(items))
    assert {pid for _, (_, pid) in results} == pids


@pytest.mark.slow
def test_each_failure_of_a_running_cluster_is_one_line(cluster, monkeypatch):
    def refuse(item):
        raise InputError(f"item {item} is bad")

    with pytest.raises(InputError, match=r"^item 7 is bad$"):
        list(completed(refuse, [7], scheduler=cluster.address))

    with monkeypatch.context() as patch:
        patch.setattr(connection, "RELEASE", "0.0.1")
        with pytest.raises(InputError, match=r"needs gateclock 0\.0\.1, and has \d"):
            worker_count(cluster.address)

    monkeypatch.setattr(connection, "WORKER_SECONDS", 0.2)
    with pytest.raises(InputError, match="has no workers"):
        for _ in completed(time.sleep, [0.05] * 100, scheduler=cluster.address):
            while cluster.workers:
                cluster.kill_worker()


@pytest.mark.slow
def test_a_scheduler_that_dies_is_one_line(cluster, python):
    script = f"""
import os, signal, sys, time
from gateclock import InputError
from gateclock.support.pool import completed
try:
    results = completed(time.sleep, [0.05] * 100, scheduler={cluster.address!r})
    next(results)
    os.kill({cluster.scheduler.pid}, signal.SIGKILL)
    list(results)
except InputError as error:
    sys.exit(str(error))
"""
    errors = python("-c", script).err
    assert errors.splitlines()[-1] == f"the Dask scheduler at {cluster.address} stopped answering"
    assert "CommClosedError" not in errors


def test_an_address_that_does_not_answer_is_one_line(monkeypatch):
    monkeypatch.setattr(connection, "CONNECT_SECONDS", 0.3)
    with socket.socket() as ours:  # bound but not listening, so the port is nobody else's
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match=r"^no Dask scheduler answers at 127\.0\.0\.1:\d+$"):
            list(completed(abs, [1], scheduler=f"127.0.0.1:{ours.getsockname()[1]}"))


@pytest.mark.parametrize("address", ["", "pigeon://", "127.0.0.1:port"])
def test_a_malformed_address_is_one_line(address):
    with pytest.raises(InputError, match="address"):
        worker_count(address)


def test_missing_dask_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r"pip install 'gateclock\[cluster\]'"):
        worker_count("")
