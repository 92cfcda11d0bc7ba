"""Stop a server in good order."""

import signal
import threading


def stop_requested() -> threading.Event:
    """Set by the first SIGTERM or Ctrl-C. A second one ends the process at once.

    Wait on it with a time-out: a signal that lands on another thread is handled only when the main
    one wakes.
    """
    stopping = threading.Event()
    signals = (signal.SIGTERM, signal.SIGINT)

    def stop(*_: object) -> None:
        for number in signals:
            signal.signal(number, signal.SIG_DFL)
        stopping.set()

    for number in signals:
        signal.signal(number, stop)
    return stopping
