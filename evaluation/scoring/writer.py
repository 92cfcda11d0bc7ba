"""Store results as they come, on a thread of their own."""

import threading
from collections import deque
from collections.abc import Callable, Sequence

from tracegrade.evaluation.runs.results import Result, as_table
from tracegrade.evaluation.scoring.cache import StoredReplies
from tracegrade.store import Store
from tracegrade.store.run_tables import RESULTS

_SAVE_EVERY_SECONDS = 0.5
_ROWS_A_COMMIT = 5000


class ResultWriter:
    """A crash loses at most the last half second. `on_saved` hears how many are stored."""

    def __init__(
        self,
        store: Store,
        run_id: str,
        metric_keys: Sequence[str],
        replies: StoredReplies | None,
        on_saved: Callable[[int], None],
    ) -> None:
        self.saved = 0
        self._table = store.table(RESULTS)
        self._run_id, self._metric_keys = run_id, metric_keys
        self._replies = replies
        self._on_saved = on_saved
        self._waiting: deque[Result] = deque()
        self._saving = threading.Lock()
        self._is_due, self._has_room = threading.Event(), threading.Event()
        self._is_closed = False
        self._failure: BaseException | None = None
        self._thread = threading.Thread(target=self._keep_saving, name="results", daemon=True)
        self._thread.start()

    def add(self, result: Result) -> None:
        """From any thread. Waits while the store is behind, and raises if it has failed."""
        self._waiting.append(result)
        while len(self._waiting) >= _ROWS_A_COMMIT and not self._failure:
            self._has_room.clear()
            self._is_due.set()
            self._has_room.wait(_SAVE_EVERY_SECONDS)
        if self._failure:
            raise self._failure

    def save(self) -> None:
        """Return once all that was added is in the store."""
        with self._saving:
            if self._failure:
                raise self._failure
            results = [self._waiting.popleft() for _ in range(len(self._waiting))]
            self._has_room.set()
            # Replies go first: a stored score whose reply was lost would be paid for again.
            if self._replies:
                self._replies.save()
            if results:
                self._table.append(as_table(self._run_id, self._metric_keys, results))
                self.saved += len(results)
            self._on_saved(self.saved)

    def close(self) -> None:
        self._is_closed = True
        self._is_due.set()
        self._thread.join()
        self.save()

    def _keep_saving(self) -> None:
        try:
            while True:
                self._is_due.wait(_SAVE_EVERY_SECONDS)
                self._is_due.clear()
                if self._is_closed:
                    return
                self.save()
        except BaseException as error:
            self._failure = error
