import pickle
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.stores import trace_numbers, traces
from tracegrade.errors import UsageError
from tracegrade.store import Store


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_a_new_store_is_private_and_ignored_by_git():
    Store.open("a/b/store", create=True)
    assert Path("a/b/store/.gitignore").read_text() == "*\n"
    assert stat.S_IMODE(Path("a/b/store").stat().st_mode) == 0o700


def test_the_default_location_gives_way_to_the_variable(monkeypatch):
    assert Store.open(create=True).location == str(Path(".tracegrade").resolve())
    monkeypatch.setenv("TRACEGRADE_STORE", "elsewhere")
    assert Store.open(create=True).location == str(Path("elsewhere").resolve())


def test_a_missing_store_is_refused_and_not_created():
    with pytest.raises(UsageError, match="no store at typo"):
        Store.open("typo")
    assert not Path("typo").exists()


@pytest.mark.parametrize("name", ["notes.txt", ".gitignore"])
def test_somebody_elses_folder_is_refused_untouched(name):
    Path("theirs").mkdir()
    Path("theirs", name).write_text("mine")
    with pytest.raises(UsageError, match="not a tracegrade store"):
        Store.open("theirs", create=True)
    assert contents("theirs") == {Path("theirs", name): b"mine"}


def test_a_fresh_volume_counts_as_empty():
    Path("volume/lost+found").mkdir(parents=True)
    assert Store.open("volume", create=True).add_spans(traces([1])).new == 1


def test_a_newer_store_is_refused_untouched(store):
    store.add_spans(traces([1]))
    Path("store/tracegrade.json").write_text('{"format_version": 2}')
    before = contents("store")
    with pytest.raises(UsageError, match=r"format version 2.*Upgrade"):
        Store.open("store", create=True)
    assert contents("store") == before


@pytest.mark.parametrize(
    ("location", "cause"),
    [
        ("file.txt", "is a file"),
        ("gs://bucket/x", "gs:// is not supported"),
        ("s3:/bucket", "s3://bucket/prefix"),
        ("s3://", "s3://bucket/prefix"),
    ],
)
def test_a_bad_location_names_its_cause(location, cause):
    Path("file.txt").touch()
    with pytest.raises(UsageError, match=cause):
        Store.open(location, create=True)


def test_several_writers_may_create_one_store_at_once():
    def write(number):
        Store.open("shared", create=True).add_spans(traces([number]))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(1, 9)))
    assert trace_numbers(Store.open("shared").spans) == [*range(1, 9)]


def test_a_store_survives_moving_and_pickling():
    Store.open("before", create=True).add_spans(traces([1]))
    Path("before").rename("it's 100% [new] é")
    moved = pickle.loads(pickle.dumps(Store.open("it's 100% [new] é")))
    assert trace_numbers(moved.spans) == [1]
