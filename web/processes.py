"""A function in a fresh process, with a pipe to it."""

import multiprocessing
import os
import signal
import sys
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

from tracegrade.errors import UsageError


class Child:
    """Runs `work(pipe, *arguments)`. The pipe reads as ended once the other side is gone."""

    def __init__(self, work: Callable[..., None], *arguments: Any) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, far_end = context.Pipe()
        self.process = context.Process(target=_run, args=(work, far_end, *arguments))
        self.process.start()
        far_end.close()

    def end(self, patience: float) -> None:
        """Give it so many seconds to end by itself, then kill it."""
        self.process.join(patience)
        self.process.kill()
        self.process.join()


def described(error: BaseException) -> str:
    """What a page says of an error. One that is not the user's to mend is also logged in full."""
    if isinstance(error, UsageError | OSError):
        return str(error)
    traceback.print_exception(error)
    return f"{type(error).__name__}: {error}"


def _run(work: Callable[..., None], pipe: Connection, *arguments: Any) -> None:
    # Ctrl-C reaches the whole process group. The parent ends its children in order.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    work(pipe, *arguments)
    sys.stdout.flush()
    os._exit(0)  # A thread of the user's app must not keep the process alive.
