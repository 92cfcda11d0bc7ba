import json

import pytest

from tests.support.collector import load_traces
from tests.support.commands import tracegrade
from tests.support.otlp import span, trace_hex
from tests.support.traces import own, store_of

AGENT_TRACE = "6a068866f75fb3091b423ad7d8d871e3"


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = load_traces(tmp_path_factory.mktemp("traces"), "genkit-js", "openinference-langchain")
    steering = own("flow", "\x1b[2Jq", "x" * 300)
    store_of([span(1, 1, "odd", steering), span(2, 1, "odd")], store=store)
    return store.location


def test_show_prints_a_tree_from_the_start_of_an_id(store):
    printed = tracegrade("traces:show", AGENT_TRACE[:8].upper(), "--store", store).stdout
    assert printed.startswith(f"Trace {AGENT_TRACE}")
    assert "   │  └─ get_weather  [tool]" in printed and "92 tokens in" in printed


def test_show_cuts_long_values_unless_asked_and_never_steers_the_terminal(store):
    short = tracegrade("traces:show", trace_hex(1), "--store", store).stdout
    full = tracegrade("traces:show", trace_hex(1), "--full", "--store", store).stdout
    assert "x" * 300 in full and "x" * 300 not in short
    assert "\x1b" not in short + full


def test_show_as_json(store):
    done = tracegrade("traces:show", AGENT_TRACE, "--format", "json", "--store", store)
    spans = json.loads(done.stdout)
    assert [one["depth"] for one in spans] == [0, 1, 2, 1, 2, 1, 2]
    assert spans[0]["attributes"]["openinference.span.kind"] == "AGENT"


@pytest.mark.parametrize(
    ("trace_id", "message"),
    [("f" * 32, "There is no trace"), ("qaFlow", "not a trace id"), ("000000", "Several traces")],
)
def test_show_refuses_a_bad_id(store, trace_id, message):
    assert message in tracegrade("traces:show", trace_id, "--store", store, expect=2).stderr


def test_steps_lists_names_counts_and_a_sample_that_is_not_empty(store):
    done = tracegrade("traces:steps", "qaFlow", "--store", store)
    (line,) = [line for line in done.stdout.splitlines() if line.startswith("factModified")]
    assert line.split()[:4] == ["factModified", "run", "13", "13"] and "Silly" in line


def test_steps_names_the_nearest_flow(store):
    assert "'qaFlow'" in tracegrade("traces:steps", "qaflow", "--store", store, expect=2).stderr
