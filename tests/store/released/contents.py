"""What the released stores were given."""

import os
from contextlib import contextmanager
from datetime import timedelta
from unittest import mock

from tests.support import otlp
from tests.support.calls import call
from tests.support.model_servers import OpenAIServer
from tests.support.scoring import verdict
from tests.support.traces import own, retrieval
from tracegrade.evaluation import ScoringOptions
from tracegrade.extractors import Selection
from tracegrade.rows import Row

FLOW_TRACE = otlp.trace_hex(1)
QUESTION, ANSWER, PASSAGE = "How hot for rye?", "۲۳۰ degrees", "Bake rye at ۲۳۰ degrees."

_MARKS = {"tracegrade__label": "canary", "session__id": "s-1"}
SPANS = [
    otlp.span(1, 1, "qaFlow", own("flow", QUESTION, ANSWER, **_MARKS), ms=100),
    otlp.span(1, 2, "notes", retrieval(PASSAGE), parent=1),
    call(1, 3, 30, 5, model="house-model", parent=1, at_ms=20),
]
LATE_SPANS = [otlp.span(2, 1, "qaFlow", own("flow", "And spelt?", None), error="No notes")]
UNFINISHED = otlp.span(3, 1, "proving")
UNFINISHED.end_time_unix_nano = 0

ROWS = [
    {"testCaseId": "rye", "input": QUESTION, "reference": ANSWER},
    {"testCaseId": "wheat", "input": {"grain": "wheat"}, "reference": "220 degrees"},
]
JUDGE = OpenAIServer.model
WATCH = {
    "selection": Selection("qaFlow", since="2001-01-01"),
    "options": ScoringOptions(evaluators=["context_overlap"], name="watched"),
    "settle": timedelta(0),
    "once": True,
}


def rows():
    return [
        Row(row["testCaseId"], input=row["input"], output=ANSWER, reference=row["reference"])
        for row in ROWS
    ]


@contextmanager
def judging():
    with OpenAIServer([verdict("correct")]) as server, mock.patch.dict(os.environ, server.env):
        yield server
