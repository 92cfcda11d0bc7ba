"""A user's app for test_ray.py, which copies it to the working folder."""

import os
import signal
import threading
import time
from contextlib import suppress
from pathlib import Path

from tracegrade.dialects import Dialect, Rule, json_at, register
from tracegrade.metrics import Score, metric

register(
    Dialect(
        name="acme",
        rules=[Rule("acme.kind", {"job": "flow"})],
        input=json_at("acme.in"),
        output=json_at("acme.out"),
    )
)


def _visit(part, question):
    """Files that a test leaves in the folder `orders` say what a worker does at a question."""
    orders = Path("orders")
    if not orders.is_dir():
        return
    (orders / f"seen-{part}-{os.getpid()}").touch()
    if (orders / f"always-die-{part}-{question}").exists():
        os.kill(os.getpid(), signal.SIGKILL)
    with suppress(FileNotFoundError):
        (orders / f"die-{part}-{question}").unlink()
        os.kill(os.getpid(), signal.SIGKILL)
    if (orders / "dawdle").exists():
        time.sleep(0.05)


def shout(trace):
    _visit("extractor", trace.input)
    return [str(trace.input).upper()]


@metric
def length(input, output):
    _visit("metric", input)
    if input == "q13":
        raise ValueError("unlucky")
    return Score(len(str(output)), "counted", details={"cannot be pickled": _LOCKED})


class _Locked:
    def __init__(self):
        self.lock = threading.Lock()

    def __repr__(self):
        return "locked"


_LOCKED = _Locked()
