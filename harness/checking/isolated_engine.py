"""An engine in a process of its own. It guards against accidents; it is not a sandbox."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing import Pipe
from typing import Any, Self

from gateclock.checking.worker_messages import packed, receive
from gateclock.engines.adapter import Engine
from gateclock.properties.findings import FailureKind, Fault
from gateclock.properties.watched_engine import Description, Watched
from gateclock.support.errors import InputError

# With no timeout given, a call has this long, and more in proportion if it has more steps than this.
_USUAL_SECONDS, _USUAL_STEPS = 60.0, 5000
_POLL_SECONDS = 0.1
_TAIL_BYTES = 600
# An engine's name, the model's built-in engines, and what wraps the engine.
Loading = tuple[str, dict[str, str], Callable[[Engine], Watched]]


class Isolated:
    """A worker that begins with these `imports`. It is called as `Watched` is, until it hangs or crashes."""

    def __init__(self, *imports: str) -> None:
        self._tail, self.closed = b"", False
        self._connection, theirs = Pipe()
        lifeline, self._lifeline = os.pipe()
        handed = (theirs.fileno(), lifeline)
        self._process = subprocess.Popen(
            # -P keeps a user's own random.py, say, from shadowing the standard library.
            [sys.executable, "-P", "-u", "-m", "gateclock.checking.worker", *map(str, handed), *imports],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=handed,
            start_new_session=True,
        )
        theirs.close()
        os.close(lifeline)
        self._drain = threading.Thread(target=self._keep_tail, daemon=True)
        self._drain.start()

    def load(self, engine: Loading, timeout: float | None, modules: dict[str, str]) -> Self:
        """`modules` gains the hash of each of the user's modules that the worker loads."""
        self._timeout, self._modules = timeout, modules
        try:
            self._connection.send_bytes(packed((sys.path, dict(os.environ))))
            self.description: Description = self._ask(engine, max(timeout or 0, _USUAL_SECONDS))
        except BaseException as error:
            self.close()
            if isinstance(error, Fault):
                raise InputError(f"cannot load engine {engine[0]!r}: {error.message}") from None
            raise
        return self

    @property
    def printed(self) -> str:
        """The end of what the engine wrote to stdout and stderr."""
        return self._tail.decode(errors="replace").strip()

    def call(self, problems: Sequence[Any], steps: int, batched: bool) -> list[Any]:
        seconds = self._timeout or _USUAL_SECONDS * max(1, steps / _USUAL_STEPS)
        return list(self._ask((problems, steps, batched), seconds))

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._connection.close()
            os.close(self._lifeline)
            self._drain.join(1.0)

    def _ask(self, request: object, seconds: float) -> Any:
        message = packed(request)
        deadline = time.monotonic() + seconds
        try:
            self._connection.send_bytes(message)
            while not self._connection.poll(_POLL_SECONDS):
                # A child of the engine may hold the channel open after the worker has died.
                if self._process.poll() is not None:
                    raise EOFError
                if time.monotonic() > deadline:
                    self.close()
                    raise Fault(
                        FailureKind.HANG, f"the engine gave no answer within {seconds:g} s (--timeout)"
                    )
            reply, modules = receive(self._connection)
        except EOFError, OSError:
            raise Fault(FailureKind.CRASH, self._epitaph()) from None
        self._modules |= modules
        if isinstance(reply, Exception):
            raise reply
        return reply

    def _epitaph(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(2.0)
        self.close()
        code = self._process.returncode
        ending = (
            f"was killed by signal {-code} ({signal.strsignal(-code)})"
            if code < 0
            else f"exited with status {code}"
        )
        return f"the engine's process {ending} before it answered"

    def _keep_tail(self) -> None:
        assert self._process.stdout
        with self._process.stdout as output:
            while block := os.read(output.fileno(), 2**16):
                self._tail = (self._tail + block)[-_TAIL_BYTES:]
