"""Keep a run's record true while it runs, and after it ends by any way."""

import threading
from contextlib import suppress
from dataclasses import asdict, replace
from types import TracebackType
from typing import Self

from tracegrade.errors import UsageError
from tracegrade.evaluation.runs.records import Run, State, claim_run, delete_run, save_run
from tracegrade.evaluation.scoring.options import RunSource
from tracegrade.evaluation.scoring.plan import ScoringPlan
from tracegrade.metrics import CostCapReached, Tally
from tracegrade.store import Store
from tracegrade.store.run_tables import SILENCE_SECONDS

_PROGRESS_EVERY_SECONDS = 1.0
_SIGN_OF_LIFE_EVERY = int(SILENCE_SECONDS / 4 / _PROGRESS_EVERY_SECONDS)


def new_run(run_id: str, plan: ScoringPlan, source: RunSource, total: int | None = None) -> Run:
    return Run(
        run_id=run_id,
        name=plan.options.name or source.label or source.target,
        metrics=[metric.describe() for metric in plan.metrics],
        judge=plan.judge.model,
        judge_config=plan.judge.config,
        rows_total=total,
        **asdict(source),
    )


class Recorder:
    """A `with` block during which a run is `running`, and other processes can follow it.

    Unless it is a watch, it is removed again if its input proves bad, or if it breaks off with
    nothing scored.
    """

    def __init__(self, store: Store, run: Run) -> None:
        self.run = run
        self._store = store
        self._earlier = replace(run)
        self._is_over = threading.Event()
        self._thread = threading.Thread(target=self._keep_saving, name="run", daemon=True)

    def __enter__(self) -> Self:
        claim_run(self._store, self.run)
        self._thread.start()
        return self

    def advance(self, rows: int, tally: Tally) -> None:
        """Note what has been stored and spent since the block began."""
        run, earlier = self.run, self._earlier
        run.rows_done = earlier.rows_done + rows
        run.judge_calls = earlier.judge_calls + tally.calls
        run.judge_cached_calls = earlier.judge_cached_calls + tally.cached
        run.judge_input_tokens = earlier.judge_input_tokens + tally.input_tokens
        run.judge_output_tokens = earlier.judge_output_tokens + tally.output_tokens
        spent = earlier.judge_cost_usd if earlier.judge_calls else 0.0
        is_known = spent is not None and tally.cost_usd is not None
        run.judge_cost_usd = (spent or 0.0) + (tally.cost_usd or 0.0) if is_known else None

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._is_over.set()
        self._thread.join()
        run = self.run
        run.state, run.message = _state_after(error), (str(error) or None) if error else None
        if error is None:
            run.rows_total = run.rows_done
        is_void = isinstance(error, UsageError) or (error is not None and not run.rows_done)
        if is_void and not run.is_watch:
            delete_run(self._store, run)
        else:
            save_run(self._store, run)

    def _keep_saving(self) -> None:
        shown, quiet_turns = self.run.rows_done, 0
        while not self._is_over.wait(_PROGRESS_EVERY_SECONDS):
            quiet_turns += 1
            if self.run.rows_done != shown or quiet_turns >= _SIGN_OF_LIFE_EVERY:
                shown, quiet_turns = self.run.rows_done, 0
                # If the store stays broken, the run ends with that when it next saves results.
                with suppress(OSError):
                    save_run(self._store, self.run)


def _state_after(error: BaseException | None) -> State:
    if error is None:
        return "finished"
    if isinstance(error, CostCapReached):
        return "stopped"
    return "failed" if isinstance(error, Exception) else "interrupted"
