"""Two judged metrics of the same rows, from the same loopback judge.

The clock is the judge's, from its first request to its last reply, so start-up is left out.
"""

import json
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import load
from benchmarks.bench_scoring import IN_FLIGHT, JUDGE_SECONDS
from benchmarks.figures import Figure
from benchmarks.peers.environments import PHOENIX, RAGAS, Environment
from benchmarks.peers.table import Comparison, paired
from benchmarks.peers.trace_stores import Load
from tests.support.commands import tracegrade
from tests.support.model_servers import Call, OpenAIServer, Reply
from tests.support.scoring import claims, verdict
from tracegrade.store import connect

#: The judge supports one claim of two, and finds every answer relevant.
_SCORES = {"faithfulness": 0.5, "answer_relevancy": 1}
_PHOENIX_SCORES = {"faithfulness": 1, "correctness": 1}


class _Judge(OpenAIServer):
    """It also gives embeddings, at once: they cost a peer no waiting."""

    embedding_calls = 0

    def answer(self, path: str, headers: dict, body: dict) -> tuple[int, dict, bytes]:
        if not path.endswith("/embeddings"):
            return super().answer(path, headers, body)
        with self._lock:
            self.embedding_calls += 1
        count = 1 if isinstance(body["input"], str) else len(body["input"])
        vectors = [{"index": index, "embedding": [0.6, 0.8]} for index in range(count)]
        return 200, {"Content-Type": "application/json"}, json.dumps({"data": vectors}).encode()


def compare(peers: Sequence[Environment], scratch: Path, rows: int) -> Iterator[Comparison]:
    scorers = [each for each in peers if each.peer in (PHOENIX, RAGAS)]
    if not scorers:
        return
    print(f"Judging {rows:,} rows", file=sys.stderr)
    file = _rows_file(scratch, rows)
    ours = list(_measure(_reply_to_us, partial(_score_with_tracegrade, file), _SCORES, rows))
    for environment in scorers:
        score = partial(_score_with_peer, environment, file)
        if environment.peer == RAGAS:
            theirs = list(_measure(_reply_to_ragas, score, _SCORES, rows))
        else:
            theirs = list(_measure(_reply_to_phoenix, score, _PHOENIX_SCORES, rows))
            theirs[0].note += "; whole answers, not claims, and correctness for relevancy"
        yield from paired(str(environment.peer), ours, theirs)


def _rows_file(scratch: Path, rows: int) -> Path:
    exchanges = Load(rows, load.in_our_dialect).exchanges
    records = [{"input": e.question, "output": e.answer, "context": e.documents} for e in exchanges]
    (file := scratch / "rows.json").write_text(json.dumps(records))
    return file


def _measure(
    reply: Callable[[Call], str], score: Callable[[_Judge], Any], expected: dict, rows: int
) -> Iterator[Figure]:
    with _Judge(lambda call: Reply(reply(call), delay=JUDGE_SECONDS)) as judge:
        scores = [(metric, round(value, 6)) for metric, value in score(judge)]
    if sorted(scores) != sorted([*expected.items()] * rows):
        raise RuntimeError(f"{len(scores):,} scores for {rows:,} rows: {set(scores)}")
    times = [call.at for call in judge.calls]
    rate = rows / (max(times) + JUDGE_SECONDS - min(times))
    name = f"{rows:,} judged rows, {JUDGE_SECONDS * 1000:.0f} ms judge, {IN_FLIGHT} calls allowed"
    yield Figure(name, rate, "rows/s", note=f"{judge.most_in_flight} in flight at most")
    embeddings = judge.embedding_calls / rows
    note = f"And {embeddings:g} for embeddings, answered at once" if embeddings else ""
    yield Figure("Judge calls a row", len(judge.calls) / rows, "calls", note=note)
    characters = sum(len(call.prompt) + len(_schema(call)) for call in judge.calls)
    yield Figure("Prompts a row, with their reply schemas", characters / rows, "characters")


def _schema(call: Call) -> str:
    """One tool puts the reply's schema in the prompt, another beside it. A model reads both."""
    schema = call.body.get("response_format", {}).get("json_schema")
    return json.dumps(schema) if schema else ""


def _score_with_tracegrade(file: Path, judge: _Judge) -> Any:
    store = file.with_name("judged")
    flags = ["-e", ",".join(_SCORES), "--judge", judge.model, "--concurrency", IN_FLIGHT]
    tracegrade("eval:run", file, *flags, "--store", store, env=judge.env, cwd=file.parent)
    return connect(store).execute("SELECT metric, score FROM scores").fetchall()


def _score_with_peer(environment: Environment, file: Path, judge: _Judge) -> Any:
    client = "score_with_ragas" if environment.peer == RAGAS else "score_with_phoenix"
    return environment.run_client(client, file, IN_FLIGHT, cwd=file.parent, **judge.env)


def _reply_to_phoenix(call: Call) -> str:
    label = "faithful" if "unfaithful" in _schema(call) else "correct"
    return json.dumps({"explanation": "Because.", "label": label})


def _reply_to_us(call: Call) -> str:
    return claims("supported", "unsupported") if '"claims"' in call.prompt else verdict("full")


def _reply_to_ragas(call: Call) -> str:
    statements = ["Claim 1.", "Claim 2."]
    if "noncommittal" in call.prompt:
        return json.dumps({"question": "What was asked?", "noncommittal": 0})
    if '"verdict"' not in call.prompt:
        return json.dumps({"statements": statements})
    judged = [
        {"statement": statement, "reason": "Because.", "verdict": is_supported}
        for is_supported, statement in enumerate(statements)
    ]
    return json.dumps({"statements": judged})
