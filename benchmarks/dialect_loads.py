"""The standard load as other libraries would record it, with the keys that they really send."""

import json
from collections.abc import Callable
from typing import Any

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks.load import FLOW, Exchange, SpanSketch

Attributes = dict[str, Any]


def _sketches(exchange: Exchange, *attributes: Attributes) -> list[SpanSketch]:
    """Takes the attributes of the retrieval, the step, the model call and the root."""
    answered = 32 + exchange.model_ms
    names_and_times = [
        ("search", 1, 30),
        ("rerank", 30, 32),
        ("chat", 32, answered),
        (FLOW, 0, answered + 1),
    ]
    return [(*span, own) for span, own in zip(names_and_times, attributes, strict=True)]


def _request(exchange: Exchange) -> dict[str, Any]:
    return {"model": exchange.model, "messages": [{"role": "user", "content": exchange.prompt}]}


def _reply(exchange: Exchange) -> dict[str, Any]:
    return {"role": "assistant", "content": exchange.answer}


def _response(exchange: Exchange) -> dict[str, Any]:
    choice = {"finish_reason": "stop", "index": 0, "message": _reply(exchange)}
    return {"choices": [choice], "model": exchange.model, "object": "chat.completion"}


def genkit(exchange: Exchange) -> list[SpanSketch]:
    def action(name: str, subtype: str, given: Any, made: Any) -> Attributes:
        return {
            "genkit:type": "action",
            "genkit:metadata:subtype": subtype,
            "genkit:name": name,
            "genkit:path": f"/{{{FLOW},t:flow}}/{{{name},t:action,s:{subtype}}}",
            "genkit:input": json.dumps(given),
            "genkit:output": json.dumps(made),
            "genkit:state": "success",
        }

    def content(text: str) -> dict[str, Any]:
        return {"content": [{"text": text}]}

    documents = [content(text) for text in exchange.documents]
    usage = {"inputTokens": exchange.input_tokens, "outputTokens": exchange.output_tokens}
    return _sketches(
        exchange,
        action(
            "search", "retriever", {"query": content(exchange.question)}, {"documents": documents}
        ),
        {"genkit:type": "flowStep", "genkit:output": json.dumps(documents[:1])},
        action(
            exchange.model,
            "model",
            {"messages": [{"role": "user", **content(exchange.prompt)}], "config": {}},
            {"message": {"role": "model", **content(exchange.answer)}, "usage": usage},
        ),
        action(FLOW, "flow", exchange.question, exchange.answer),
    )


def openinference(exchange: Exchange) -> list[SpanSketch]:
    def span(kind: str, given: Any, made: Any) -> Attributes:
        attributes = {"openinference.span.kind": kind}
        for side, value in (("input", given), ("output", made)):
            attributes[f"{side}.value"] = value if isinstance(value, str) else json.dumps(value)
            if not isinstance(value, str):
                attributes[f"{side}.mime_type"] = "application/json"
        return attributes

    documents = [{"page_content": text, "type": "Document"} for text in exchange.documents]
    retrieval = span("RETRIEVER", exchange.question, {"documents": documents})
    for at, text in enumerate(exchange.documents):
        retrieval[f"retrieval.documents.{at}.document.id"] = str(at)
        retrieval[f"retrieval.documents.{at}.document.content"] = text
    call = span("LLM", _request(exchange), _response(exchange)) | {
        "llm.input_messages.0.message.role": "user",
        "llm.input_messages.0.message.content": exchange.prompt,
        "llm.output_messages.0.message.role": "assistant",
        "llm.output_messages.0.message.content": exchange.answer,
        "llm.model_name": exchange.model,
        "llm.token_count.prompt": exchange.input_tokens,
        "llm.token_count.completion": exchange.output_tokens,
    }
    step = span("CHAIN", exchange.question, documents[:1])
    return _sketches(
        exchange, retrieval, step, call, span("CHAIN", exchange.question, exchange.answer)
    )


