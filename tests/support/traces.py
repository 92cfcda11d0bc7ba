"""Small traces in tracegrade's own dialect, and the rows that they give."""

import json
import tempfile
from pathlib import Path

from tests.support import otlp
from tracegrade.collector import ingest
from tracegrade.extractors import Selection, extract_rows
from tracegrade.store import Store


def own(step, given=None, made=None, **more):
    """The attributes of a step. More are given with `__` for each dot."""
    values = {"tracegrade.input": given, "tracegrade.output": made}
    recorded = {key: json.dumps(value) for key, value in values.items() if value is not None}
    others = {key.replace("__", "."): value for key, value in more.items()}
    return {"tracegrade.step": step, **recorded, **others}


def turns(role, *texts):
    return json.dumps([{"role": role, "parts": [{"type": "text", "content": t}]} for t in texts])


def chat(question="q", answer="a", tokens=None):
    attributes = {"gen_ai.operation.name": "chat", "gen_ai.input.messages": turns("user", question)}
    if answer is not None:
        attributes["gen_ai.output.messages"] = turns("assistant", answer)
    if tokens:
        attributes |= {"gen_ai.usage.input_tokens": tokens, "gen_ai.usage.output_tokens": 1}
    return attributes


def retrieval(*texts):
    documents = json.dumps([{"content": text} for text in texts])
    return {"gen_ai.operation.name": "retrieval", "gen_ai.retrieval.documents": documents}


def store_of(spans, *, store=None, imported=True, **source):
    store = store or Store.open(Path(tempfile.mkdtemp(dir=".")) / "store", create=True)
    ingest(store, [otlp.request(spans, **source)], imported=imported)
    return store


def rows_of(spans_or_store, extractors=None, **selection):
    store = spans_or_store if isinstance(spans_or_store, Store) else store_of(spans_or_store)
    entries = [{"extractors": extractors}] if extractors else []
    return list(extract_rows(store, Selection(**selection), entries).rows())


def row_of(spans_or_store, extractors=None, **selection):
    (row,) = rows_of(spans_or_store, extractors, **selection)
    return row
