"""These tests start servers of other projects, so they run only through tests/scale/run."""

import secrets

import pytest

from tests.support.object_store import BUCKET, ObjectStore, is_isolated

collect_ignore_glob = [] if is_isolated() else ["test_*.py"]


@pytest.fixture(scope="session")
def object_store(tmp_path_factory):
    with ObjectStore(tmp_path_factory.mktemp("seaweedfs")) as server:
        yield server


@pytest.fixture
def s3_url(object_store, monkeypatch):
    """A prefix of the test's own, and the variables with which it and its commands reach it."""
    for name, value in object_store.env.items():
        monkeypatch.setenv(name, value)
    return f"s3://{BUCKET}/team/{secrets.token_hex(4)}"
