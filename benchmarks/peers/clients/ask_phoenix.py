"""Rows and usage from Phoenix.

Its helper `get_input_output_context` reads at most 1,000 spans, so the helper's two queries are
made here with a higher limit.
"""

from asking import TRACES, URL, by_model, in_sqlite, report
from phoenix.client import Client
from phoenix.client.types.spans import SpanQuery

CALLS = """
SELECT attributes ->> '$.llm.model_name', llm_token_count_prompt, llm_token_count_completion,
    (julianday(end_time) - julianday(start_time)) * 86400000
FROM spans WHERE span_kind = 'LLM'
"""
RETRIEVERS = SpanQuery().where("span_kind == 'RETRIEVER'")
client = Client(base_url=URL)


def fetch(query):
    return client.spans.get_spans_dataframe(query=query, limit=TRACES * 10, timeout=600)


def with_roots(context):
    roots = SpanQuery().where("parent_id is None").select("input.value", "output.value")
    joined = fetch(roots.with_index("trace_id")).join(context.rename("context"))
    return joined[["input.value", "output.value", "context"]].to_numpy().tolist()


def rows_by_concat():
    query = RETRIEVERS.concat("retrieval.documents", context="document.content")
    return with_roots(fetch(query.with_index("trace_id"))["context"])


def rows_by_select():
    found = fetch(RETRIEVERS.select("retrieval.documents").with_index("trace_id"))
    return with_roots(
        found["retrieval.documents"].map(
            lambda documents: "\n\n".join(each["document"]["content"] for each in documents)
        )
    )


def usage():
    columns = "llm.model_name", "llm.token_count.prompt", "llm.token_count.completion", "latency_ms"
    calls = fetch(SpanQuery().where("span_kind == 'LLM'").select(*columns))
    return by_model(calls[list(columns)].itertuples(index=False))


report(
    rows={"`SpanQuery.concat`": rows_by_concat, "`SpanQuery.select`": rows_by_select},
    usage={"`SpanQuery.select`": usage},
    usage_in_sql=in_sqlite(CALLS),
)
