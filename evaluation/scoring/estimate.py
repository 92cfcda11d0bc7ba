"""A dry run: what scoring would cost, with no call made and nothing stored."""

from contextlib import ExitStack, closing
from dataclasses import dataclass, replace

from tracegrade.evaluation.scoring.cache import StoredReplies
from tracegrade.evaluation.scoring.judging import RowsInFlight
from tracegrade.evaluation.scoring.plan import ScoringPlan
from tracegrade.evaluation.scoring.scorer import Batches
from tracegrade.evaluation.wording import dollars
from tracegrade.metrics import Judge, Tally
from tracegrade.phrases import counted
from tracegrade.store import Store
from tracegrade.store.price_table import load_prices


@dataclass(frozen=True)
class DryRun:
    rows: int
    metrics: list[str]
    judge: str | None
    #: `cached` calls are not among `calls`, and cost nothing.
    tally: Tally

    def __str__(self) -> str:
        tally = self.tally
        what = (
            f"Dry run: {counted(self.rows, 'row')} under {', '.join(self.metrics) or 'no metric'}"
        )
        cached = f" The cache answers {counted(tally.cached, 'call')}." if tally.cached else ""
        if not tally.calls:
            return f"{what} would make 0 judge calls and cost nothing.{cached}"
        return (
            f"{what} would make {counted(tally.calls, 'call')} to {self.judge or 'the judge'}, "
            f"with about {tally.input_tokens:,} tokens in and {tally.output_tokens:,} out, "
            f"for {'' if tally.cost_usd is None else 'about '}{dollars(tally.cost_usd)}.{cached}"
        )


def estimate(store: Store | None, batches: Batches, plan: ScoringPlan) -> DryRun:
    judged = [metric for metric in plan.metrics if metric.uses_judge]
    rows = 0
    with ExitStack() as opened:
        replies = opened.enter_context(closing(StoredReplies(store))) if store else None
        prices = load_prices(store) if store else None
        judge = Judge(plan.judge, cache=replies, dry_run=True, prices=prices)
        in_flight = opened.enter_context(closing(RowsInFlight(judged, judge, lambda _: None)))
        for batch in batches:
            for row in batch:
                if judged:
                    in_flight.submit(rows, row)
                rows += 1
        in_flight.drain()
    return DryRun(rows, [metric.name for metric in plan.metrics], judge.model, replace(judge.tally))
