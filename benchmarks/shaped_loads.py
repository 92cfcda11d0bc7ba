"""Loads of other shapes than the standard one. Each function takes a number of traces."""

import json
import random
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks import load

AGENT_SPANS = 200
LONG_PROMPT = 100_000


def lone_calls(traces: int) -> Iterator[bytes]:
    """What an instrumented model client sends by itself: each trace is one span."""
    return load.requests(traces, dialect=lambda exchange: [load.in_our_dialect(exchange)[2]])


def agent_runs(traces: int, spans_a_trace: int = AGENT_SPANS) -> Iterator[bytes]:
    """A retrieval, then turns of a model call and the tool call that it asks for."""
    prose = load.Prose(1)

    def sketches(exchange: load.Exchange) -> list[load.SpanSketch]:
        retrieval, _, (call_name, *_, call), (flow_name, *_, flow) = load.in_our_dialect(exchange)
        spans = [retrieval]
        for turn in range((spans_a_trace - 2) // 2):
            at, call_id, arguments = 30 + turn * 10, f"call-{turn}", {"query": prose.take(40)}
            asked = {"type": "tool_call", "id": call_id, "name": "look", "arguments": arguments}
            reply = json.dumps([{"role": "assistant", "parts": [asked]}])
            tool = {
                "gen_ai.operation.name": "execute_tool",
                "gen_ai.tool.name": "look",
                "gen_ai.tool.call.id": call_id,
                "gen_ai.tool.call.arguments": json.dumps(arguments),
                "gen_ai.tool.call.result": json.dumps(prose.take(400)),
            }
            spans.append((call_name, at, at + 7, call | {"gen_ai.output.messages": reply}))
            spans.append(("execute_tool look", at + 8, at + 9, tool))
        return [*spans, (flow_name, 0, 40 + spans_a_trace * 5, flow)]

    return load.requests(traces * spans_a_trace, dialect=sketches)


def long_prompts(traces: int) -> Iterator[bytes]:
    """The model call's prompt has 100 KB. A request holds 32 traces, or about 3 MB."""
    prose = load.Prose(1)

    def sketches(exchange: load.Exchange) -> list[load.SpanSketch]:
        retrieval, step, _, flow = load.in_our_dialect(exchange)
        call = load.in_our_dialect(replace(exchange, documents=[prose.take(LONG_PROMPT)]))[2]
        return [retrieval, step, call, flow]

    return load.requests(traces * load.SPANS_A_TRACE, dialect=sketches, spans_a_request=128)


def out_of_order(traces: int) -> Iterator[bytes]:
    """The standard load shuffled: a span may come at any time before or after its parent."""
    return _reordered(traces, random.Random(0).shuffle)


def late_spans(traces: int) -> Iterator[bytes]:
    """The standard load as many exporters deliver it: each span up to 5 s after its end."""
    delay = partial(random.Random(0).randrange, 5 * 10**9)
    return _reordered(
        traces, lambda spans: spans.sort(key=lambda span: span.end_time_unix_nano + delay())
    )


def late_roots(traces: int) -> Iterator[bytes]:
    """The standard load, with every root held back until all other spans are in."""
    return _reordered(traces, lambda spans: spans.sort(key=lambda span: not span.parent_span_id))


def _reordered(traces: int, reorder: Callable[[list], None]) -> Iterator[bytes]:
    bodies = load.requests(traces * load.SPANS_A_TRACE)
    requests = [ExportTraceServiceRequest.FromString(body) for body in bodies]
    spans = [span for each in requests for span in each.resource_spans[0].scope_spans[0].spans]
    reorder(spans)
    request = ExportTraceServiceRequest.FromString(requests[0].SerializeToString())
    held = request.resource_spans[0].scope_spans[0].spans
    for start in range(0, len(spans), load.SPANS_A_REQUEST):
        del held[:]
        held.extend(spans[start : start + load.SPANS_A_REQUEST])
        yield request.SerializeToString()
