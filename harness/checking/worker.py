"""The process that an engine named by ENGINE runs in. `isolation` starts it."""

import faulthandler
import os
import signal
import subprocess
import sys
from multiprocessing.connection import Connection

from gateclock.checking.watching import Watched
from gateclock.engines.adapter import Unsupported
from gateclock.loading import load_engine
from gateclock.models.errors import InputError
from gateclock.properties.trial import Fault


def serve(connection: Connection) -> None:
    sys.path[:] = connection.recv()
    name, built_in, read = connection.recv()
    try:
        watched = Watched(load_engine(name, built_in), read)
    except InputError as error:
        connection.send(error)
        return
    connection.send(watched.description)
    while True:
        reply: object
        try:
            reply = watched.call(*connection.recv())
        except (Fault, Unsupported) as error:
            reply = error
        connection.send(reply)


def main() -> None:
    channel, lifeline = map(int, sys.argv[1:])
    del sys.argv[1:]  # an engine's file may parse them as its own
    # The parent holds the other end of the lifeline. However the parent ends, this shell then kills our
    # process group; no thread could, while a hung kernel holds the interpreter's lock.
    subprocess.Popen(["/bin/sh", "-c", "read _; kill -s KILL 0"], stdin=lifeline)
    os.set_inheritable(channel, False)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    faulthandler.enable()
    serve(Connection(channel))


if __name__ == "__main__":
    main()
