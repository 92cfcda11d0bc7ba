import pytest

from tests.support.collector import CAPTURES, load_traces
from tracegrade.store import connect


@pytest.fixture
def db(store):
    """A connection that was opened before anything was sent."""
    with connect(store) as connection:
        yield connection


@pytest.fixture(scope="session")
def captured(tmp_path_factory):
    """A store with every capture in it. Do not write to it."""
    return load_traces(tmp_path_factory.mktemp("captured") / "store", *CAPTURES)
