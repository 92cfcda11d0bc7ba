import random

import pytest

from tests.support import otlp
from tests.support.calls import ask, call, send, step, usage
from tests.support.stores import records
from tracegrade.prices import Price, Prices
from tracegrade.store import connect
from tracegrade.store.price_table import set_price, unset_price

TOKENS = "SELECT input_tokens FROM model_calls ORDER BY 1"


def agent(trace, number, *tokens, **span):
    return call(trace, number, *tokens, operation="invoke_agent", **span)


NESTED = {
    "a parent that adds up its children": (
        [call(1, 1, 113, 2), call(1, 2, 56, 1, parent=1), call(1, 3, 57, 1, parent=1)],
        [56, 57],
    ),
    "an agent that adds up calls below its tools": (
        [agent(1, 1, 113, 2), step(1, 2, "tool", parent=1), call(1, 3, 113, 2, parent=2)],
        [113],
    ),
    "a remote agent beside another call": (
        [
            step(1, 1),
            agent(1, 2, 500, 9, parent=1),
            step(1, 3, parent=1),
            call(1, 4, 7, 1, parent=3),
        ],
        [7, 500],
    ),
    "three wrappers with plain spans between": (
        [call(1, 1, 9, 1), step(1, 2, parent=1), call(1, 3, parent=2), call(1, 4, 9, 1, parent=3)],
        [9],
    ),
    "only the outer span knows the tokens": ([call(1, 1, 9, 1), call(1, 2, parent=1)], [9]),
    "neither knows them": ([call(1, 1), call(1, 2, parent=1)], [None]),
    "a tool that calls a model of its own": (
        [call(1, 1, 9, 1), step(1, 2, "tool", parent=1), call(1, 3, 9, 1, parent=2)],
        [9, 9],
    ),
    "an embedding inside a chat": (
        [call(1, 1, 9, 1), call(1, 2, 4, operation="embeddings", parent=1)],
        [4, 9],
    ),
    "a failed attempt and its retry": (
        [call(1, 1, 9, 1), call(1, 2, parent=1, error="429"), call(1, 3, parent=1)],
        [9, None],
    ),
    "equal calls at the same time": (
        [step(1, 1), step(1, 2, parent=1), call(1, 3, 9, 1, parent=1), call(1, 4, 9, 1, parent=2)],
        [9, 9],
    ),
    "a missing middle span": ([step(1, 1, "flow"), call(1, 3, 9, 1, parent=2)], [9]),
    "a loop of parents": ([call(1, 1, 9, 1, parent=2), call(1, 2, 9, 1, parent=1)], [9]),
    "its own parent": ([call(1, 1, 9, 1, parent=1), call(1, 2, 4, 1, parent=7)], [4, 9]),
    "5,000 nested spans": (
        [
            agent(1, 1, 9, 1),
            *(step(1, number, parent=number - 1) for number in range(2, 5000)),
            call(1, 5000, 9, 1, parent=4999),
        ],
        [9],
    ),
    "one span id in two traces": (
        [call(1, 1, 9, 1), call(1, 2, 9, 1, parent=1), call(2, 1, 4, 1)],
        [4, 9],
    ),
}


@pytest.mark.parametrize("case", NESTED)
def test_each_real_call_is_one_row(store, db, case):
    spans, tokens = NESTED[case]
    send(store, *spans)
    assert ask(db, TOKENS) == [(count,) for count in tokens]
    total = sum(filter(None, tokens)) or None
    for view in ("spans", "traces"):
        assert ask(db, f"SELECT sum(input_tokens) FROM {view}") == [(total,)]


def test_random_wrappers_never_change_the_calls(store, db):
    chance, spans, real = random.Random(7), [], []

    def grow(trace, parent, depth):
        """Adds a subtree, and returns its tokens."""
        number = len(spans) + 1
        spans.append(None)
        if depth == 0 or chance.random() < 0.3:
            real.append((otlp.trace_hex(trace), tokens := chance.randint(1, 5)))
            spans[number - 1] = call(trace, number, tokens, 1, parent=parent)
            return tokens
        tokens = sum(grow(trace, number, depth - 1) for _ in range(chance.randint(1, 3)))
        make, counts = chance.choice(
            [(call, [tokens, 1]), (call, []), (agent, [tokens, 1]), (step, [])]
        )
        spans[number - 1] = make(trace, number, *counts, parent=parent)
        return tokens

    for trace in range(1, 200):
        grow(trace, 0, 4)
    chance.shuffle(spans)
    send(store, *spans)
    assert ask(db, "SELECT trace_id, input_tokens FROM model_calls ORDER BY ALL") == sorted(real)


def test_the_span_that_knows_of_cached_tokens_counts(store, db):
    send(store, call(1, 1, 100, 1, 80), call(1, 2, 100, 1, parent=1))
    assert ask(db, "SELECT cached_input_tokens FROM model_calls") == [(80,)]


