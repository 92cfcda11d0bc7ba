"""What can be said about an engine without starting Ray. The rest is in tests/scale."""

import socket
import sys

import pytest

from tests.support.commands import tracegrade
from tests.support.runs import graded, rows_file
from tracegrade.errors import UsageError
from tracegrade.evaluation import ScoringOptions, eval_run, list_runs


@pytest.fixture
def with_ray(monkeypatch, tmp_path):
    """Ray seems to be installed, and fails if it is imported."""
    (tmp_path / "ray.py").write_text("raise AssertionError('Ray was imported')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "ray", raising=False)
    for name in ("RAY_USAGE_STATS_ENABLED", "RAY_IGNORE_UNHANDLED_ERRORS"):
        monkeypatch.setenv(name, "0")


def test_without_ray_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(UsageError, match=r"pip install 'tracegrade\[ray\]'"):
        eval_run(graded("p"), engine="ray")


def test_an_unknown_engine_names_the_nearest():
    with pytest.raises(UsageError, match="Did you mean 'ray'"):
        eval_run(graded("p"), engine="rey")


def test_workers_are_not_ignored_by_the_local_engine():
    done = tracegrade("eval:run", rows_file("p"), "--workers", 4, expect=2)
    assert "--workers needs --engine ray" in done.stderr


def test_an_unreachable_cluster_is_named_and_leaves_no_run(with_ray, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        monkeypatch.setenv("RAY_ADDRESS", address)
        with pytest.raises(UsageError, match=f"Cannot reach the Ray cluster at {address}"):
            eval_run(graded("p"), engine="ray")
    assert not list_runs(None)


@pytest.mark.parametrize("address", ["127.0.0.1", "127.0.0.1:port", "http://127.0.0.1:8265"])
def test_an_address_that_is_no_head_node_is_explained(with_ray, monkeypatch, address):
    monkeypatch.setenv("RAY_ADDRESS", address)
    with pytest.raises(UsageError, match="Give the head node's HOST:PORT"):
        eval_run(graded("p"), engine="ray")


def test_a_dry_run_of_given_rows_needs_no_cluster(with_ray):
    assert eval_run(graded("pf"), ScoringOptions(dry_run=True), engine="ray").rows == 2
