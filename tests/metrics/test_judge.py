"""The judge's limits, retries, cache and accounts."""

import asyncio
import socket

import pytest

from tests.support.model_servers import GeminiServer, Reply
from tests.support.scoring import MemoryCache, claims, judge_one, judge_rows, rag_row
from tracegrade.errors import UsageError
from tracegrade.metrics import CostCapReached, Judge, JudgeSettings, JudgeStopped, resolve_metrics
from tracegrade.metrics.judging import retrying
from tracegrade.metrics.judging.gate import Gate
from tracegrade.models import model, registry
from tracegrade.prices import Price, Prices

GOOD = claims("supported")
PRICES = Prices([Price("test-model", input=1, output=10)])


def faithfulness(server, row_count, **options):
    return judge_rows("faithfulness", map(rag_row, range(row_count)), server.model, **options)


def test_concurrency_is_used_and_never_exceeded(server):
    server.script = [Reply(GOOD, delay=0.15)]
    faithfulness(server, 16, concurrency=4)
    assert server.most_in_flight == 4


def test_the_gate_halves_once_for_a_burst_of_refusals_and_recovers():
    async def widths():
        gate = Gate(16, None)
        async with gate.passage() as first, gate.passage() as second:
            gate.narrow(first)
            gate.narrow(second)
        yield gate.width
        async with gate.passage() as later:
            gate.narrow(later)
        yield gate.width
        for _ in range(200):
            gate.widen()
        yield gate.width

    async def listed():
        return [width async for width in widths()]

    assert asyncio.run(listed()) == [8, 4, 16]


def test_a_server_that_takes_three_at_a_time_is_not_hammered(one_server):
    one_server.script = lambda call: (
        one_server.rate_limit() if one_server._in_flight > 3 else Reply(GOOD, delay=0.02)
    )
    outcomes, tally = faithfulness(one_server, 90, concurrency=32)
    assert [outcome.score for outcome in outcomes] == [1] * 90
    assert tally.retries < 90


def test_the_rate_limit_spaces_calls_out():
    async def starts():
        gate = Gate(8, requests_per_minute=1200)

        async def start():
            async with gate.passage() as started:
                return started

        return await asyncio.gather(*(start() for _ in range(4)))

    times = asyncio.run(starts())
    assert times[-1] - times[0] >= 0.149


def test_server_errors_and_time_outs_are_retried(server):
    server.script = [server.overloaded(), Reply(GOOD, delay=3), GOOD]
    (outcome,), tally = faithfulness(server, 1, timeout=1)
    assert (outcome.score, tally.calls) == (1, 1)
    assert tally.retries >= 2


def test_a_row_gives_up_after_its_retries(one_server):
    one_server.script = [Reply(GOOD, delay=1)]
    outcome = judge_one("faithfulness", one_server.model, timeout=0.05, retries=1)
    assert "failed 2 times: no reply within 0.05 s" in outcome.error


def test_a_server_that_is_gone_stops_the_run(monkeypatch):
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{unlistening.getsockname()[1]}")
        outcomes, _ = judge_rows("faithfulness", map(rag_row, range(99)), "openai/x", retries=0)
    assert "calls in a row" in outcomes[-1].reason
    assert sum(not isinstance(outcome, JudgeStopped) for outcome in outcomes) < 16


@pytest.mark.parametrize(("delay", "cause"), [(None, "every call"), (7200, "120 minutes")])
def test_rate_limits_without_end_stop_the_run(one_server, monkeypatch, delay, cause):
    monkeypatch.setattr(retrying, "PATIENCE", 0.1)
    one_server.script = [one_server.rate_limit(delay)]
    assert cause in judge_one("faithfulness", one_server.model).reason


def test_a_fatal_error_wakes_calls_that_wait_to_retry(one_server):
    late_refusal = one_server.bad_key()
    late_refusal.delay = 0.1
    one_server.script = [late_refusal, one_server.rate_limit(600)]
    outcomes, _ = faithfulness(one_server, 2)
    assert all("refused the key" in stop.reason for stop in outcomes)


def test_a_refused_setting_stops_the_run(server):
    server.script = [server.unsupported("top_p")]
    assert "topP" in judge_one("faithfulness", server.model, config={"topP": 0.1}).reason


def test_identical_requests_are_paid_once_and_the_reply_names_every_trace(one_server):
    one_server.script, cache = [Reply(GOOD, delay=0.05)], MemoryCache()
    rows = [rag_row(trace_ids=[f"trace-{number}"]) for number in range(5)]
    outcomes, tally = judge_rows("faithfulness", rows, one_server.model, cache=cache)
    assert [outcome.score for outcome in outcomes] == [1] * 5
    assert (len(one_server.calls), tally.calls, tally.cached) == (1, 1, 4)
    assert list(cache.trace_ids.values()) == [{row.trace_id for row in rows}]


