"""The pool on this machine."""

import itertools
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from gateclock import InputError
from gateclock.support.pool import completed, worker_count

either = pytest.mark.parametrize("threads", [False, True], ids=["processes", "threads"])


@either
def test_each_item_comes_back_once_with_its_index(threads):
    assert sorted(completed(lambda x: x * x, range(5, 55), threads=threads)) == [
        (index, (index + 5) ** 2) for index in range(50)
    ]
    assert list(completed(abs, [], threads=threads)) == []


@either
def test_an_endless_supply_is_drawn_only_as_needed(threads):
    supply = itertools.count()
    assert len(list(itertools.islice(completed(abs, supply, threads=threads), 10))) == 10
    assert next(supply) <= 10 + 2 * worker_count()


@either
def test_an_error_in_a_call_reaches_the_caller(threads):
    def refuse(item):
        raise InputError(f"item {item} is bad")

    with pytest.raises(InputError, match=r"^item 7 is bad$"):
        list(completed(refuse, [7], threads=threads))


@either
def test_blas_has_one_thread_in_a_worker(threads, monkeypatch):
    def blas_threads(_):
        import numpy  # noqa: F401
        from threadpoolctl import threadpool_info

        return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}

    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    blas_threads(None)
    assert list(completed(blas_threads, [0], threads=threads)) == [(0, {1})]


def test_a_killed_worker_is_one_line():
    with pytest.raises(InputError, match=r"^a worker process was lost: [^\n]*$"):
        list(completed(lambda _: os.kill(os.getpid(), signal.SIGKILL), [0]))


def test_a_script_needs_no_main_guard(python, tmp_path):
    (tmp_path / "script.py").write_text(
        "from gateclock.support.pool import completed\n"
        "def double(x): return 2 * x\n"
        "print(sorted(completed(double, [1, 2])))\n"
    )
    ended = python("script.py")
    assert (ended.code, ended.out, ended.err) == (0, "[(0, 2), (1, 4)]\n", "")


STUCK = """
import ctypes, os, sys
from gateclock.support.pool import completed, worker_count
def stuck(_):
    os.write(1, b"working\\n")
    ctypes.PyDLL(None).sleep(600)  # holds the GIL, as a compiled kernel may
try:
    list(completed(stuck, range(100)))
except KeyboardInterrupt:
    sys.exit(130)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a worker ends when its call frees the GIL")
@pytest.mark.parametrize("ending", ["ctrl-c", "kill"])
def test_no_process_outlives_the_parent(ending, tmp_path):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", STUCK], cwd=tmp_path, process_group=0, **pipes) as parent:
        children = []
        try:
            for _ in range(worker_count()):
                assert parent.stdout.readline() == b"working\n"
            children = psutil.Process(parent.pid).children(recursive=True)
            if ending == "kill":
                parent.kill()
            else:
                os.killpg(parent.pid, signal.SIGINT)
            _, errors = parent.communicate(timeout=60)
            deadline = time.monotonic() + 60
            while living(children) and time.monotonic() < deadline:
                time.sleep(0.05)
            assert not living(children)
            assert ending == "kill" or (parent.returncode, errors) == (130, b"")
        finally:
            parent.kill()
            for child in living(children):
                child.kill()


def living(processes):
    def alive(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return list(filter(alive, processes))


KEEPING = """
import atexit, concurrent.futures, multiprocessing, os, threading, time
from gateclock import InputError
from gateclock.support import pool
pool._EXIT_SECONDS = 1
FORK = multiprocessing.get_context("fork")

def executor():
    kept = concurrent.futures.ProcessPoolExecutor(1)
    kept.submit(int).result()
    atexit.register(id, kept)
def process():
    FORK.Process(target=time.sleep, args=[100]).start()
def fork():
    if not os.fork():
        time.sleep(100)
        os._exit(0)
def thread():
    threading.Thread(target=time.sleep, args=[100]).start()
def crash():
    fork()
    os._exit(0)

def call():
    atexit.register(print, "handlers ran")
    {}()
    return "returned"
try:
    print(pool.apart(call))
except InputError:
    print("lost")
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kept", "printed"),
    [
        *((kept, "handlers ran\nreturned\n") for kept in ("executor", "process", "fork")),
        ("thread", "returned\n"),
        ("crash", "lost\n"),
    ],
)
def test_nothing_that_a_call_leaves_running_holds_up_the_end(python, kept, printed):
    # The output is read to its end, which comes only when every process that shares it has ended.
    ended = python("-c", KEEPING.format(kept), timeout=30)
    assert (ended.code, ended.out, ended.err) == (0, printed, "")


def test_a_system_that_is_not_posix_is_told_so(monkeypatch):
    monkeypatch.delattr(signal, "pthread_sigmask")
    with pytest.raises(InputError, match="need a POSIX system"):
        list(completed(abs, [1]))
