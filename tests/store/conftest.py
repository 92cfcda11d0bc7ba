import pytest

from tracegrade.store import Store


@pytest.fixture
def store():
    return Store.open("store", create=True)
