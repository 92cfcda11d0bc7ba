"""Write this process's spans straight into the store, with no collector."""

from collections.abc import Iterator
from contextlib import contextmanager

from tracegrade import collector
from tracegrade.capture import capture
from tracegrade.collector.signals import SignalName
from tracegrade.store import Store
from tracegrade.store.store import Location


class Recording:
    def __init__(self, store: Location) -> None:
        self._location = store
        self._redaction = collector.load_config().redaction

    def open(self) -> Store:
        """Call it once the command is known to be right, and before any row is paid for."""
        self._location = Store.open(self._location, create=True)
        return self._location

    def _ingest(self, signal: SignalName, body: bytes) -> None:
        collector.ingest(self.open(), [body], signal=signal, redaction=self._redaction)

    @contextmanager
    def active(self) -> Iterator[None]:
        """Spans that end within the block are stored when it is left. Load the app within one."""
        with capture(self._ingest):
            yield
