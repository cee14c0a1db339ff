"""Many independent calls at once: on this machine's cores, or on a Dask cluster.

Worker processes need a POSIX system, for its signals and process groups.
"""

import ctypes
import multiprocessing.util
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import partial
from itertools import islice

lazy from loky import ProcessPoolExecutor, cpu_count
lazy from loky.process_executor import TerminatedWorkerError
lazy from threadpoolctl import threadpool_limits

from gateclock.support.errors import InputError
lazy from gateclock.support.cluster import connected, thread_count

_IN_FLIGHT_PER_WORKER = 2  # one running and one waiting, so that no worker idles between items
_CHECK_SECONDS = 2.0
_EXIT_SECONDS = 10  # for a worker's exit handlers and threads, once its results are in
_ONE_THREAD = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"], "1"
)
_PR_SET_PDEATHSIG = 1
# An executor, and what counts its workers. That is asked again and again, since a cluster grows and shrinks.
_Workers = tuple[Executor, Callable[[], int]]


def worker_count(scheduler: str | None = None) -> int:
    """How many calls run at once: the cores this process may use, or the threads of the cluster's workers."""
    if scheduler is None:
        return int(cpu_count())
    with _cluster(scheduler) as (_, count_workers):
        return count_workers()


def completed[ItemT, ResultT](
    function: Callable[[ItemT], ResultT],
    items: Iterable[ItemT],
    *,
    scheduler: str | None = None,
    threads: bool = False,
) -> Generator[tuple[int, ResultT]]:
    """Yield `(index, function(item))` as each call finishes, exactly once for each item.

    Items are drawn only as workers come free. An exception in a call is raised here, and leaving the loop
    stops the work. `threads` suits a function that releases the GIL; a cluster ignores it. A cluster runs a
    call again if its worker dies, so `function` should return its result, not store it.
    """
    numbered = enumerate(items)
    pending: dict[Future[ResultT], int] = {}
    local = _threads if threads else lambda: _processes(worker_count(), _ONE_THREAD)
    with local() if scheduler is None else _cluster(scheduler) as (executor, count_workers):
        count, counted = count_workers(), time.monotonic()
        while True:
            if time.monotonic() - counted > _CHECK_SECONDS:
                count, counted = count_workers(), time.monotonic()
            for index, item in islice(numbered, max(0, _IN_FLIGHT_PER_WORKER * count - len(pending))):
                # Bound into one object, since Dask would search a bare argument for tasks of its own.
                pending[executor.submit(partial(function, item))] = index
            if not pending:
                return
            for future in wait(pending, _CHECK_SECONDS, FIRST_COMPLETED).done:
                yield pending.pop(future), future.result()


def apart[ResultT](call: Callable[[], ResultT]) -> ResultT:
    """`call()` in a process of its own, with all its threads, so that a crash or an exit is an error here."""
    with _processes(1, {}) as (executor, _):
        return executor.submit(call).result()


@contextmanager
def _cluster(address: str) -> Iterator[_Workers]:
    with connected(address) as client:
        yield client.get_executor(pure=False), partial(thread_count, client, address)


@contextmanager
def _threads() -> Iterator[_Workers]:
    executor = ThreadPoolExecutor(worker_count())
    with threadpool_limits(1):
        try:
            yield executor, worker_count
        finally:
            executor.shutdown(cancel_futures=True)


@contextmanager
def _processes(count: int, environment: dict[str, str]) -> Iterator[_Workers]:
    if not hasattr(signal, "pthread_sigmask"):
        raise InputError("worker processes need a POSIX system, such as Linux, macOS or WSL on Windows")
    # loky would take a worker that has imported torch for one that leaks, and start it again with a warning.
    environment = environment | {"LOKY_MAX_MEMORY_LEAK_SIZE": "4e9"}
    executor = ProcessPoolExecutor(
        count, initializer=_prepare_worker, initargs=(os.getpid(), _EXIT_SECONDS), env=environment
    )
    finished = False
    try:
        _launch(executor)
        yield executor, lambda: count
        finished = True
    except BrokenExecutor as error:
        ended = isinstance(error, TerminatedWorkerError)
        cause = "it crashed, exited or ran out of memory" if ended else str(error).splitlines()[0]
        raise InputError(f"a worker process was lost: {cause}") from error
    finally:
        executor.shutdown(kill_workers=not finished)


def _launch(executor: Executor) -> None:
    """The first call starts the workers. They inherit a blocked Ctrl-C, which would garble their start."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        executor.submit(int)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _prepare_worker(parent: int, exit_seconds: int) -> None:
    _follow_parent(parent)
    _end_descendants_with_worker()
    # At its exit a worker waits for its children and threads, and one that an engine keeps never ends.
    threading._register_atexit(signal.alarm, exit_seconds)  # type: ignore[attr-defined]
    multiprocessing.util.Finalize(None, _kill_children, exitpriority=0)


def _kill_children() -> None:
    for child in multiprocessing.active_children():
        if child.pid:
            os.kill(child.pid, signal.SIGKILL)  # loky's processes, the default here, have no kill method


def _end_descendants_with_worker() -> None:
    """Lead a process group, which a shell in it kills when this worker ends, however it ends.

    A forked child would otherwise keep our pipes open, so that the parent never learnt of a crash.
    """
    os.setpgid(0, 0)
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # a group in the background may still write to the terminal
    reader, writer = os.pipe()
    command = "sh", "-c", "read -r line; kill -s KILL 0"
    os.posix_spawn("/bin/sh", command, {}, file_actions=[(os.POSIX_SPAWN_DUP2, reader, 0)])
    held = [writer]

    def let_go() -> None:
        while held:
            os.close(held.pop())

    os.register_at_fork(after_in_child=let_go)


def _follow_parent(parent: int) -> None:
    """In a worker: leave Ctrl-C to the parent, which stops us, and end when it ends, however it ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    # The signal reaches even compiled code that holds the GIL, and with no thread an engine may safely fork.
    is_signalled = sys.platform == "linux" and not ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if not is_signalled or os.getppid() != parent:
        threading.Thread(target=watch, daemon=True).start()
