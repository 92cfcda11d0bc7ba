import json

import pytest

from tests.support.calls import ask
from tests.support.collector import CAPTURES, TRACES, capture_files
from tracegrade.collector import import_files
from tracegrade.store import Store, connect

EXPECTED = {name: json.loads((TRACES / name / "expected.json").read_bytes()) for name in CAPTURES}
FILES = [path for name in CAPTURES for path in capture_files(name)]


@pytest.fixture(scope="module", params=["once", "twice", "reversed"])
def totals(request, tmp_path_factory):
    store = Store.open(tmp_path_factory.mktemp("totals") / "store", create=True)
    for files in {"once": [FILES], "twice": [FILES, FILES], "reversed": [FILES[::-1]]}[
        request.param
    ]:
        import_files(store, files)
    return {row["trace_id"]: row for row in connect(store).sql(TOTALS).to_arrow_table().to_pylist()}


TOTALS = """
    FROM traces
    LEFT JOIN (SELECT trace_id, [sum(input_tokens)::INT, sum(output_tokens)::INT] AS of_calls
        FROM model_calls GROUP BY ALL) USING (trace_id)
    JOIN (SELECT trace_id, [sum(input_tokens)::INT, sum(output_tokens)::INT] AS of_spans
        FROM spans GROUP BY ALL) USING (trace_id)
"""


@pytest.mark.parametrize("name", CAPTURES)
def test_totals_are_those_that_the_app_saw(totals, name):
    for expected in EXPECTED[name]:
        trace = totals[expected["traceId"]]
        assert (trace["status"] == "error") == bool(expected["error"])
        if "label" in expected:
            assert (trace["flow"], trace["label"]) == (expected["flow"], expected["label"])
        if "inputTokens" not in expected:
            continue
        tokens = [trace["input_tokens"], trace["output_tokens"]]
        assert tokens == trace["of_calls"] == trace["of_spans"]
        if expected["inputTokens"] is None:
            assert tokens == [None, None] or trace["tokens_partial"]
        else:
            assert tokens == [expected["inputTokens"], expected["outputTokens"]]
            assert trace["cost_usd"] > 0


@pytest.mark.parametrize("name", [name for name in CAPTURES if (TRACES / name / "app.py").exists()])
def test_a_call_with_several_spans_is_one_row(totals, name):
    calls = [totals[expected["traceId"]]["call_count"] for expected in EXPECTED[name]]
    assert calls == [1, 2, 1, 1, 1]


def test_anthropics_cache_reads_and_writes_have_their_own_prices(captured):
    trace = EXPECTED["openllmetry-anthropic"][4]["traceId"]
    [(cost,)] = ask(connect(captured), "SELECT cost_usd FROM traces WHERE trace_id = ?", trace)
    assert cost == pytest.approx((36 * 3 + 2048 * 0.3 + 300 * 3.75 + 12 * 15) / 1e6)
