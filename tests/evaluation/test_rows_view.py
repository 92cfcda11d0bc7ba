import json
from pathlib import Path

import pytest

from tests.support.calls import ask, send, step
from tests.support.collector import TRACES, load_traces
from tests.support.commands import tracegrade
from tracegrade import evaluation
from tracegrade.errors import UsageError
from tracegrade.extractors import Selection
from tracegrade.store import Store


def flow(trace, name="qaFlow"):
    values = {"tracegrade.input": json.dumps({"q": "é"}), "tracegrade.output": f'"answer {trace}"'}
    return step(trace, 1, "flow", name, values)


def test_rows_are_the_extracted_ones_and_join_to_traces():
    load_traces(".tracegrade", "langfuse")
    expected = json.loads((TRACES / "langfuse" / "expected.json").read_bytes())
    found = ask(
        evaluation.connect(rows=Selection()),
        "SELECT trace_id, input, output, coalesce(context, []), "
        "coalesce(tools ->> '$[*].name', []), rows.input_tokens "
        "FROM rows JOIN traces USING (trace_id) ORDER BY start_time",
    )
    keys = ("traceId", "input", "output", "context", "tools", "inputTokens")
    assert found == [tuple(row[key] for key in keys) for row in expected]


def test_rows_follow_the_store():
    store = Store.open(".tracegrade", create=True)
    send(store, flow(9, "other"), flow(1))
    connection = evaluation.connect(rows="qaFlow")
    assert ask(connection, "SELECT input, output, context FROM rows") == [
        ('{"q":"é"}', "answer 1", None)
    ]
    for count in (2, 3, 4):
        send(store, flow(count))
        assert ask(connection, "SELECT count(*) FROM rows") == [(count,)]
    with pytest.raises(UsageError, match="Did you mean 'qaFlow'"):
        evaluation.connect(rows="qaFlo")


def test_the_command_uses_the_configured_extractors():
    kept = step(1, 2, name="keep", also={"tracegrade.output": '["a", "b"]'}, parent=1)
    send(Store.open(".tracegrade", create=True), flow(1), kept)
    Path("evals.yaml").write_text(
        "evaluators: [{actionRef: /flow/qaFlow, extractors: {context: keep}}]"
    )
    done = tracegrade("sql", "--rows", "qaFlow", "SELECT context FROM rows", "--format", "json")
    assert json.loads(done.stdout) == [{"context": ["a", "b"]}]
