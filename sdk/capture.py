"""Hand this process's spans to a callback instead of the network, for commands that run an app."""

import functools
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from opentelemetry import logs
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.trace import TracerProvider, sampling

from tracegrade import attributes
from tracegrade.export import providers
from tracegrade.export.backlog import Backlog, Batching
from tracegrade.export.destination import Signal
from tracegrade.export.pipeline import Outlet, pipeline
from tracegrade.steps import Recording

Sink = Callable[[Signal, bytes], object]

_BATCHING = Batching(max_bytes=64 * 2**20, enough=2048)


class Capture:
    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self._one_at_a_time = threading.Lock()
        self._errors: list[Exception] = []
        self.outlet = Outlet(
            Backlog("spans", functools.partial(self._hand_over, "traces"), _BATCHING),
            Backlog("log records", functools.partial(self._hand_over, "logs"), _BATCHING),
            is_lossless=True,
        )

    def flush(self) -> None:
        """Wait until the sink has had every span that has ended, and raise its first error."""
        self.outlet.flush(None)
        errors, self._errors = self._errors, []
        if errors:
            raise errors[0]

    def _hand_over(self, signal: Signal, body: bytes) -> None:
        with self._one_at_a_time:
            try:
                self._sink(signal, body)
            except Exception as error:
                self._errors = self._errors or [error]


@contextmanager
def capture(sink: Sink) -> Iterator[Capture]:
    """Call `sink(signal, body)` with OTLP requests, one at a time, from a background thread.

    Enter this before loading the app, so that providers which the app makes are joined too.
    Everything is recorded, whatever sampler, length limit or content switch production uses.
    """
    captured = Capture(sink)
    with ExitStack() as undo:
        for backlog in captured.outlet:
            undo.callback(backlog.close)
        undo.callback(captured.flush)
        _replace(undo, pipeline, "capture", captured.outlet)
        _replace(undo, Recording, "captures_content", True)
        provider = providers.connect()
        _record_everything(undo, provider)
        _record_everything(undo, logs.get_logger_provider())
        _replace(undo, Recording, "tracer", provider.get_tracer(attributes.SCOPE))
        for provider_class in (TracerProvider, LoggerProvider):
            _replace(undo, provider_class, "__init__", _joining(undo, provider_class.__init__))
        for name in ("opentelemetry.trace", "opentelemetry.logs._internal"):
            logging.getLogger(name).addFilter(_is_not_about_overriding)
            undo.callback(logging.getLogger(name).removeFilter, _is_not_about_overriding)
        yield captured


def _replace(undo: ExitStack, owner: object, name: str, value: object) -> None:
    undo.callback(setattr, owner, name, getattr(owner, name))
    setattr(owner, name, value)


def _joining(undo: ExitStack, initialise: Callable[..., None]) -> Callable[..., None]:
    """Apps hand their own provider straight to instrumentors, which bypasses the global one."""

    @functools.wraps(initialise)
    def initialise_and_join(provider: Any, *args: Any, **kwargs: Any) -> None:
        initialise(provider, *args, **kwargs)
        providers.join(provider)
        _record_everything(undo, provider)

    return initialise_and_join


def _record_everything(undo: ExitStack, provider: Any) -> None:
    if isinstance(provider, TracerProvider | LoggerProvider):
        _replace(undo, provider, "_disabled", False)
    if isinstance(provider, TracerProvider):
        undo.callback(providers.set_on_all_tracers, provider, "sampler", provider.sampler)
        providers.set_on_all_tracers(provider, "sampler", sampling.ALWAYS_ON)
        _replace(undo, provider._span_limits, "max_span_attribute_length", None)


def _is_not_about_overriding(record: logging.LogRecord) -> bool:
    # The app's provider cannot become the global one, but it has been joined, so nothing is amiss.
    return not str(record.msg).startswith("Overriding of current")
