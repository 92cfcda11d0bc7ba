import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import otlp
from tests.support.calls import ask, send
from tests.support.collector import TRACES
from tests.support.stores import records
from tracegrade.store import connect

TEXT = 'Überwinterung: "冬の準備" 🐝\nC:\\hive (50%) a/b'


@pytest.mark.parametrize(
    "wanted", ["überWINTERUNG", "U\u0308berw", '"冬の準備"', "🐝\nc:\\h", "(50%) A/B", "winter"]
)
def test_text_is_found_however_it_was_escaped(store, db, wanted):
    spellings = [TEXT, json.dumps(TEXT), json.dumps([json.dumps(TEXT)]), "nothing like it"]
    send(store, *(otlp.span(n, 1, attributes={"v": text}) for n, text in enumerate(spellings, 1)))
    found = ask(db, "SELECT key, excerpt FROM search(?)", wanted)
    assert [key for key, _ in found] == ["v"] * 3
    assert all('Überwinterung: "冬の準備" 🐝' in excerpt for _, excerpt in found)


@pytest.mark.parametrize("wanted", [".*", "w_nter", "%winter", "[a-z]", "Uberwinterung"])
def test_text_is_no_pattern(store, db, wanted):
    send(store, otlp.span(1, 1, attributes={"v": TEXT}))
    assert ask(db, "FROM search(?)", wanted) == []


def test_events_statuses_and_log_records_are_searched(store, db):
    event = {"name": "choice", "attributes": otlp.key_values({"content": "a needle"})}
    send(store, otlp.span(1, 1, events=[event]), otlp.span(2, 1, error="no Needle"))
    store.add_logs(records({"content": "needles"}, trace=3))
    store.add_logs(records("", trace=4, attributes={"messages": "needle"}))
    keys = ask(db, "SELECT key FROM search('needle') ORDER BY trace_id")
    assert keys == [("content",), ("status_message",), ("body",), ("messages",)]


def test_an_excerpt_of_a_huge_value_is_short(store, db):
    send(store, otlp.span(1, 1, attributes={"v": json.dumps("é" * 10**6 + "needle" + "🐝" * 999)}))
    assert ask(db, "SELECT excerpt FROM search('needle')") == [(f"…{'é' * 60}needle{'🐝' * 60}…",)]


def test_any_text_finds_itself(db):
    @given(st.text(max_size=5), st.text(min_size=1, max_size=8), st.booleans())
    def check(around, text, escaped):
        value = json.dumps(around + text + around, ensure_ascii=escaped)
        assert ask(db, "SELECT mentions(?, ?)", value, text) == [(True,)]

    check()


def test_every_dialect_is_searched(captured):
    rows = [row for file in TRACES.glob("*/expected.json") for row in json.loads(file.read_bytes())]
    asked = {(row["traceId"],) for row in rows if "冬の準備 🐝" in str(row["input"])}
    assert len(asked) > 15
    assert asked <= set(ask(connect(captured), "SELECT trace_id FROM search('冬の準備 🐝')"))
