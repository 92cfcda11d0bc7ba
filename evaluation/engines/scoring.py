"""Deal rows out to the workers, and store each row's scores when they first come back."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Any

import ray
from ray.exceptions import RayError

from tracegrade.evaluation.engines import ClusterError, OnSaved
from tracegrade.evaluation.engines.ledger import Ledger, stop_for
from tracegrade.evaluation.engines.pool import MOST_LOSSES, Pool, Worker
from tracegrade.evaluation.engines.shard import Brief, Report, Shard, share_of
from tracegrade.evaluation.engines.shared_store import SharedStore
from tracegrade.evaluation.runs.results import Result
from tracegrade.evaluation.scoring.plan import ScoringPlan
from tracegrade.evaluation.scoring.scorer import Batches
from tracegrade.evaluation.scoring.writer import ResultWriter
from tracegrade.metrics import CostCapReached, JudgeStopped, Tally
from tracegrade.prices import Prices
from tracegrade.rows import Row
from tracegrade.store import Store
from tracegrade.store.price_table import load_prices

#: Batches grow or shrink until a worker takes about this long over one.
_BATCH_SECONDS = 0.25
_MOST_ROWS_A_BATCH = 1000


def score_on(
    pool: Pool, store: Store, run_id: str, plan: ScoringPlan, batches: Batches, on_saved: OnSaved
) -> None:
    with ExitStack() as opened:
        ledger = _open_ledger(store, plan, opened) if plan.uses_judge else None
        brief = Brief.of(plan, load_prices(store) if plan.uses_judge else Prices())
        pool.install(
            Shard,
            lambda one: (brief, share_of(plan.judge, one.place, pool.size), ledger, one.serial),
        )
        tallies: dict[Worker, Tally] = {}

        def after_saving(rows: int) -> None:
            spent = _answer(ledger.save.remote()) if ledger else Tally()
            parts = list(tallies.values())
            cached, retries = sum(one.cached for one in parts), sum(one.retries for one in parts)
            on_saved(rows, replace(spent, cached=cached, retries=retries))

        if ledger:
            pool.on_lost.append(lambda worker: _answer(ledger.write_off.remote(worker.serial)))
        writer = ResultWriter(store, run_id, brief.keys, None, after_saving)
        opened.enter_context(closing(writer))
        _Dealer(pool, writer.add, tallies).deal(enumerate(chain.from_iterable(batches)))


def _open_ledger(store: Store, plan: ScoringPlan, opened: ExitStack) -> Any:
    here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
    # Calls wait for each other in it, so none may be kept outside.
    actors: Any = ray.remote(Ledger).options(num_cpus=0, label_selector=here, max_concurrency=10**6)
    ledger = actors.remote(plan.judge.max_cost)
    opened.callback(ray.kill, ledger)
    _answer(ledger.open.remote(SharedStore.of(store)))
    return ledger


def _answer(call: Any) -> Any:
    try:
        return ray.get(call)
    except RayError as error:
        raise stop_for(error) from None


class _Dealer:
    """A row is in one place at a time: waiting here, with one worker, or kept."""

    def __init__(
        self, pool: Pool, keep: Callable[[Result], None], tallies: dict[Worker, Tally]
    ) -> None:
        self._pool, self._keep, self._tallies = pool, keep, tallies
        self._waiting: deque[tuple[int, Row]] = deque()
        self._held: defaultdict[Worker, dict[int, Row]] = defaultdict(dict)
        self._losses: Counter[int] = Counter()
        self._batch_size = 1
        self._capped: JudgeStopped | None = None
        self._is_stopped: set[Worker] = set()
        pool.on_lost.append(self._take_back)

    def deal(self, rows: Iterator[tuple[int, Row]]) -> None:
        while True:
            if not self._capped:
                # Fetching rows may wait on the pool too, so a worker is chosen only afterwards.
                self._waiting += list(islice(rows, max(0, self._batch_size - len(self._waiting))))
            if self._waiting and not self._capped:
                if worker := self._pool.free_worker():
                    size = min(self._batch_size, len(self._waiting))
                    self._send(worker, [self._waiting.popleft() for _ in range(size)])
                    continue
            elif not self._finish_held():
                break
            self._pool.wait()
        if self._capped:
            raise self._capped

    def _finish_held(self) -> bool:
        """Ask for the rows that workers still have. False if there are none."""
        busy = [one for one, rows in self._held.items() if rows and one not in self._is_stopped]
        for worker in busy:
            if not worker.calls:
                self._send(worker, [])
        return bool(busy)

    def _send(self, worker: Worker, rows: list[tuple[int, Row]]) -> None:
        self._held[worker].update(rows)
        self._pool.call(
            worker, Shard, "score", rows, on_done=partial(self._hear, worker, len(rows))
        )

    def _hear(self, worker: Worker, sent: int, report: Report) -> None:
        self._tallies[worker], held = report.tally, self._held[worker]
        for position, outcomes in report.outcomes:
            self._keep(Result(position, held.pop(position), outcomes))
        if isinstance(report.stopped, CostCapReached):
            # The other workers' calls under way are paid for, so their rows are waited for.
            self._capped = self._capped or report.stopped
            self._is_stopped.add(worker)
        elif report.stopped:
            raise report.stopped
        elif sent:
            fitting = int(sent * _BATCH_SECONDS / max(report.seconds, 1e-6))
            self._batch_size = max(1, min(fitting, 2 * self._batch_size, _MOST_ROWS_A_BATCH))

    def _take_back(self, worker: Worker) -> None:
        rows = sorted(self._held.pop(worker, {}).items())
        self._losses.update(position for position, _ in rows)
        if fatal := [row for position, row in rows if self._losses[position] >= MOST_LOSSES]:
            raise ClusterError(
                f"{MOST_LOSSES} Ray workers died on the same rows, from {fatal[0].test_case_id!r} "
                "on. A metric may crash, or the workers may lack memory."
            )
        self._waiting.extendleft(reversed(rows))
        self._batch_size = 1
