"""Deliver what is waiting on every way out of a process, of which `atexit` covers only one.

SIGTERM's default action runs no Python code, and forked workers leave through `os._exit`.
Servers such as uvicorn handle SIGTERM, finish their requests, put the default action back and
raise the signal again. So our handler stands in for the default action, whenever that is set,
and the app's own handlers are never wrapped, replaced or delayed.
"""

import atexit
import functools
import os
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn


def call_before_exit(drain: Callable[[bool], None]) -> None:
    """`drain` is told whether SIGTERM is the cause."""
    atexit.register(drain, False)
    _stand_in_for_default_sigterm(drain)
    exit_now = os._exit

    @functools.wraps(exit_now)
    def drain_and_exit(status: int) -> NoReturn:
        try:
            drain(False)
        finally:
            exit_now(status)

    os._exit = drain_and_exit


def _stand_in_for_default_sigterm(drain: Callable[[bool], None]) -> None:
    set_handler, get_handler = signal.signal, signal.getsignal

    def drain_and_die(number: int, frame: object) -> None:
        # From here on a second SIGTERM ends the process at once.
        set_handler(signal.SIGTERM, signal.SIG_DFL)
        try:
            drain(True)
        finally:
            os.kill(os.getpid(), signal.SIGTERM)

    def as_the_app_sees(handler: Any) -> Any:
        return signal.SIG_DFL if handler is drain_and_die else handler

    @functools.wraps(set_handler)
    def set_or_stand_in(signalnum: int, handler: Any) -> Any:
        is_default = signalnum == signal.SIGTERM and handler == signal.SIG_DFL
        return as_the_app_sees(set_handler(signalnum, drain_and_die if is_default else handler))

    @functools.wraps(get_handler)
    def get_as_the_app_sees(signalnum: int) -> Any:
        return as_the_app_sees(get_handler(signalnum))

    signal.signal, signal.getsignal = set_or_stand_in, get_as_the_app_sees
    if get_handler(signal.SIGTERM) == signal.SIG_DFL:
        # Only the main thread may set a handler.
        with suppress(ValueError):
            set_handler(signal.SIGTERM, drain_and_die)
    if hasattr(os, "register_at_fork"):
        _hold_sigterm_across_forks()


def _hold_sigterm_across_forks() -> None:
    """Python forgets a handled signal that reaches a child before it has finished forking."""
    forking = threading.local()

    def hold() -> None:
        forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})

    def release() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, forking.mask)

    os.register_at_fork(before=hold, after_in_parent=release, after_in_child=release)
