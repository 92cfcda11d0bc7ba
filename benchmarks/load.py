"""The standard load: four-span RAG traces of varied text, about 1.5 KB a span, 512 a request."""

import itertools
import json
import random
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

SPANS_A_TRACE = 4
SPANS_A_REQUEST = 512
FLOW = "qaFlow"
MODELS = ("gpt-4o-mini", "gpt-4o", "gemini-2.5-flash")

# Name, start and end in milliseconds after the trace's start, and attributes. The root is last.
SpanSketch = tuple[str, float, float, dict[str, Any]]


class Prose:
    """Seeded text that never repeats: made-up words at the frequencies of natural language."""

    def __init__(self, seed: int) -> None:
        letters = random.Random(0)
        syllables = [c + v for c in "bcdfghklmnprstvw" for v in ("a", "e", "i", "o", "u", "er")]
        words = {"".join(letters.choices(syllables, k=letters.randint(1, 4))) for _ in range(9000)}
        self._words = np.array(sorted(words, key=lambda word: (len(word), word)), dtype=object)
        weights = 1 / np.arange(1, len(words) + 1)
        self._odds = weights / weights.sum()
        self._random = np.random.default_rng(seed)
        self._text, self._used = "", 0

    def take(self, characters: int) -> str:
        if self._used + characters > len(self._text):
            words = self._random.choice(self._words, max(100_000, characters), p=self._odds)
            self._text, self._used = " ".join(words), 0
        self._used += characters
        return self._text[self._used - characters : self._used]


@dataclass
class Exchange:
    """What happened in one trace, whichever dialect records it."""

    question: str
    documents: list[str]
    answer: str
    model: str
    input_tokens: int
    output_tokens: int
    model_ms: float
    label: str
    session: str

    @property
    def prompt(self) -> str:
        return "\n\n".join([*self.documents, self.question])


def in_our_dialect(exchange: Exchange) -> list[SpanSketch]:
    def message(role: str, text: str) -> str:
        return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])

    documents = [{"id": str(i), "content": text} for i, text in enumerate(exchange.documents)]
    answered = 32 + exchange.model_ms
    retrieval = {
        "tracegrade.step": "retrieve",
        "gen_ai.operation.name": "retrieval",
        "gen_ai.retrieval.query.text": exchange.question,
        "gen_ai.retrieval.documents": json.dumps(documents),
    }
    step = {"tracegrade.step": "run", "tracegrade.output": json.dumps(exchange.documents[:1])}
    call = {
        "tracegrade.step": "generate",
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": exchange.model,
        "gen_ai.input.messages": message("user", exchange.prompt),
        "gen_ai.output.messages": message("assistant", exchange.answer),
        "gen_ai.usage.input_tokens": exchange.input_tokens,
        "gen_ai.usage.output_tokens": exchange.output_tokens,
    }
    flow = {
        "tracegrade.step": "flow",
        "tracegrade.input": json.dumps(exchange.question),
        "tracegrade.output": json.dumps(exchange.answer),
        "tracegrade.label": exchange.label,
        "session.id": exchange.session,
    }
    return [
        ("search", 1, 30, retrieval),
        ("rerank", 30, 32, step),
        (f"chat {exchange.model}", 32, answered, call),
        (FLOW, 0, answered + 1, flow),
    ]


def requests(
    spans: int,
    *,
    seed: int = 0,
    spans_a_request: int = SPANS_A_REQUEST,
    dialect: Callable[[Exchange], list[SpanSketch]] = in_our_dialect,
    scope: str = "tracegrade",
) -> Iterator[bytes]:
    """Protobuf request bodies that hold `spans` spans in all. Other seeds give other traces."""
    stream = itertools.islice(_spans(seed, dialect, spans // SPANS_A_TRACE), spans)
    while batch := list(itertools.islice(stream, spans_a_request)):
        request = ExportTraceServiceRequest()
        group = request.resource_spans.add()
        group.resource.attributes.add(key="service.name").value.string_value = "qa"
        add_span = group.scope_spans.add(scope={"name": scope}).spans.add
        for fields, attributes in batch:
            add_attribute = add_span(**fields).attributes.add
            for key, value in attributes.items():
                if isinstance(value, int):
                    add_attribute(key=key).value.int_value = value
                else:
                    add_attribute(key=key).value.string_value = value
        yield request.SerializeToString()


def _spans(
    seed: int, dialect: Callable[[Exchange], list[SpanSketch]], traces: int
) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    prose, chance = Prose(seed), random.Random(seed)
    apart_ns = 4_000_000
    first_start = time.time_ns() - traces * apart_ns - 10**10
    for number in itertools.count():
        documents = [prose.take(500) for _ in range(4)]
        exchange = Exchange(
            question=prose.take(60),
            documents=documents,
            answer=documents[0][:80] + prose.take(80),
            model=chance.choice(MODELS),
            input_tokens=chance.randint(480, 560),
            output_tokens=chance.randint(20, 80),
            model_ms=min(chance.lognormvariate(6, 0.5), 9000),
            label=chance.choice(("stable", "canary")),
            session=f"s-{seed}-{number // 5}",
        )
        trace_id, root_id = chance.randbytes(16), chance.randbytes(8)
        start = first_start + number * apart_ns + chance.randrange(apart_ns)
        sketches = dialect(exchange)
        for position, (name, from_ms, to_ms, attributes) in enumerate(sketches, 1):
            is_root = position == len(sketches)
            fields = {
                "trace_id": trace_id,
                "span_id": root_id if is_root else chance.randbytes(8),
                "parent_span_id": b"" if is_root else root_id,
                "name": name,
                "start_time_unix_nano": start + int(from_ms * 1e6),
                "end_time_unix_nano": start + int(to_ms * 1e6) + chance.randrange(10**5),
            }
            yield fields, attributes
