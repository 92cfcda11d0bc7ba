"""Each command from the start of its process to its exit, on the example app and a small store.

`serve`, `import`, `export`, `sql` and `eval:flow` are timed with the work that they do.
"""

import os
import shlex
import shutil
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import load
from benchmarks.figures import Figure
from tests.support.commands import REPOSITORY, tracegrade
from tests.support.model_servers import OpenAIServer
from tracegrade import jsontext
from tracegrade.collector import ingest
from tracegrade.store import Store, connect

SPANS = 2000
_QUESTIONS = '{"questions": [{"question": "Which flour?", "answer": "Rye."}]}'

#: In this order, as later ones use what earlier ones store.
COMMANDS = """
store:info
store:verify
traces:show {trace}
traces:steps qaFlow
eval:extractData qaFlow --output rows.json
eval:run rows.json --name before
eval:run --flow qaFlow --name after
eval:list
eval:show after
eval:compare before after
eval:mark fail --trace {trace}
eval:calibrate labelled.json -e context_overlap
eval:watch --flow qaFlow --once --since 1h --settle 0s
eval:delete {run}
metrics:list
prices:set acme --input 1 --output 2
prices:list
prices:unset acme
dataset:create questions --input questions.jsonl
dataset:add questions "Why is my loaf flat?"
dataset:import more questions.jsonl
dataset:list
dataset:show questions
dataset:export questions --output questions.csv
dataset:validate questions --flow qaFlow --app app.py
dataset:synthesize notes.txt --model {model} --output made.json
dataset:delete more --yes
flow:run qaFlow '"Why is my loaf flat?"' --app app.py
flow:batchRun qaFlow questions.jsonl --label batch --app app.py
store:delete --trace {trace} --yes
store:compact
demo
""".strip().splitlines()


def measure(scratch: Path) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory(dir=scratch) as temporary, OpenAIServer([_QUESTIONS]) as model:
        folder = Path(temporary).absolute()
        store = _prepare(folder)
        env = {"TRACEGRADE_STORE": store.location, **model.env}

        def seconds(*arguments: str) -> float:
            started = time.perf_counter()
            tracegrade(*arguments, cwd=folder, env=env)
            return time.perf_counter() - started

        for command in ("--help", "eval:flow --help"):
            median = statistics.median(seconds(*command.split()) for _ in range(7))
            yield Figure(f"`{command}`", median, "s", at_most=0.3, scales_as="time")
        for command in COMMANDS:
            known = "SELECT (SELECT max(trace_id) FROM spans), (SELECT max(run_id) FROM runs)"
            with connect(store) as connection:
                [(trace, run)] = connection.execute(known).fetchall()
            arguments = shlex.split(command.format(trace=trace, run=run, model=model.model))
            cpu_before, taken = sum(os.times()[2:4]), seconds(*arguments)
            note = f"{sum(os.times()[2:4]) - cpu_before:.2f} s of CPU"
            shown = command.format(trace="ID", run="ID", model="MODEL")
            yield Figure(f"`{shown}`", taken, "s", note=note)


def _prepare(folder: Path) -> Store:
    for name in ("app.py", "notes.json", "questions.jsonl"):
        shutil.copy(REPOSITORY / "examples" / name, folder)
    prose = load.Prose(0)
    (folder / "notes.txt").write_text(prose.take(1000))
    labelled = [
        {"input": "Why?", "output": prose.take(80), "context": [prose.take(500)], "label": n % 2}
        for n in range(100)
    ]
    (folder / "labelled.json").write_text(jsontext.dumps(labelled))
    store = Store.open(folder / "store", create=True)
    ingest(store, load.requests(SPANS))
    return store
