"""Try a full install. `check` runs this under that install's interpreter, with an empty folder."""

import os
import subprocess
import sys
from pathlib import Path

import tracegrade
from tests.support.commands import REPOSITORY
from tests.support.stores import eventually
from tests.support.ui import started
from tracegrade.evaluation import import_dataset
from tracegrade.store import connect

PACKAGE = Path(tracegrade.__file__).parent

# Under --strict, an unused `type: ignore` fails, so hints that were not found fail too.
USER_CODE = """
from typing import assert_type

import tracegrade as tg
from tracegrade.evaluation import Dataset, load_dataset
from tracegrade.extractors import Selection
from tracegrade.metrics import Score

@tg.flow
def qa(query: str) -> str: return query

assert_type(qa("q"), str)
assert_type(load_dataset("questions"), Dataset)
Selection(flwo="qa")  # type: ignore[call-arg]
Score(1, reason="")  # type: ignore[call-arg]
"""


def try_demo():
    command = [Path(sys.executable).with_name("tracegrade"), "demo", "--keep", "bakery"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and "token_f1" in done.stdout, done.stdout + done.stderr
    assert "Warning" not in done.stderr, done.stderr


def try_ui(ui):
    query = "SELECT min(trace_id), count(*) FROM traces"
    trace_id, traces = connect(ui.store).execute(query).fetchone()
    assert f"Traces {traces}" in ui.get("/").text
    for page in ("traces", "sessions", "datasets", "evaluate", "evaluate/demo", "sql"):
        ui.get(f"/{page}")
    assert "keepReviewed" in ui.get(f"/traces/{trace_id}").text
    for file in (REPOSITORY / "web" / "static").iterdir():
        ui.get(f"/static/{file.name}")
    assert f"n {traces} 1 row" in ui.post("/sql", 200, q="SELECT count(*) n FROM traces").text

    import_dataset("questions", ui.folder / "questions.jsonl", store=ui.store)
    run = ui.post("/evaluate", kind="flow", flow="qaFlow", dataset="questions").headers["Location"]
    eventually(lambda: "data-ended" in ui.get(f"{run}/progress").body, 300)
    states = connect(ui.store).execute("SELECT state, rows_done FROM runs").fetchall()
    assert states == [("finished", traces)] * 2, ui.get(run).text


def try_type_hints():
    Path("user.py").write_text(USER_CODE)
    subprocess.run([sys.executable, "-m", "mypy", "--strict", "user.py"], check=True)


if __name__ == "__main__":
    assert PACKAGE.is_relative_to(sys.prefix), f"{PACKAGE} is not the installed package"
    os.chdir(sys.argv[1])
    try_demo()
    with started(Path("bakery").resolve()) as ui:
        try_ui(ui)
    try_type_hints()
