"""Rows and usage from MLflow.

Its trace metrics API groups neither tokens nor latency by model, so usage comes from the traces.
"""

from functools import partial

import mlflow
from asking import DATA, URL, by_model, in_sqlite, report

CALLS = """
SELECT model_name, usage ->> 'input_tokens', usage ->> 'output_tokens', duration_ns / 1e6
FROM (
    SELECT *, content ->> '$.attributes."mlflow.chat.tokenUsage"' AS usage
    FROM spans WHERE type = 'CHAT_MODEL'
)
"""
ON_THE_FILE = f"sqlite:///{DATA}"


def traces(tracking_uri):
    mlflow.set_tracking_uri(tracking_uri)
    return mlflow.search_traces(locations=["0"], return_type="list")


def rows(tracking_uri):
    found = []
    for trace in traces(tracking_uri):
        root = next(span for span in trace.data.spans if span.parent_id is None)
        (retriever,) = trace.search_spans(span_type="RETRIEVER")
        context = "\n\n".join(document["page_content"] for document in retriever.outputs)
        found.append([root.inputs["question"], root.outputs, context])
    return found


def usage():
    return by_model(
        (
            span.get_attribute("mlflow.llm.model"),
            (tokens := span.get_attribute("mlflow.chat.tokenUsage"))["input_tokens"],
            tokens["output_tokens"],
            (span.end_time_ns - span.start_time_ns) / 1e6,
        )
        for trace in traces(ON_THE_FILE)
        for span in trace.search_spans(span_type="CHAT_MODEL")
    )


report(
    rows={
        "`search_traces` on the file": partial(rows, ON_THE_FILE),
        "`search_traces` on the server": partial(rows, URL),
    },
    usage={"`search_traces` on the file": usage},
    usage_in_sql=in_sqlite(CALLS),
)