def openllmetry(exchange: Exchange) -> list[SpanSketch]:
    def entity(kind: str, name: str, made: Any) -> Attributes:
        return {
            "traceloop.span.kind": kind,
            "traceloop.entity.name": name,
            "traceloop.entity.input": json.dumps({"args": [exchange.question], "kwargs": {}}),
            "traceloop.entity.output": json.dumps(made),
        }

    documents = [{"page_content": text, "metadata": {}} for text in exchange.documents]
    retrieval = entity("task", "search", {"documents": documents, "count": len(documents)})
    call = {
        "llm.request.type": "chat",
        "gen_ai.request.model": exchange.model,
        "gen_ai.prompt.0.role": "user",
        "gen_ai.prompt.0.content": exchange.prompt,
        "gen_ai.completion.0.role": "assistant",
        "gen_ai.completion.0.content": exchange.answer,
        "gen_ai.usage.prompt_tokens": exchange.input_tokens,
        "gen_ai.usage.completion_tokens": exchange.output_tokens,
    }
    return _sketches(
        exchange,
        retrieval | {"gen_ai.operation.name": "vector_db_retrieve"},
        entity("task", "rerank", documents[:1]),
        call,
        entity("workflow", FLOW, exchange.answer),
    )


def langfuse(exchange: Exchange) -> list[SpanSketch]:
    def observation(kind: str, given: Any, made: Any) -> Attributes:
        return {
            "langfuse.observation.type": kind,
            "langfuse.observation.input": json.dumps(given),
            "langfuse.observation.output": made if isinstance(made, str) else json.dumps(made),
        }

    arguments = {"args": [exchange.question], "kwargs": {}}
    usage = {"prompt_tokens": exchange.input_tokens, "completion_tokens": exchange.output_tokens}
    call = observation("generation", _request(exchange)["messages"], _reply(exchange)) | {
        "langfuse.observation.model.name": exchange.model,
        "langfuse.observation.usage_details": json.dumps(usage),
    }
    return _sketches(
        exchange,
        observation("retriever", arguments, exchange.documents),
        observation("span", arguments, exchange.documents[:1]),
        call,
        observation("span", arguments, exchange.answer),
    )


def mlflow(exchange: Exchange) -> list[SpanSketch]:
    def span(kind: str, given: Any, made: Any, **more: Any) -> Attributes:
        values = {"spanType": kind, "spanInputs": given, "spanOutputs": made, **more}
        return {f"mlflow.{key}": json.dumps(value) for key, value in values.items()}

    arguments = {"question": exchange.question}
    documents = [{"page_content": text, "metadata": {}} for text in exchange.documents]
    usage = {"input_tokens": exchange.input_tokens, "output_tokens": exchange.output_tokens}
    about_call = {"llm.model": exchange.model, "chat.tokenUsage": usage}
    return _sketches(
        exchange,
        span("RETRIEVER", arguments, documents, spanFunctionName="search"),
        span("CHAIN", arguments, documents[:1], spanFunctionName="rerank"),
        span("CHAT_MODEL", _request(exchange), _response(exchange), **about_call),
        span("CHAIN", arguments, exchange.answer, spanFunctionName=FLOW),
    )


def moved_to_logs(body: bytes) -> tuple[bytes, bytes]:
    """A request of the standard load without its messages, and a request of logs with them."""
    spans, logs = ExportTraceServiceRequest.FromString(body), ExportLogsServiceRequest()
    add_record = logs.resource_logs.add().scope_logs.add().log_records.add
    for span in spans.resource_spans[0].scope_spans[0].spans:
        if messages := [pair for pair in span.attributes if pair.key.endswith(".messages")]:
            add_record(
                trace_id=span.trace_id,
                span_id=span.span_id,
                observed_time_unix_nano=span.end_time_unix_nano,
                event_name="gen_ai.client.inference.operation.details",
                attributes=messages,
            )
            for pair in messages:
                span.attributes.remove(pair)
    return spans.SerializeToString(), logs.SerializeToString()


#: Pydantic AI, Google ADK and Vercel AI 7 use the GenAI keys, as the standard load itself does.
DIALECTS: dict[str, Callable[[Exchange], list[SpanSketch]]] = {
    "Genkit": genkit,
    "OpenInference": openinference,
    "OpenLLMetry": openllmetry,
    "Langfuse": langfuse,
    "MLflow": mlflow,
}
