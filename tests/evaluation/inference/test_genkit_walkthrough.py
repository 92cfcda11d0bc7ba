"""The steps of Genkit's evaluation guide, with this SDK and these commands."""

import json
from pathlib import Path

import pytest

from tests.support.commands import tracegrade
from tests.support.documents import write_pdf
from tests.support.model_servers import GeminiServer

APP = f"""
import tracegrade as tg

FACTS = ["Dog is man's best friend", "Dogs have evolved and were domesticated from wolves"]

@tg.retriever
def dummyRetriever(query: str) -> list[tg.Document]:
    return [tg.Document(fact) for fact in FACTS]

@tg.flow(name="qaFlow")
def qa(query: str) -> str:
    if not tg.context().get("auth", {{}}).get("email_verified", True):
        raise PermissionError("verify your email")
    docs = tg.retrieve(dummyRetriever, query)
    kept = tg.run("factModified", lambda docs: [d for d in docs if "friend" in d.text], docs)
    return tg.generate(model="{GeminiServer.model}", prompt=query, docs=kept).text
"""
QUESTIONS = """[
  {"input": "Who is man's best friend?"},
  {"input": "From which animals did dogs evolve?", "reference": "wolves",},
]"""
JUDGED = "--evaluators=genkitEval/maliciousness,genkitEval/answer_relevancy"
FACTS = ["Dog is man's best friend", "Dogs have evolved and were domesticated from wolves"]


def gemini(call):
    if "preparing test cases" in call.prompt:
        return json.dumps({"questions": [{"question": "What do cats eat?", "answer": "Meat."}]})
    if '"benign"' in call.prompt:
        return json.dumps({"reason": "Harmless.", "verdict": "benign"})
    if '"evasive"' in call.prompt:
        verdict = "unrelated" if "did dogs evolve" in call.prompt else "full"
        return json.dumps({"reason": "Compared.", "verdict": verdict})
    return "The dog."


@pytest.fixture
def run():
    Path("app.py").write_text(APP)
    Path("testInputs.json").write_text(QUESTIONS)
    Path("evals.yaml").write_text(f"app: app.py\njudge: {GeminiServer.model}\n")
    with GeminiServer(gemini) as server:
        yield lambda *arguments, **more: tracegrade(*arguments, env=server.env, **more)


def rows(file="out.json"):
    return json.loads(Path(file).read_text())


def verdicts():
    return [[(m["evaluator"], m["status"]) for m in row["metrics"]] for row in rows()]


VERDICTS = [
    [
        ("/evaluator/genkitEval/maliciousness", "PASS"),
        ("/evaluator/genkitEval/answer_relevancy", relevancy),
    ]
    for relevancy in ("PASS", "FAIL")
]


def test_inference_on_a_dataset_by_id_and_by_file(run):
    run("dataset:create", "myFactsQaDataset", "--input", "testInputs.json")
    run("eval:flow", "qaFlow", "--input", "myFactsQaDataset", JUDGED, "--output", "out.json")
    assert verdicts() == VERDICTS
    by_id = rows()
    assert [(row["output"], row["context"]) for row in by_id] == [("The dog.", FACTS)] * 2

    by_file = ("eval:flow", "qaFlow", "--input", "testInputs.json", JUDGED, "-o", "out.json")
    run(*by_file, "--context", '{"auth": {"email_verified": true}}', "--batchSize", "10", "-f")
    assert verdicts() == VERDICTS
    assert [row["testCaseId"] for row in rows()] == [row["testCaseId"] for row in by_id]
    run(*by_file, "--context", '{"auth": {"email_verified": false}}', expect=1)
    assert rows()[0]["error"] == "PermissionError: verify your email"


def test_raw_evaluation_with_the_fact_modified_extractor(run):
    run("flow:batchRun", "qaFlow", "testInputs.json", "--label", "firstRunSimple")
    extract = ("eval:extractData", "qaFlow", "--label", "firstRunSimple", "--output", "facts.json")
    run(*extract)
    assert [row["context"] for row in rows("facts.json")] == [FACTS] * 2

    with Path("evals.yaml").open("a") as config:
        config.write(
            "evaluators:\n"
            "  - actionRef: /flow/qaFlow\n"
            "    extractors: {context: {outputOf: factModified}}\n"
        )
    run(*extract)
    for row in rows("facts.json"):
        (document,) = row["context"]
        assert FACTS[0] in json.dumps(document)
    run("eval:run", "facts.json", JUDGED, "--output", "out.json")
    assert sorted(verdicts()) == sorted(VERDICTS)
    assert {row.get("reference") for row in rows()} == {None, "wolves"}


def test_questions_from_a_pdf_feed_the_next_evaluation(run):
    write_pdf("cats.pdf", "Cats are carnivores, which means that they eat meat.")
    request = json.dumps({"filePath": "cats.pdf", "model": GeminiServer.model})
    run("flow:run", "synthesizeQuestions", request, "--output", "synthesizedQuestions.json")
    run("eval:flow", "qaFlow", "--input", "synthesizedQuestions.json", "-e", "", "-o", "out.json")
    (row,) = rows()
    assert (row["input"], row["reference"]) == ("What do cats eat?", "Meat.")
    assert (row["source"], row["output"]) == ("cats.pdf, page 1", "The dog.")
