"""Load captured traces into a store, and run a real collector."""

from tests.support.commands import REPOSITORY
from tracegrade.collector import import_files
from tracegrade.store import Store

TRACES = REPOSITORY / "tests" / "traces"
CAPTURES = sorted(folder.name for folder in TRACES.iterdir() if folder.is_dir())


def capture_files(name):
    """The request bodies of one folder of tests/traces, in arrival order."""
    return sorted((TRACES / name).glob("[0-9]*"))


def load_traces(store, *names):
    """Import folders of tests/traces into a Store, or into a new one at a path. Returns it."""
    store = Store.open(store, create=True)
    import_files(store, [path for name in names for path in capture_files(name)])
    return store
