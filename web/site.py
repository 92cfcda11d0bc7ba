"""What all pages share."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Self

from tracegrade.errors import UsageError
from tracegrade.store import Store
from tracegrade.web.data import app_questions
from tracegrade.web.data.app_worker import AppWorker
from tracegrade.web.data.jobs import Jobs
from tracegrade.web.data.trace_index import TraceIndex
from tracegrade.web.settings import Settings


class Site:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.store = Store.open(settings.project.store)
        self.index = TraceIndex(self.store)
        self.app = AppWorker(settings.project)
        self.jobs = Jobs(settings.project)
        self._is_visited = False

    def __enter__(self) -> Self:
        _in_background(lambda: self.index.cursor().close())
        return self

    def __exit__(self, *exception: object) -> None:
        self.jobs.close()
        self.app.close()

    def note_visit(self) -> None:
        """Load the app ahead of the pages that need it, but not while nobody is looking."""
        if not self._is_visited:
            self._is_visited = True
            _in_background(lambda: self.app.ask(app_questions.catalog))


def _in_background(warm_up: Callable[[], object]) -> None:
    def quietly() -> None:
        # The page that needs it will say what is wrong.
        with suppress(UsageError, OSError):
            warm_up()

    threading.Thread(target=quietly, daemon=True).start()
