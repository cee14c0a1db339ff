"""A connection to a Dask cluster, with each way in which it can fail said in one line."""

import logging
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from importlib.metadata import version

lazy from distributed import Client

from gateclock.support.errors import InputError

RELEASE = version("gateclock")
CONNECT_SECONDS = 5.0
WORKER_SECONDS = 30.0  # long enough for Dask to restart a worker that died


@contextmanager
def connected(address: str) -> Iterator[Client]:
    """A client of the scheduler at `address`. Closing it drops whatever work it still had there."""
    try:
        from distributed import Client, KilledWorker
        from distributed.comm.core import CommClosedError
    except ImportError:
        raise InputError("a cluster needs Dask: pip install 'gateclock[cluster]'") from None

    if not address.strip():
        raise InputError("the scheduler's address is empty; give one such as tcp://HOST:8786")
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except OSError:
        raise InputError(f"no Dask scheduler answers at {address}") from None
    except ValueError as error:
        raise InputError(f"{address!r} is not a scheduler's address: {error}") from None
    # Dask logs a traceback for each request that a lost scheduler or a Ctrl-C cuts off.
    log, quiet = logging.getLogger("distributed.client"), logging.Filter("nothing")
    log.addFilter(quiet)
    for late in "asyncio", "tornado.application", "distributed.batched":  # these report after the close too
        logging.getLogger(late).addFilter(_is_not_cut_off)
    try:
        thread_count(client, address)
        _require_same_release(client)
        yield client
    except KilledWorker:
        raise InputError(f"one piece of work killed every worker at {address} that tried it") from None
    except CancelledError, CommClosedError:
        raise _lost(address) from None
    finally:
        client.close()
        log.removeFilter(quiet)


def thread_count(client: Client, address: str) -> int:
    """How many calls the cluster runs at once. A cluster without workers is given a while to find one."""
    if client.status != "running":
        raise _lost(address)
    try:
        client.wait_for_workers(1, timeout=WORKER_SECONDS)
        return max(1, sum(client.nthreads().values()))
    except TimeoutError:
        raise InputError(f"the Dask scheduler at {address} has no workers") from None
    except OSError:
        raise _lost(address) from None


def _is_not_cut_off(record: logging.LogRecord) -> bool:
    return not (record.exc_info and type(record.exc_info[1]).__name__ == "CommClosedError")


def _lost(address: str) -> InputError:
    return InputError(f"the Dask scheduler at {address} stopped answering")


def _require_same_release(client: Client) -> None:
    """Results from two releases must not be mixed in one file."""
    for worker, theirs in client.run(version, "gateclock", on_error="return").items():
        if isinstance(theirs, ImportError) or (isinstance(theirs, str) and theirs != RELEASE):
            found = theirs if isinstance(theirs, str) else "none"
            raise InputError(f"the Dask worker at {worker} needs gateclock {RELEASE}, and has {found}")
