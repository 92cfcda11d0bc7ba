"""Score rows without a store."""

import asyncio
import json

from tracegrade.metrics import Judge, JudgeSettings, resolve_metrics
from tracegrade.rows import Row


class MemoryCache:
    def __init__(self):
        self.replies = {}
        self.trace_ids = {}

    async def get(self, key, trace_ids):
        return self.replies.get(key)

    def put(self, key, reply, trace_ids):
        self.replies[key] = reply
        self.trace_ids.setdefault(key, set()).update(trace_ids)


def score(entry, **fields):
    """One row's outcome under an instant metric, given as in evals.yaml."""
    return resolve_metrics(None, [entry])[0].score(Row("case", **fields))


def rag_row(number=0, **fields):
    usual = {
        "input": "Where do dogs come from?",
        "output": f"Dogs descend from wolves ({number}).",
        "context": ["Dogs descend from an extinct wolf."],
        "reference": "From wolves.",
    }
    return Row(f"case-{number}", **{**usual, **fields})


def judge_rows(entry, rows, model, *, cache=None, dry_run=False, prices=None, **settings):
    """Each row's outcome, or the JudgeStopped that it met, and the judge's tally."""
    chosen = resolve_metrics(None, [entry], model)[0]

    async def run():
        all_settings = JudgeSettings(model=model, **settings)
        judge = Judge(all_settings, cache=cache, dry_run=dry_run, prices=prices)
        try:
            scoring = (chosen.ascore(row, judge) for row in rows)
            return await asyncio.gather(*scoring, return_exceptions=True), judge.tally
        finally:
            await judge.aclose()

    return asyncio.run(run())


def judge_one(entry, model, row=None, **options):
    (outcome,), _ = judge_rows(entry, [row or rag_row()], model, **options)
    return outcome


def claims(*verdicts):
    """A reply to the faithfulness prompt."""
    listed = [
        {"claim": f"Claim {number}.", "evidence": "a wolf", "verdict": verdict}
        for number, verdict in enumerate(verdicts, 1)
    ]
    return json.dumps({"claims": listed})


def verdict(label):
    return json.dumps({"reason": "Because.", "verdict": label})
