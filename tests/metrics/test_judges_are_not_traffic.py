"""Each case runs in its own process, as tracer providers are global."""

import json
import subprocess
import sys

import pytest

from tests.support.commands import REPOSITORY
from tests.support.scoring import claims

APP = """
import json, sys
from google.genai.models import AsyncModels
from openai import AsyncOpenAI
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import tracegrade as tg
from tests.support.scoring import judge_one
from tracegrade.metrics import metric
from tracegrade.models import get_model

exported, provider = InMemorySpanExporter(), TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(exported))
trace.set_tracer_provider(provider)
tg.init()

# Like an instrumentor that ignores the request to keep out.
traced = trace.get_tracer("instrumentor").start_as_current_span("client call")
AsyncModels.generate_content = traced(AsyncModels.generate_content)
AsyncOpenAI.post = traced(AsyncOpenAI.post)

@tg.model(name="house")
async def house(request):
    return await tg.run("own step", get_model(sys.argv[1]).agenerate, request)

@metric
def own(output):
    return tg.run("own step", bool, output)

assert judge_one("faithfulness", sys.argv[1]).score == 1
assert judge_one("faithfulness", "house").score == 1
assert judge_one("own", None).score is True
tg.run("traffic", bool, 1)
spans = exported.get_finished_spans()
print(json.dumps([(span.name, span.attributes.get("tracegrade.origin")) for span in spans]))
"""


@pytest.mark.parametrize("sampler", ["parentbased_always_on", "always_on"])
def test_spans_of_judges_and_metrics_are_dropped_or_marked(server, sampler, monkeypatch):
    server.script = [claims("supported")]
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", sampler)
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "none")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.url)
    monkeypatch.setenv("PYTHONPATH", str(REPOSITORY))
    printed = subprocess.check_output([sys.executable, "-c", APP, server.model])
    *judging, last = json.loads(printed)
    assert last == ["traffic", None]
    kept = ["client call", "client call", "own step", "own step"] if sampler == "always_on" else []
    assert judging == [[name, "evaluator"] for name in kept]
