"""The process that an engine named by ENGINE runs in. `isolated_engine` starts it."""

import faulthandler
import os
import signal
import subprocess
import sys
from importlib import import_module
from multiprocessing.connection import Connection
from typing import Any

from gateclock.checking.worker_messages import packed, receive
from gateclock.properties.findings import Fault
from gateclock.properties.watched_engine import Declined, describe_error
from gateclock.support.errors import InputError
from gateclock.support.loading import load_engine, user_modules


def serve(connection: Connection) -> None:
    """Answer the requests on `connection`. A reply has the user's modules beside it, if more have loaded."""
    sys.path[:], environment = receive(connection)
    os.environ.update(environment)  # the reference's file may have set something since this process began
    watched, loaded = None, 0
    while True:
        reply: object
        try:
            request = _request(connection)
            if watched is None:
                name, built_in, watch = request
                watched = watch(load_engine(name, built_in))
                reply = watched.description
            else:
                reply = watched.call(*request)
        except (Fault, Declined, InputError) as error:
            reply = error
        modules = user_modules() if watched and len(sys.modules) != loaded else {}
        loaded = len(sys.modules)
        connection.send_bytes(packed((reply, modules)))


def _request(connection: Connection) -> Any:
    try:
        return receive(connection)
    except EOFError, OSError:
        raise
    except Exception as error:  # not the engine's doing, so it must not look like its crash
        raise InputError(f"the engine's process cannot rebuild its input: {describe_error(error)}") from None


def main() -> None:
    (channel, lifeline), imports = map(int, sys.argv[1:3]), sys.argv[3:]
    del sys.argv[1:]  # an engine's file may parse them as its own
    # The parent holds the other end of the lifeline. However the parent ends, this shell then kills our
    # process group; no thread could, while a hung kernel holds the interpreter's lock.
    subprocess.Popen(["/bin/sh", "-c", "read _; kill -s KILL 0"], stdin=lifeline)
    os.set_inheritable(channel, False)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    faulthandler.enable()
    for name in imports:
        import_module(name)
    serve(Connection(channel))


if __name__ == "__main__":
    main()
