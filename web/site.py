"""What all pages share."""

import threading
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

    def __enter__(self) -> Self:
        threading.Thread(target=self._warm_up, daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.jobs.close()
        self.app.close()

    def _warm_up(self) -> None:
        # The page that needs either will say what is wrong with it.
        with suppress(UsageError, OSError):
            self.index.cursor().close()
            self.app.ask(app_questions.catalog)
