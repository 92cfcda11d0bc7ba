"""Answer baking questions from a file of notes.

python app.py                      # no key needed
QA_MODEL=gemini/MODEL python app.py
"""

import json
import os
import re
from pathlib import Path

import tracegrade as tg

HERE = Path(__file__).parent
NOTES = json.loads((HERE / "notes.json").read_text(encoding="utf-8"))
STAND_IN = "extractive-stand-in"
MODEL = os.environ.get("QA_MODEL") or STAND_IN

tg.init(service="bakery")


def shared_words(question: str, text: str) -> int:
    asked, written = (set(re.findall(r"\w{4,}", each.lower())) for each in (question, text))
    return len(asked & written)


@tg.retriever
def notes(question: str) -> list[tg.Document]:
    found = [
        tg.Document(note["text"], {"reviewed": note["reviewed"]}, id=note["id"], score=score)
        for note in NOTES
        if (score := shared_words(question, note["text"]))
    ]
    return sorted(found, key=lambda document: -(document.score or 0))[:3]


def keep_reviewed(documents: list[tg.Document]) -> list[tg.Document]:
    return [document for document in documents if document.metadata["reviewed"]]


@tg.model(name=STAND_IN)
def quote_closest_sentence(request: tg.GenerateRequest) -> str:
    """No language model: it copies the sentence that has most words of the question."""
    sentences = [part for doc in request.docs for part in re.split(r"(?<=\.) ", doc.text)]
    return max(
        sentences,
        key=lambda sentence: shared_words(request.prompt, sentence),
        default="Sorry, nobody wrote that down.",
    )


@tg.flow(name="qaFlow")
def answer(question: str) -> str:
    documents = tg.retrieve(notes, question)
    reviewed = tg.run("keepReviewed", keep_reviewed, documents)
    system = "Answer in one sentence, from the documents alone."
    return tg.generate(model=MODEL, system=system, prompt=question, docs=reviewed).text


if __name__ == "__main__":
    with tg.label("demo"):
        for line in (HERE / "questions.jsonl").read_text(encoding="utf-8").splitlines():
            question = json.loads(line)["input"]
            print(f"{question}\n    {answer(question)}")