def test_parallel_calls_that_two_instrumentors_saw(store, db):
    send(
        store, step(1, 1), *(call(1, n, 9, 1, parent=1, at_ms=n, ms=50) for n in (2, 4)), scope="a"
    )
    send(store, *(call(1, n, 9, 1, parent=1, at_ms=n, ms=40) for n in (3, 5)), scope="b")
    assert ask(db, TOKENS) == [(9,), (9,)]


@pytest.mark.parametrize("later_ms", [1, 30_000], ids=["in turn", "all at once"])
def test_a_batch_job_in_one_trace_that_two_instrumentors_saw(store, db, later_ms):
    numbers = range(2, 202)
    outer = (call(1, n, n, 1, parent=1, at_ms=100 * n, ms=later_ms + 50) for n in numbers)
    inner = (call(1, n + 1000, n, 1, parent=1, at_ms=100 * n + later_ms) for n in numbers)
    send(store, step(1, 1), *outer, scope="a")
    send(store, *inner, scope="b")
    assert ask(db, TOKENS) == [(n,) for n in numbers]


@pytest.mark.parametrize("other", [{"at_ms": 20}, {"also": {"gen_ai.response.id": "b"}}])
def test_equal_counts_alone_do_not_make_one_call(store, db, other):
    send(store, step(1, 1), call(1, 2, 9, 1, parent=1, also={"gen_ai.response.id": "a"}), scope="a")
    send(store, call(1, 3, 9, 1, parent=1, **other), scope="b")
    assert ask(db, TOKENS) == [(9,), (9,)]


def test_an_inner_instrumentor_that_starts_its_own_trace(store, db):
    send(store, step(1, 1, ms=100), call(1, 2, 9, 1, parent=1, ms=100), scope="framework")
    send(store, call(2, 1, 9, 1, at_ms=5), call(3, 1, 9, 1, at_ms=200), scope="client")
    assert ask(db, "SELECT right(trace_id, 1) FROM model_calls ORDER BY 1") == [("1",), ("3",)]


def test_usage_in_log_records_counts_once(store, db):
    details = {"gen_ai.request.model": "gpt-4o-mini", **usage([9, 1])}
    for trace in (1, 2, 3):
        table = records("", trace=trace, attributes=details)
        place = table.schema.get_field_index("span_id")
        store.add_logs(table.set_column(place, "span_id", [[f"{1:016x}"]]))
    send(store, call(1, 1, 9, 1), call(2, 1), step(3, 1))
    assert ask(db, "SELECT input_tokens, cost_usd > 0 FROM traces") == [(9, True)] * 3


def test_cached_tokens_are_priced_as_cached(store, db):
    send(store, call(1, 1, 130_213, 10, 128_955))
    [(tokens, cost)] = ask(db, "SELECT input_tokens, cost_usd FROM model_calls")
    assert tokens == 130_213
    assert cost == pytest.approx((1258 * 0.15 + 128_955 * 0.075 + 10 * 0.6) / 1e6)


def test_each_call_is_priced_by_its_own_size_and_time(store, db):
    cases = [
        (model, tokens, hour)
        for model in ("gemini-2.5-pro", "deepseek-chat", "sonar")
        for tokens in (200_000, 200_001)
        for hour in range(0, 24, 4)
    ]
    send(
        store, *(call(n, 1, t, 7, model=m, at_ms=h * 3.6e6) for n, (m, t, h) in enumerate(cases, 1))
    )
    found = ask(db, "SELECT model, input_tokens, start_time, cost_usd FROM model_calls")
    assert len(found) == len(cases)
    for model, tokens, at, cost in found:
        assert cost == pytest.approx(Prices().cost(model, tokens, 7, at=at))


def test_a_total_says_when_it_is_partial(store, db):
    send(
        store,
        *(call(trace, 1, 9, 1, parent=9) for trace in (1, 2, 3)),
        call(1, 2, 9, 1, model="acme-1", parent=9),
        call(2, 2, parent=9),
        call(3, 2, parent=9, error="refused"),
        call(4, 1, 9, 1, model=None),
        step(5, 1),
    )
    query = "SELECT input_tokens, cost_usd > 0, tokens_partial, cost_partial FROM traces"
    assert ask(db, f"{query} ORDER BY trace_id") == [
        (18, True, False, True),
        (9, True, True, True),
        (9, True, False, False),
        (9, None, False, True),
        (None, None, False, False),
    ]


def test_every_reader_sees_a_new_price_at_once(store, db):
    send(store, call(1, 1, 2_000_000, 1_000_000, model="Acme-1"))
    cost = "SELECT cost_usd FROM model_calls"
    assert ask(db, cost) == [(None,)]
    set_price(store.location, Price("acme-*", 1, 5))
    assert ask(db, cost) == ask(connect(store.location), cost) == [(7.0,)]
    unset_price(store.location, "ACME-*")
    assert ask(db, cost) == [(None,)]


def test_an_empty_label_or_session_is_none(store, db):
    keys = ("tracegrade.label", "session.id")
    unset = call(1, 2, 9, 1, parent=1, also=dict.fromkeys(keys, ""))
    send(store, step(1, 1, also=dict.fromkeys(keys, "x")), unset)
    assert ask(db, "SELECT label, session_id FROM model_calls") == [("x", "x")]
