"""Hand-made model calls, and the answers of queries about them."""

from tests.support import otlp
from tracegrade.collector import ingest


def usage(tokens):
    keys = ("input_tokens", "output_tokens", "cache_read.input_tokens")
    return {f"gen_ai.usage.{key}": count for key, count in zip(keys, tokens, strict=False)}


def call(trace, number, *tokens, model="gpt-4o-mini", operation="chat", also=None, **span):
    """A model span. `tokens` are those of the input, the output and the cache."""
    attributes = {"gen_ai.operation.name": operation, **usage(tokens), **(also or {})}
    if model:
        attributes["gen_ai.request.model"] = model
    return otlp.span(trace, number, operation, attributes, **span)


def step(trace, number, kind="run", name="step", also=None, **span):
    return otlp.span(trace, number, name, {"tracegrade.step": kind, **(also or {})}, **span)


def send(store, *spans, **request):
    ingest(store, [otlp.request(spans, **request)])


def ask(connection, query, *parameters):
    return connection.execute(query, parameters).fetchall()
