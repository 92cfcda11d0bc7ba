"""Record what real libraries export, for the folders that hold an `app.py`.

Install the packages that the folder's about.txt names, and run its app with no network:

    unshare -n sh -c 'ip link set lo up && PYTHONPATH=. python FOLDER/app.py'
"""

import json
import os
import re
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import scripted_model
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

FOLDER = Path(sys.argv[0]).parent
_bodies, _trace_ids = [], []


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        if self.path == "/v1/traces":
            _bodies.append(body)
            status, kind, text = 200, "application/x-protobuf", ""
        else:
            status, kind, text = scripted_model.answer(self.path, json.loads(body))
        self.send_response(status)
        self.send_header("content-type", kind)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


class _TraceIds(SpanProcessor):
    def on_start(self, span, parent_context=None):
        if span.parent is None:
            _trace_ids.append(f"{span.context.trace_id:032x}")


def start():
    """Serve the model and an OTLP receiver, and point the libraries at them."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"
    os.environ.update(OPENAI_BASE_URL=f"{url}/v1", OPENAI_API_KEY="none")
    os.environ.update(ANTHROPIC_BASE_URL=url, ANTHROPIC_API_KEY="none")
    provider = TracerProvider(resource=Resource({"service.name": "bakery"}))
    provider.add_span_processor(_TraceIds())
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{url}/v1/traces")))
    trace.set_tracer_provider(provider)
    return provider


def app_span():
    return trace.get_tracer("bakery").start_as_current_span("answer_question")


def record(ask):
    """Call `ask(question, stream, row)` for each question. It fills in what it saw happen."""
    rows = []
    for question in scripted_model.ANSWERS:
        row = {"traceId": None, "input": question, "output": None, "context": [], "tools": []}
        row |= {"inputTokens": None, "outputTokens": None, "error": False}
        first_trace = len(_trace_ids)
        try:
            row["output"] = ask(question, question == scripted_model.STREAMED, row)
        except Exception:
            if question != scripted_model.FAILING:
                raise
            row["error"] = True
        (row["traceId"],) = _trace_ids[first_trace:]
        rows.append(row)
        trace.get_tracer_provider().force_flush()
    for number, body in enumerate(_bodies, 1):
        (FOLDER / f"{number:03}.binpb").write_bytes(_without_paths(body))
    (FOLDER / "expected.json").write_text(json.dumps(rows, indent=1, ensure_ascii=False) + "\n")


def count(row, input_tokens, output_tokens):
    row["inputTokens"] = (row["inputTokens"] or 0) + input_tokens
    row["outputTokens"] = (row["outputTokens"] or 0) + output_tokens


def _without_paths(body):
    def shorten(text):
        return re.sub(r'File "[^"]*/([^"/]+)"', r'File "\1"', text)

    request = ExportTraceServiceRequest.FromString(body)
    for span in (s for r in request.resource_spans for g in r.scope_spans for s in g.spans):
        if span.status.message:
            span.status.message = shorten(span.status.message)
        for pair in (pair for holder in (span, *span.events) for pair in holder.attributes):
            if pair.value.string_value:
                pair.value.string_value = shorten(pair.value.string_value)
    return request.SerializeToString()
