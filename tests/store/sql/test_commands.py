import csv
import io
import json
import os
import pty
import signal
import subprocess
from pathlib import Path

import psutil
import pyarrow.parquet as pq
import pytest

from tests.support import otlp
from tests.support.calls import call, send
from tests.support.commands import TRACEGRADE, tracegrade
from tests.support.stores import eventually
from tracegrade.store import Store
from tracegrade.store.sql.queries import statements


@pytest.fixture(autouse=True)
def _default_store():
    store = Store.open(".tracegrade", create=True)
    send(store, call(1, 1, 9, 1, model="acme-1"), otlp.span(2, 1, "=1+1 \x1b[31m[red]é"))


def test_json_is_valid_and_keeps_every_digit():
    query = """SELECT start_time, 'nan'::DOUBLE AS n, 9007199254740993 AS n, [1.5] AS list,
        '{"a": 1}'::JSON AS json, resource, cost_usd
        FROM spans JOIN traces USING (trace_id, start_time) WHERE model = 'acme-1'"""
    printed = tracegrade("sql", query, "--format", "json", env={"TZ": "Asia/Tokyo"}).stdout
    assert json.loads(printed, parse_constant=pytest.fail) == [
        {
            "start_time": "2026-09-21T14:13:20Z",
            "n": "NaN",
            "n_1": 9007199254740993,
            "list": [1.5],
            "json": {"a": 1},
            "resource": {"service.name": "test"},
            "cost_usd": None,
        }
    ]
    assert tracegrade("sql", "FROM logs", "--format", "json").stdout == "[]\n"


def test_csv_stays_text_in_a_spreadsheet():
    done = tracegrade("sql", "SELECT name, -1 AS n FROM spans ORDER BY 1", "--format", "csv")
    assert list(csv.reader(io.StringIO(done.stdout))) == [
        ["name", "n"],
        ["'=1+1 \x1b[31m[red]é", "-1"],
        ["chat", "-1"],
    ]


def test_a_table_is_plain_text_and_says_when_it_is_cut():
    done = tracegrade("sql", "SELECT name, model FROM spans, range(600)")
    assert "\ufffd[31m[red]é   NULL" in done.stdout
    assert "first 1,000 rows" in done.stderr


def test_files_by_their_names_and_a_failure_keeps_the_old_one():
    tracegrade("sql", "FROM spans;", "--output", "spans.parquet")
    tracegrade("sql", "SELECT name::INT FROM spans", "--output", "spans.parquet", expect=2)
    assert sorted(pq.read_table("spans.parquet")["input_tokens"].to_pylist(), key=str) == [9, None]
    tracegrade("sql", "--recipe", "tokens-by-model", "--output", "out/models.json")
    assert json.loads(Path("out/models.json").read_text())[0]["model"] == "acme-1"


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["SELECT modle FROM model_calls"], "columns of model_calls: trace_id, span_id"),
        (["SELECT s.nope FROM spans s"], "columns of spans: trace_id"),
        (['FROM traces WHERE label = "x"'], "single quotes"),
        (["FROM span"], "model_calls, run_rows, runs, scores, spans, traces"),
        (["FROM run"], "The views"),
        (["SELECT nope FROM search('a')"], "columns of search: trace_id"),
        (["SELECT 'caf\udce9'"], "UTF-8"),
        (["FROM rows"], "--rows FLOW"),
        (["SELEC 1"], "SELEC"),
        ([" ; "], "empty"),
        (["FROM spans", "--store", "nowhere"], "nowhere"),
        (["FROM spans", "--output", "a.xlsx"], ".parquet"),
        (["--recipe", "cost-by-days"], "cost-by-day"),
    ],
)
def test_mistakes_get_one_helpful_message(arguments, said):
    done = tracegrade("sql", *arguments, expect=2)
    assert said in done.stderr
    assert done.stdout == ""


def test_a_partial_total_says_so_until_there_is_a_price():
    total = ("sql", "SELECT sum(cost_usd) AS usd FROM model_calls", "--format", "csv")
    assert "no price (cost_partial): acme-1" in tracegrade(*total).stderr
    assert "unknown" in tracegrade("prices:list").stdout
    tracegrade("prices:set", "acme*", "--input", "-1", "--output", "1", expect=2)
    tracegrade("prices:set", "acme*", "--input", 1e6, "--output", 2e6)
    done = tracegrade(*total)
    assert (done.stdout.split(), done.stderr) == (["usd", "11.0"], "")
    listed = json.loads(tracegrade("prices:list", "--format", "json").stdout)
    assert [(one["model"], one["source"]) for one in listed] == [
        ("acme*", "yours"),
        ("acme-1", "yours"),
    ]
    assert "acme*" in tracegrade("prices:unset", "acme", expect=2).stderr


def test_a_missing_data_file_is_explained():
    os.remove(Store.open().spans.files()[0])
    assert "store:verify" in tracegrade("sql", "FROM spans", expect=2).stderr


def test_a_piped_script_goes_on_after_an_error():
    script = "\ufeffSELECT 'é;\r\nb' AS a; FROM nope;\r\n-- next\r\nSELECT\n  2 AS b"
    done = tracegrade("sql", "--format", "json", stdin=script, expect=2)
    assert done.stdout.replace("\\r", "") == '[\n{"a":"é;\\nb"}\n]\n[\n{"b":2}\n]\n'
    assert "nope" in done.stderr


def test_statements_end_at_semicolons_outside_text_and_comments():
    assert statements("SELECT '冬;'; /* ; */ ;SELECT 2;-- ;") == (["SELECT '冬;'", "SELECT 2"], "")
    assert statements("FROM x; SELECT 'a;") == (["FROM x"], "SELECT 'a;")


def test_the_prompt_on_a_terminal():
    ours, theirs = pty.openpty()
    process = subprocess.Popen([*TRACEGRADE, "sql"], stdin=theirs, stdout=theirs, stderr=theirs)
    os.close(theirs)

    def type_in(text, wait_for="sql> "):
        os.write(ours, text.encode())
        seen = b""
        while wait_for.encode() not in seen:
            seen += os.read(ours, 65536)
        return seen.decode()

    try:
        type_in("")
        type_in("SELECT upper(model)\n", "...> ")
        assert "ACME-1" in type_in("FROM model_c\t;\n")
        assert "columns of traces" in type_in("SELECT nope FROM traces;\n")
        assert "run_rows" in type_in(".views\n")
        assert "acme-1" in type_in(".cookbook cost-by-day\n")
        slow = "SELECT 'GO' || 'ING'; SELECT max(hash(range)) FROM range(10000000000000);\n"
        type_in(slow, "GOING")
        busy_from = sum(psutil.Process(process.pid).cpu_times()[:2])
        eventually(lambda: sum(psutil.Process(process.pid).cpu_times()[:2]) > busy_from + 0.2)
        process.send_signal(signal.SIGINT)
        assert "Interrupted." in type_in("")
        assert "42" in type_in("SELECT 6 * 7;\n")
        os.write(ours, b"\x04")
        assert process.wait() == 0
    finally:
        process.kill()
        os.close(ours)
