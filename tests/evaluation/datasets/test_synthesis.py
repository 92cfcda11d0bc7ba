import json
import re
from pathlib import Path

import pytest

from tests.support.commands import tracegrade
from tests.support.documents import SCAN, write_pdf
from tests.support.model_servers import OpenAIServer
from tracegrade.errors import UsageError
from tracegrade.evaluation import load_dataset, synthesize
from tracegrade.store import connect

FACTS = [
    f"Fact {n} is that a dog of the breed number {n} sleeps {n} hours a day." for n in range(6)
]


def ask(call):
    (number,) = set(re.findall(r"Fact (\d)", call.prompt))
    return json.dumps({"questions": [{"question": f"Breed {number}?", "answer": number}]})


@pytest.fixture
def server(monkeypatch):
    with OpenAIServer(ask) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


def made(server, *files, **settings):
    return synthesize(files, server.model, passage_size=100, **settings)


def test_questions_come_with_their_answers_and_passages_in_one_trace(server):
    write_pdf("dogs.pdf", FACTS[0], SCAN, FACTS[1])
    Path("dogs.md").write_text(f"\ufeff{FACTS[2]}\r\n\r\n{FACTS[3]}", encoding="utf-8")
    result = made(server, "dogs.pdf", "dogs.md", dataset="dogs")

    assert [(e.input, e.reference, e.extra) for e in load_dataset("dogs").examples] == [
        (f"Breed {n}?", str(n), {"source": source, "passage": FACTS[n]})
        for n, source in enumerate(["dogs.pdf, page 1", "dogs.pdf, page 3", "dogs.md", "dogs.md"])
    ]
    assert result.warnings == ["dogs.pdf: left out pages that hold only a picture or scan: 2."]
    steps = connect().sql("select step, count(*), count(distinct trace_id) from spans group by 1")
    assert sorted(steps.fetchall()) == [("flow", 1, 1), ("generate", 4, 1), ("run", 4, 1)]


def test_a_limit_spreads_the_questions_and_pays_for_no_more(server):
    Path("dogs.txt").write_text("\n\n".join(FACTS))
    questions = made(server, "dogs.txt", max_questions=2).questions
    assert ([q.reference for q in questions], len(server.calls)) == (["1", "4"], 2)


def test_a_failing_passage_is_named_and_a_spent_quota_keeps_what_was_made(server):
    Path("dogs.txt").write_text("\n\n".join(FACTS))
    replies = {"1": "not JSON", "3": server.quota_spent()}
    server.script = lambda call: replies.get(re.findall(r"Fact (\d)", call.prompt)[0]) or ask(call)
    result = made(server, "dogs.txt", concurrency=1)
    assert ([q.reference for q in result.questions], len(server.calls)) == (["0", "2"], 4)
    assert "is no JSON" in result.warnings[0]
    assert re.search("no quota left.*Left out 3 passages", result.warnings[1])

    server.script = [server.bad_key()]
    with pytest.raises(UsageError, match="refused the key"):
        made(server, "dogs.txt")


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: write_pdf(path, SCAN, SCAN), "scanned, run OCR"),
        (lambda path: write_pdf(path, FACTS[0], password="secret"), "is encrypted"),
        (lambda path: path.write_bytes(b"%PDF-1.7 cut short"), "not a readable PDF"),
        (lambda path: path.write_bytes(b"PK\x03\x04"), "not PDF, Markdown or text"),
        (lambda path: path.write_bytes(b"caf\xe9"), "not UTF-8"),
        (lambda path: path.write_text(" \n"), "is empty"),
        (lambda path: None, "is missing"),
    ],
)
def test_an_unreadable_file_is_refused_before_any_call(server, write, message):
    write(Path("document"))
    with pytest.raises(UsageError, match=message):
        made(server, write_pdf("good.pdf", FACTS[0]), "document")
    assert server.calls == []


def test_a_pdf_that_opens_without_a_password_is_read(server):
    assert made(server, write_pdf("dogs.pdf", FACTS[0], password="")).questions


def test_the_command_prints_examples(server):
    done = tracegrade("dataset:synthesize", write_pdf("a.pdf", FACTS[5]), "--model", server.model)
    assert json.loads(done.stdout) == [
        {"input": "Breed 5?", "reference": "5", "source": "a.pdf, page 1", "passage": FACTS[5]}
    ]
