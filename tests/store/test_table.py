import threading
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracegrade.store import Store, TableSpec
from tracegrade.store.keys import distinct_keys

NOTES = TableSpec(
    "notes",
    pa.schema(
        {
            "book": pa.string(),
            "page": pa.int64(),
            "text": pa.string(),
            "at": pa.timestamp("us", tz="UTC"),
            "tags": pa.map_(pa.string(), pa.string()),
        }
    ),
    key=("book", "page"),
    ranged=("book", "at"),
)
PLAIN = TableSpec("plain", pa.schema({"n": pa.int64()}))


@pytest.fixture
def notes():
    return Store.open("store", create=True).table(NOTES)


def note(book, page, text="", **more):
    return {"book": book, "page": page, "text": text, **more}


def texts(table):
    return {(row["book"], row["page"]): row["text"] for row in table.scan().to_pylist()}


def test_a_table_is_empty_until_it_is_written(notes):
    assert notes.scan().schema == NOTES.schema
    assert (len(notes.scan()), notes.files(), notes.delete(pc.field("page") == 1)) == (0, [], 0)
    assert not notes.folder.names()


def test_append_keeps_the_first_row_of_each_key(notes):
    assert notes.append([note("a", 1, "first"), note("a", 1, "second"), note("a", 2)]) == (2, 1)
    assert notes.append([note("a", 2, "again"), note("b", 2)]) == (1, 1)
    assert Store.open("store").table(NOTES).append([note("a", 1, "restarted")]) == (0, 1)
    assert texts(notes) == {("a", 1): "first", ("a", 2): "", ("b", 2): ""}


def test_without_a_key_every_row_is_kept():
    plain = Store.open("store", create=True).table(PLAIN)
    assert plain.append([{"n": 1}, {"n": 1}]) == plain.append([{"n": 1}, {"n": 1}]) == (2, 0)
    assert len(plain.scan()) == 4


def test_an_unknown_column_is_refused(notes):
    with pytest.raises(ValueError, match="no column txet"):
        notes.append([{"book": "a", "page": 1, "txet": "lost"}])


def test_values_come_back_as_they_went_in(notes):
    row = note("é", 2**62, "\0🙂", at=datetime(2027, 1, 2, 3, 4, 5, 678901, UTC), tags=[("k", "v")])
    notes.append([row])
    assert notes.scan(where=pc.field("at") == row["at"]).to_pylist() == [row]
    assert [batch.to_pylist() for batch in notes.batches(["text"])] == [[{"text": "\0🙂"}]]


def test_upsert_replaces_only_whole_keys(notes):
    notes.append([note("a", 1), note("a", 2), note("b", 1), note("b", 2)])
    notes.upsert([note("a", 1, "old"), note("a", 1, "new"), note("b", 2, "new"), note("c", 1)])
    assert [key for key, text in sorted(texts(notes).items()) if text == "new"] == [
        ("a", 1),
        ("b", 2),
    ]
    assert len(notes.scan()) == 5


def test_delete_keeps_rows_whose_test_is_null(notes):
    notes.append([note("a", 1, "gone"), note("a", 2, None), note("a", 3, "kept")])
    assert notes.delete(pc.field("text") == "gone") == 1
    assert texts(notes) == {("a", 2): None, ("a", 3): "kept"}


def test_a_key_deleted_by_another_writer_can_be_added_again(notes):
    notes.append([note("a", 1), note("a", 2)])
    notes.append([note("a", 3)])
    Store.open("store").table(NOTES).delete(pc.field("page") >= 2)
    assert notes.append([note("a", 1), note("a", 2), note("a", 3)]) == (2, 1)


def test_an_update_that_raises_changes_nothing(notes):
    notes.append([note("a", 1, "kept")])
    with pytest.raises(ZeroDivisionError):
        notes.update(lambda rows: 1 / 0)
    assert texts(notes) == {("a", 1): "kept"}


def test_racing_updates_lose_no_increment(notes):
    def count():
        own = Store.open("store").table(NOTES)
        for _ in range(10):
            own.update(
                lambda rows: [note("count", sum(rows["page"].to_pylist()) + 1)],
                pc.field("book") == "count",
            )

    threads = [threading.Thread(target=count) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert texts(notes) == {("count", 40): ""}


@given(st.lists(st.tuples(*[st.none() | st.text("a\0é", max_size=9)] * 2), min_size=1))
def test_hashes_are_equal_just_where_keys_are(keys):
    def table(keys):
        return pa.table(
            [pa.array(column, pa.string()) for column in zip(*keys, strict=True)], [*"ab"]
        )

    hashes, first = distinct_keys(table(keys), "ab")
    assert sorted(first) == sorted(map(keys.index, set(keys)))
    alone, _ = distinct_keys(table(keys[-1:]), "ab")
    assert [keys[place] for place in first[hashes.found_in(alone)]] == keys[-1:]
