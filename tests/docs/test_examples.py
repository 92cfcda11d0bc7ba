"""Each page's examples run as written, with loopback servers for the hosted models."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.docs import project
from tests.support.commands import REPOSITORY
from tests.support.docs import PAGES, blocks, examples
from tests.support.model_servers import GeminiServer, OpenAIServer
from tests.support.otlp_receiver import Receiver
from tracegrade import evaluation
from tracegrade.store import connect

#: These need Docker, S3, Ray or systemd, or run the benchmarks. tests/scale covers S3 and Ray.
NOT_FOLLOWED = {"deployment.md", "performance.md", "production.md", "ray.md", "scale.md"}
#: These have tests of their own: below, and in tests/store/sql/test_cookbook.py.
CHECKED_FURTHER = {"README.md", "quickstart.md", "instrumenting.md", "models.md", "sql.md"}
OTHERS = sorted(page for page in PAGES.keys() - NOT_FOLLOWED - CHECKED_FURTHER if blocks(page))


@pytest.fixture(scope="module")
def environment():
    with OpenAIServer(project.reply) as openai, GeminiServer(project.reply) as gemini:
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        own = {"PATH": path, "PYTHONPATH": str(REPOSITORY), "NEW_TOKEN": "new", "OLD_TOKEN": "old"}
        yield os.environ | openai.env | gemini.env | own


@pytest.fixture(scope="module")
def _project(tmp_path_factory, environment):
    folder = tmp_path_factory.mktemp("project")
    project.make(folder, environment)
    return folder


@pytest.fixture
def in_project(_project, tmp_path):
    shutil.copytree(_project, tmp_path, dirs_exist_ok=True)


@pytest.fixture
def python(environment):
    def run(*arguments, **more):
        command = [sys.executable, *arguments]
        done = subprocess.run(command, env=environment | more, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture
def follow(python):
    return lambda page: python("-m", "tests.docs.reader", page)


def test_the_readme(follow):
    follow("README.md")
    scores = connect().execute("SELECT score FROM scores WHERE metric = 'context_overlap'")
    assert scores.fetchall() == [(1,)]


def test_the_quick_start(follow):
    shown = follow("quickstart.md")
    assert "Do fish sleep?" in shown.partition("WHERE context = []")[2].partition("$")[0]
    means = [
        evaluation.summarize_run(None, run).metrics["contains"].mean for run in ("main", "branch")
    ]
    assert [mean.value for mean in means] == [1, 1 / 8]
    assert Path("report.xml").exists()


def test_the_sdk_pages(python):
    code = "\n".join([examples("instrumenting.md", "python")[0], *examples("models.md", "python")])
    with Receiver() as receiver:
        python("-c", code, OTEL_EXPORTER_OTLP_ENDPOINT=receiver.listen().url)
    assert receiver.inbox.one("qaFlow").label == "canary"
    assert len(receiver.inbox.named("chat gpt-4o-mini")) == 5


@pytest.mark.usefixtures("in_project")
@pytest.mark.parametrize("page", OTHERS)
def test_a_page(follow, page):
    # What earlier pages have had the reader make.
    if page == "running-flows.md":
        evaluation.import_dataset("questions", "questions.json")
        evaluation.create_dataset("prompts", ["Who?"], type="model")
    follow(page)


@pytest.mark.usefixtures("in_project")
def test_the_example_metrics_score_a_file(python):
    Path("own.py").write_text(examples("metrics.md", "python")[0])
    flags = ["--app=own.py", "--judge=openai/MODEL", "-e", "is_short,searches,promises_nothing"]
    python("-m", "tracegrade.cli", "eval:run", "rows.json", *flags)
    scores = connect().execute("SELECT metric, score, status FROM scores ORDER BY 1").fetchall()
    assert scores == [
        ("is_short", 1, "PASS"),
        ("promises_nothing", 0, "FAIL"),
        ("searches", 1, "PASS"),
    ]
