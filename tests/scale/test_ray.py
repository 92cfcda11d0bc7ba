"""The Ray engine on a real cluster gives what the local engine gives."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.collector import CAPTURES, load_traces
from tests.support.commands import tracegrade
from tests.support.model_servers import Reply
from tests.support.otlp import span
from tests.support.ray_cluster import RayCluster
from tests.support.runs import query, relevancy_judge, rows_file, started
from tests.support.scoring import verdict
from tests.support.stores import eventually
from tests.support.traces import store_of
from tracegrade.evaluation import list_runs
from tracegrade.prices import Price
from tracegrade.store import Store
from tracegrade.store.price_table import set_price

pytestmark = pytest.mark.timeout(400)

JOBS = 300
RAY = ("--engine", "ray")
EVALS = """
app: ray_app.py
metrics: [length, context_overlap]
evaluators:
  - actionRef: job
    extractors:
      context: {python: "ray_app.py:shout"}
"""


@pytest.fixture(scope="module")
def cluster():
    with RayCluster() as running:
        yield running


@pytest.fixture
def on_ray(cluster, monkeypatch):
    for name, value in cluster.env.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def judge(monkeypatch):
    with relevancy_judge(monkeypatch) as server:
        server.script = lambda call: Reply(verdict("full"), delay=0.05)
        yield server


def project(location=".tracegrade"):
    """An app with a metric, a dialect and an extractor, and traces that only it can read."""
    shutil.copy(Path(__file__).with_name("ray_app.py"), ".")
    Path("evals.yaml").write_text(EVALS)
    jobs = [
        span(n + 1, 1, "job", {"acme.kind": "job", "acme.in": f'"q{n}"', "acme.out": f'"a {n}"'})
        for n in range(JOBS)
    ]
    return store_of(jobs, store=Store.open(location, create=True))


def questions(count):
    return rows_file([{"input": f"q{n}", "output": f"a {n}"} for n in range(count)])


def order(*names):
    Path("orders").mkdir(exist_ok=True)
    for name in names:
        Path("orders", name).touch()


def processes_that_ran(part):
    return {int(path.name.split("-")[-1]) for path in Path("orders").glob(f"seen-{part}-*")}


def stored(name):
    """All that a run stored, but for its id and times. A doubled row would show."""
    return query(f"""
        SELECT * EXCLUDE (run_id, scored_at) FROM stored.results
        WHERE run_id IN (SELECT run_id FROM runs WHERE name = '{name}') ORDER BY position""")


def run_named(name):
    return next(run for run in list_runs(None) if run.name == name)


def test_rows_of_every_dialect_equal_the_local_ones_although_a_worker_dies(on_ray):
    load_traces(project(), *CAPTURES)
    local = tracegrade("eval:extractData")
    order("die-extractor-q150")
    spread = tracegrade("eval:extractData", *RAY)
    assert spread.stdout == local.stdout
    rows = json.loads(spread.stdout)
    assert len(rows) > JOBS + len(CAPTURES) and ["Q150"] in [row["context"] for row in rows]
    assert "A Ray worker was lost" in spread.stderr
    assert spread.stderr.splitlines()[-1] == local.stderr.splitlines()[-1]
    assert len(processes_that_ran("extractor")) > 1


def test_scores_equal_the_local_ones_although_workers_die(on_ray):
    load_traces(project(), *CAPTURES)
    command = ("eval:run", "--since", "2000-01-01", "--output-format", "csv")
    local = tracegrade(*command, "--name", "local")
    order("die-metric-q100", "die-metric-q250", "die-extractor-q200")
    spread = tracegrade(*command, "--name", "ray", *RAY)
    assert not list(Path("orders").glob("die-*"))
    assert stored("ray") == stored("local") and len(stored("ray")) > JOBS
    assert spread.stdout == local.stdout and "ValueError: unlucky" in spread.stdout


def test_picking_references_and_gates_work_as_locally(on_ray):
    project()
    references = rows_file([{"input": f"q{n}", "reference": "a 7"} for n in range(JOBS)])
    command = ("eval:run", "--flow", "job", "--max-rows", 120, "--sample", 50, "--seed", 3)
    command += ("--references", references, "-e", "token_f1", "--fail-under", "token_f1=0.9")
    local = tracegrade(*command, "--name", "local", expect=1)
    spread = tracegrade(*command, "--name", "ray", *RAY, expect=1)
    assert stored("ray") == stored("local") and len(stored("ray")) == 50
    assert "Stopped at the newest 120 rows" in spread.stderr
    assert spread.stderr.splitlines()[-1] == local.stderr.splitlines()[-1]


def test_the_judge_keeps_its_limits_and_is_not_paid_again_for_a_lost_worker(on_ray, judge):
    project()
    Path("evals.yaml").write_text("app: ray_app.py\njudge: {requests_per_minute: 1200}")
    order("die-metric-q90")
    command = ("eval:run", questions(150), *judge.flags, "-e", "length", "--concurrency", 3)
    tracegrade(*command, "--name", "ray", *RAY)
    assert not Path("orders/die-metric-q90").exists()
    assert judge.most_in_flight <= 3
    assert 150 <= len(judge.calls) <= 150 + 2 and abs(run_named("ray").judge_calls - 151) <= 1
    starts = sorted(call.at for call in judge.calls)
    assert starts[-1] - starts[0] > 140 / 20

    paid = len(judge.calls)
    tracegrade(*command, "--name", "local")
    assert len(judge.calls) == paid
    scores = "SELECT position, metric, score, error FROM scores JOIN runs USING (run_id)"
    ours, theirs = (query(f"{scores} WHERE name = '{n}' ORDER BY ALL") for n in ("ray", "local"))
    assert ours == theirs and len(ours) == 300


def test_one_question_on_many_workers_is_asked_once(on_ray, judge):
    judge.script = [Reply(verdict("full"), delay=3)]
    rows = rows_file([{"testCaseId": str(n), "input": "q", "output": "a"} for n in range(200)])
    tracegrade("eval:run", rows, *judge.flags, "--name", "ray", *RAY)
    run = run_named("ray")
    assert (len(judge.calls), run.judge_calls, run.judge_cached_calls) == (1, 1, 199)


def test_the_cost_cap_holds_for_all_workers_together(on_ray, judge):
    project()
    set_price(None, Price("*test-model", 0, 1_000_000 / 7))  # A dollar a call.
    order("die-metric-q30")
    command = ("eval:run", questions(200), *judge.flags, "-e", "length", "--max-cost", 60.5)
    done = tracegrade(*command, "--name", "ray", *RAY)
    run = run_named("ray")
    assert "cost cap of $60.5" in done.stdout and run.state == "stopped"
    assert 56 <= len(judge.calls) <= 60 and run.judge_cost_usd == pytest.approx(60)
    assert run.rows_done == len(stored("ray")) > 0


def test_a_refused_key_stops_the_run(on_ray, judge):
    judge.script = [judge.refusal(401, "Incorrect API key provided.", "invalid_api_key")]
    done = tracegrade("eval:run", questions(50), *judge.flags, *RAY, expect=2)
    assert "refused the key" in done.stderr and not list_runs(None)


def test_a_row_that_kills_every_worker_ends_the_run_and_keeps_the_rest(on_ray):
    project()
    order("always-die-metric-q1500")
    done = tracegrade("eval:run", questions(1501), "--name", "ray", *RAY, expect=2)
    assert "4 Ray workers died on the same rows" in done.stderr and "keeps the" in done.stderr
    run = run_named("ray")
    assert run.state == "failed" and run.rows_done == len(stored("ray"))


def test_sigterm_keeps_what_is_scored(on_ray):
    project()
    order("dawdle")
    with started("eval:run", questions(5000), "--name", "ray", *RAY) as process:
        eventually(lambda: any(run.rows_done for run in list_runs(None)), seconds=200)
        process.send_signal(signal.SIGTERM)
        _, said = process.communicate()
    run = run_named("ray")
    assert process.returncode == 130 and f"keeps the {run.rows_done} row" in said
    assert run.state == "interrupted" and run.rows_done == len(stored("ray"))


def test_nodes_that_lack_the_store_and_the_code(cluster, on_ray, s3_url, monkeypatch):
    monkeypatch.chdir(cluster.hidden)
    project()
    assert "add --send-folder" in tracegrade("eval:extractData", *RAY, expect=2).stderr
    unseen = tracegrade("eval:extractData", *RAY, "--send-folder", expect=2)
    assert f"cannot see the store at {Path.cwd()}/.tracegrade" in unseen.stderr

    project(s3_url)
    monkeypatch.setenv("TRACEGRADE_STORE", s3_url)
    tracegrade("eval:run", "--flow", "job", "--name", "local")
    tracegrade("eval:run", "--flow", "job", "--name", "ray", *RAY, "--send-folder")
    assert stored("ray") == stored("local") and len(stored("ray")) == JOBS


SCRIPT = """
import json, os
import ray
import tracegrade as tg
from tracegrade.dialects import Dialect, Rule, json_at, register
from tracegrade.evaluation import Config, RayEngine, ScoringOptions, eval_run
from tracegrade.extractors import Selection
from tracegrade.metrics import metric