def test_cancelling_one_row_leaves_its_twin_to_finish(one_server):
    one_server.script = [Reply(GOOD, delay=0.05)]
    (metric,) = resolve_metrics(["faithfulness"], judge=one_server.model)

    async def run():
        judge = Judge(one_server.model)
        first, twin = (asyncio.create_task(metric.ascore(rag_row(), judge)) for _ in range(2))
        await asyncio.sleep(0)
        first.cancel()
        return await twin

    assert asyncio.run(run()).score == 1


def test_a_damaged_cache_entry_is_judged_again(one_server):
    one_server.script, cache = [GOOD], MemoryCache()
    faithfulness(one_server, 1, cache=cache)
    cache.replies = dict.fromkeys(cache.replies, "{")
    assert judge_one("faithfulness", one_server.model, cache=cache).score == 1
    assert list(cache.replies.values()) == [GOOD]


def test_the_tally_counts_tokens_and_cost_of_bad_replies_too(server):
    server.script = [
        Reply(text, input_tokens=1000, output_tokens=100, reasoning_tokens=60)
        for text in (GOOD, "nonsense")
    ]
    _, tally = faithfulness(server, 2, prices=PRICES)
    assert (tally.calls, tally.input_tokens, tally.output_tokens) == (2, 2000, 200)
    assert tally.cost_usd == pytest.approx(0.004)
    assert not tally.estimated


def test_an_unknown_price_is_none_and_unreported_tokens_are_estimated(one_server):
    one_server.script = [Reply(GOOD, input_tokens=None)]
    _, tally = faithfulness(one_server, 1)
    assert tally.cost_usd is None
    assert tally.estimated and tally.input_tokens > 100


def test_the_cost_cap_holds_with_many_in_flight_and_a_model_that_thinks_long(one_server):
    one_server.script = [Reply(GOOD, input_tokens=10, output_tokens=9_999, delay=0.01)]
    outcomes, tally = faithfulness(one_server, 40, prices=PRICES, max_cost=0.55, concurrency=32)
    assert (len(one_server.calls), tally.cost_usd) == (5, pytest.approx(0.5))
    assert sum(isinstance(outcome, CostCapReached) for outcome in outcomes) == 35


def test_cached_replies_are_free_under_a_cap_of_zero(one_server):
    one_server.script, cache = [GOOD], MemoryCache()
    faithfulness(one_server, 1, cache=cache)
    (kept, new), _ = faithfulness(one_server, 2, cache=cache, prices=PRICES, max_cost=0)
    assert kept.score == 1 and isinstance(new, CostCapReached)


def test_a_cost_cap_without_a_price_is_refused(one_server):
    with pytest.raises(UsageError, match="needs the price of openai/test-model"):
        Judge(JudgeSettings(model=one_server.model, max_cost=1))


def test_a_dry_run_counts_the_calls_that_a_real_one_makes(one_server):
    one_server.script, cache = [GOOD], MemoryCache()
    faithfulness(one_server, 2, cache=cache)
    rows = [*map(rag_row, range(5)), rag_row(4), rag_row(5, context=None)]
    options = {"cache": cache, "prices": PRICES}
    _, estimate = judge_rows("faithfulness", rows, one_server.model, dry_run=True, **options)
    assert len(one_server.calls) == 2
    _, real = judge_rows("faithfulness", rows, one_server.model, **options)
    assert (estimate.calls, estimate.cached) == (real.calls, real.cached) == (3, 3)
    assert estimate.prompt_chars == real.prompt_chars
    assert estimate.estimated and estimate.cost_usd > 0


def test_gemini_judges_on_vertex_too(monkeypatch):
    with GeminiServer([GOOD]) as vertex:
        for name, value in vertex.vertex_env.items():
            monkeypatch.setenv(name, value)
        assert judge_one("faithfulness", "vertexai/test-model").score == 1
    assert "publishers/google" in vertex.calls[0].path


def test_the_apps_own_model_judges_and_a_change_to_it_is_judged_again(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})
    cache = MemoryCache()

    @model(name="house")
    def lenient(request):
        return claims("supported" if "wolves" in request.prompt else "unsupported")

    assert judge_one("faithfulness", "house", cache=cache).score == 1

    @model(name="house")
    async def strict(request):
        return claims("unsupported")

    assert judge_one("faithfulness", "house", cache=cache).score == 0


def test_a_dry_run_needs_no_key():
    _, estimate = judge_rows("faithfulness", [rag_row()], "openai/gpt-4o-mini", dry_run=True)
    assert estimate.calls == 1 and estimate.cost_usd > 0
    with pytest.raises(UsageError, match="Unknown model"):
        Judge("opnai/gpt-4o-mini", dry_run=True)


@pytest.mark.parametrize("said", [0, -1, 10**30])
def test_a_server_that_does_not_count_tokens_is_still_held_to_the_cap(one_server, said):
    one_server.script = [Reply(GOOD, input_tokens=said, output_tokens=said)]
    outcomes, tally = faithfulness(one_server, 20, prices=PRICES, max_cost=0.004)
    assert outcomes[0].score == 1 and isinstance(outcomes[-1], CostCapReached)
    assert tally.estimated and 0 < tally.cost_usd <= 0.004
