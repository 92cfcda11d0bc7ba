"""What a worker checks before it starts, and its share of the limits. Ray is only imported."""

import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support.otlp import span
from tests.support.traces import store_of
from tracegrade.errors import UsageError
from tracegrade.evaluation import load_config
from tracegrade.evaluation.engines.project import Project, pack, variables
from tracegrade.evaluation.engines.shard import share_of
from tracegrade.evaluation.engines.shared_store import SharedStore
from tracegrade.metrics import JudgeSettings


@pytest.mark.parametrize(("concurrency", "workers"), [(8, 1), (8, 3), (8, 8), (100, 7)])
def test_the_shares_add_up_to_the_limits(concurrency, workers):
    whole = JudgeSettings(concurrency=concurrency, requests_per_minute=600)
    shares = [share_of(whole, place, workers) for place in range(workers)]
    assert sum(share.concurrency for share in shares) == concurrency
    assert sum(share.requests_per_minute for share in shares) == pytest.approx(600)


def test_another_store_or_an_old_copy_at_the_same_path_is_refused():
    store = store_of([span(1, 1)])
    shutil.copytree(store.location, "copy")
    shared = SharedStore.of(store_of([span(2, 1)], store=store))
    store_of([span(3, 1)], store=store)
    assert shared.open().spans.snapshot().rows == 3
    other = store_of([span(2, 1)], store=store_of([span(1, 1)]))
    for location in ("copy", other.location):
        with pytest.raises(UsageError, match="cannot see the store"):
            replace(shared, location=location).open()


def test_other_code_or_another_release_is_refused(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("changing_app.py").write_text("LIMIT = 1")
    project = Project.of(load_config(app="changing_app.py"), is_sent=False)
    project.check_code()
    Path("changing_app.py").write_text("LIMIT = 2")
    with pytest.raises(UsageError, match=r"changing_app\.py differs"):
        project.check_code()
    with pytest.raises(UsageError, match=r"and this machine 0\.0\.1"):
        replace(project, release="0.0.1").enter()


def test_code_that_cannot_travel_is_explained():
    numbers = (number for number in range(3))
    with pytest.raises(UsageError, match="top level of a module"):
        pack(lambda trace: next(numbers))


def test_a_key_never_meets_a_nodes_own_endpoint(monkeypatch):
    names = ("OPENAI_API_KEY", "OPENAI_BASE_URL")
    assert variables(names) == {}
    monkeypatch.setenv("OPENAI_API_KEY", "key")
    assert variables(names) == {"OPENAI_API_KEY": "key", "OPENAI_BASE_URL": None}