register(Dialect(name="mine", rules=[Rule("acme.kind", {"job": "flow"})], input=json_at("acme.in")))
DRIVER = os.getpid()

@metric
def elsewhere(output):
    return output.endswith("!") and os.getpid() != DRIVER

@tg.model
def lenient(request):
    return json.dumps({"reason": "Fine.", "verdict": "full"})

config = Config(evaluators=[{"extractors": {"output": lambda trace: trace.input + "!"}}])
options = ScoringOptions(evaluators=["elsewhere", "answer_relevancy"], judge="lenient")
ray.init()
for engine in ("ray", RayEngine(workers=1)):
    eval_run(Selection(max_rows=20), options, config=config, engine=engine)
assert ray.is_initialized()
"""


def test_a_script_uses_its_own_functions_and_its_own_connection(on_ray):
    project()
    Path("script.py").write_text(SCRIPT)
    subprocess.run([sys.executable, "script.py"], check=True)
    assert query("SELECT count(*), min(score) FROM scores WHERE outcome = 'scored'") == [(80, 1)]


def test_a_wrong_token_is_named(on_ray):
    done = tracegrade("eval:run", questions(1), *RAY, env={"RAY_AUTH_TOKEN": "wrong"}, expect=2)
    assert "Cannot use Ray" in done.stderr and "token" in done.stderr


def test_a_lost_node_costs_no_row(cluster, on_ray):
    project()
    tracegrade("eval:run", questions(1500), "-e", "length", "--name", "local")
    order("dawdle")
    with started("eval:run", "rows.jsonl", "-e", "length", "--name", "ray", *RAY) as process:
        eventually(lambda: len(processes_that_ran("metric")) == 2, seconds=200)
        cluster.kill_node()
        os.remove("orders/dawdle")
        _, said = process.communicate()
    cluster.add_node()
    assert process.returncode == 0 and "A Ray worker was lost" in said, said
    assert stored("ray") == stored("local")


def test_without_an_address_a_private_ray_is_started_and_ended():
    project()
    order()
    with tempfile.TemporaryDirectory(dir="/tmp") as sessions:
        spread = tracegrade("eval:extractData", *RAY, "--workers", 1, env={"RAY_TMPDIR": sessions})
        logs = {log.name: log.read_text() for log in Path(sessions).glob("ray/*_latest/logs/*.*")}
    # These are how Ray looks for a route to the internet, and for a metadata server.
    assert "external connectivity" not in spread.stderr + "".join(logs.values())
    assert "raylet.out" in logs and "dashboard.log" not in logs
    (worker,) = processes_that_ran("extractor")
    eventually(lambda: not Path(f"/proc/{worker}/cwd").exists())
    assert spread.stdout == tracegrade("eval:extractData").stdout
