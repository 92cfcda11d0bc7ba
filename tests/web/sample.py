"""A project folder with an app, a day of its traffic, and two runs."""

import json
import random
import shutil

from tests.support import otlp
from tests.support.commands import REPOSITORY
from tracegrade import evaluation
from tracegrade.collector import ingest
from tracegrade.rows import Row
from tracegrade.store import Store

EXAMPLES = REPOSITORY / "examples"
NOTES = [note["text"] for note in json.loads((EXAMPLES / "notes.json").read_text())]
CASES = [json.loads(line) for line in (EXAMPLES / "questions.jsonl").read_text().splitlines()]
PERSIAN = "نان را در چه دمایی بپزم؟", "نان را در دمای ۲۴۰ درجه بپزید (Celsius)."
MARKUP = '<img src="/static/none.png" onerror="document.title=1"> ![x](/static/none.png) </div>'
#: The numbers of the traces that hold them. Those of ordinary traces start at 100.
PERSIAN_TRACE, MARKUP_TRACE = 1, 2


def rag_trace(number, question, answer, *, at_ms=0, ms=900, error=None, **about):
    """`about` may have flow, model, label, session and documents."""

    def said(role, text):
        return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])

    documents = [
        {"id": f"note-{at}", "score": 0.9 - at / 10, "content": text}
        for at, text in enumerate(about.get("documents", NOTES[:2]))
    ]
    model = about.get("model", "gpt-4o-mini")
    flow = {"tracegrade.step": "flow", "tracegrade.input": json.dumps(question)}
    flow |= {"tracegrade.label": about.get("label", "stable")}
    flow |= {"session.id": about["session"]} if "session" in about else {}
    call = {"tracegrade.step": "generate", "gen_ai.operation.name": "chat"}
    call |= {"gen_ai.request.model": model, "gen_ai.input.messages": said("user", question)}
    if not error:
        flow["tracegrade.output"] = json.dumps(answer)
        call["gen_ai.output.messages"] = said("assistant", answer)
        call |= {"gen_ai.usage.input_tokens": 500, "gen_ai.usage.output_tokens": 40}
    found = {"tracegrade.step": "retrieve", "gen_ai.operation.name": "retrieval"}
    found |= {"gen_ai.retrieval.query.text": question}
    found |= {"gen_ai.retrieval.documents": json.dumps(documents)}
    kept = {"tracegrade.step": "run", "tracegrade.output": json.dumps(documents[:1])}
    inner = {"parent": 1, "at_ms": at_ms + 160, "ms": ms - 165, "error": error}
    return [
        otlp.span(number, 1, about.get("flow", "qaFlow"), flow, at_ms=at_ms, ms=ms, error=error),
        otlp.span(number, 2, "notes", found, parent=1, at_ms=at_ms + 2, ms=130),
        otlp.span(number, 3, "keepReviewed", kept, parent=1, at_ms=at_ms + 135, ms=20),
        otlp.span(number, 4, f"chat {model}", call, **inner),
    ]


def send(store, spans):
    ingest(
        Store.open(store, create=True), [otlp.request(spans, resource={"service.name": "bakery"})]
    )


def copy_app(folder):
    shutil.copytree(EXAMPLES, folder, ignore=shutil.ignore_patterns("__*"), dirs_exist_ok=True)


def fill(folder, traces=120):
    """Every tenth trace fails, every third is a canary, and four in a row make a session."""
    copy_app(folder)
    store, chance = folder / ".tracegrade", random.Random(1)
    spans = [
        *rag_trace(PERSIAN_TRACE, *PERSIAN, at_ms=86e6, session="گفتگو", documents=[PERSIAN[1]]),
        *rag_trace(MARKUP_TRACE, MARKUP, MARKUP, flow=MARKUP, label=MARKUP, session=MARKUP),
    ]
    times = sorted(chance.triangular(0, 85e6, 55e6) for _ in range(traces))
    for number, at_ms in enumerate(times):
        case = CASES[number % len(CASES)]
        spans += rag_trace(
            100 + number,
            case["input"],
            case["reference"],
            at_ms=at_ms,
            ms=400 + chance.lognormvariate(6, 0.6),
            error="RateLimitError: slow down" if number % 10 == 9 else None,
            flow="qaFlow" if number % 4 else "summarise",
            label="stable" if number % 3 else "canary",
            session=f"s-{number // 4}",
            documents=[note for note in NOTES if case["reference"][-12:] in note] + NOTES[4:6],
        )
    send(store, spans)
    for name, is_broken in (("before", False), ("after", True)):
        options = evaluation.ScoringOptions(name=name, evaluators=["token_f1", "context_overlap"])
        evaluation.eval_run(_rows(is_broken), options, store=store, config=evaluation.Config())


def _rows(is_broken):
    yield Row("persian", *PERSIAN, [PERSIAN[1]], PERSIAN[1], trace_ids=[otlp.trace_hex(1)])
    yield Row(MARKUP, MARKUP, "no" if is_broken else MARKUP, [MARKUP], MARKUP)
    for number in range(48):
        case = CASES[number % len(CASES)]
        answer = "It needs more time in the oven." if is_broken and number % 3 == 0 else None
        yield Row(
            f"case-{number}",
            case["input"],
            answer or case["reference"],
            NOTES,
            case["reference"],
            trace_ids=[otlp.trace_hex(100 + number)],
        )
