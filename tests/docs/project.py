"""The app, files and store that the pages take for granted."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.collector import TRACES, serving
from tests.support.documents import write_pdf
from tracegrade.collector import export

APP = """
import tracegrade as tg
from pydantic import BaseModel


@tg.retriever
def facts(query: str) -> list[str]:
    return ["A dog is our best friend."]


@tg.flow(name="qaFlow")
def qa(query: str) -> str:
    docs = tg.retrieve(facts, tg.run("rewrite", str.lower, query))
    tg.run("rerank", lambda: [{"text": docs[0], "score": 0.9}])
    kept = tg.run("factModified", list, docs)
    reply = tg.generate(model="openai/gpt-4o-mini", prompt=query, docs=kept)
    return tg.run("answer", lambda: reply.text)


@tg.flow
def profileFlow(breed: str, question: str):
    yield from (breed, " does not.")


class Item(BaseModel):
    name: str


class Bill(BaseModel):
    amount: float


@tg.flow
def checkout(items: list[Item], coupon: str | None = None) -> Bill:
    return Bill(amount=len(items))


if __name__ == "__main__":
    from opentelemetry.context import attach
    from opentelemetry.propagate import extract
    from tracegrade.scopes import case_scope

    tg.init(service="qa")
    for trace_id in ("4bf92f3577b34da6a3ce929d0e0e4736", "0af7651916cd43dd8448eb211c80319c"):
        attach(extract({"traceparent": f"00-{trace_id}-00f067aa0ba902b7-01"}))
        with tg.label("canary"), tg.session("s-42"):
            qa("Who is our best friend?")
    with case_scope(test_case_id="q-17", label="canary"):
        qa("Who?")
"""

ANSWER = "A dog is our best friend."
ROW = {"input": "Who?", "output": ANSWER, "context": [ANSWER], "reference": ANSWER}
CARTS = [
    {"input": {"items": []}},
    {"input": {"items": [{"name": "rye"}, {}]}},
    {"input": {"items": []}, "reference": {"amount": None}},
]


def fitting(schema, definitions):
    """The plainest value of a JSON schema, as a judge's reply."""
    if "$ref" in schema:
        return fitting(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    if "enum" in schema:
        return schema["enum"][0]
    if "properties" in schema:
        return {key: fitting(each, definitions) for key, each in schema["properties"].items()}
    if "items" in schema:
        return [fitting(schema["items"], definitions)]
    return {"boolean": True, "integer": 1, "number": 1}.get(schema.get("type"), ANSWER)


def reply(call):
    of_openai = call.body.get("response_format", {}).get("json_schema", {}).get("schema")
    schema = of_openai or call.body.get("generationConfig", {}).get("responseJsonSchema")
    return json.dumps(fitting(schema, schema.get("$defs"))) if schema else ANSWER


def make(folder, environment):
    lines = {
        "labelled.jsonl": [ROW | {"label": 1}, ROW | {"input": "Why?", "label": 0}],
        "carts.jsonl": CARTS,
        "rows.json": [[ROW | {"testCaseId": "q-17", "tools": [{"name": "search"}]}]],
        "questions.json": [[{"input": "Who?", "reference": ANSWER}]],
    }
    for name, values in lines.items():
        Path(folder, name).write_text("".join(f"{json.dumps(value)}\n" for value in values))
    texts = {
        "app.py": APP,
        "evals.yaml": "app: app.py\n",
        "questions.csv": f"input,reference\nWho?,{ANSWER}\n",
        "faq.md": ANSWER,
        "server.crt": "",
        "server.key": "",
    }
    for name, text in texts.items():
        Path(folder, name).write_text(text)
    write_pdf(folder / "manual.pdf", ANSWER)
    shutil.copytree(TRACES / "genkit-js" / "golden" / "dot-genkit", folder / ".genkit")

    store = folder / ".tracegrade"
    with serving(store) as served:
        environment = environment | {"OTEL_EXPORTER_OTLP_ENDPOINT": served.url}
        subprocess.run([sys.executable, "app.py"], cwd=folder, env=environment, check=True)
    (folder / "captures").mkdir()
    export(store, folder / "traces.jsonl.gz")
    export(store, folder / "captures" / "traces.binpb")
