"""`import` and `export`."""

import gzip
import json
import shutil
from pathlib import Path

import pyarrow as pa
import pytest

from tests.collector import samples
from tests.support import otlp
from tests.support.collector import TRACES, capture_files, load_traces
from tests.support.commands import tracegrade
from tracegrade.collector import decode, export, exporting, files, import_files, ingest
from tracegrade.errors import UsageError
from tracegrade.store import Store

BODIES = [otlp.request([otlp.span(trace, 1, "Grüße")]) for trace in (1, 2)]
REQUESTS = [json.loads(samples.as_json(samples.TracesData.FromString(body))) for body in BODIES]
LINES = [json.dumps(request, ensure_ascii=False) for request in REQUESTS]
WHOLE = {"resourceSpans": [request["resourceSpans"][0] for request in REQUESTS]}
DOT_GENKIT = TRACES / "genkit-js" / "golden" / "dot-genkit"

FORMS = {
    "a.binpb": b"".join(BODIES),
    "a.binpb.gz": gzip.compress(b"".join(BODIES)),
    "framed.pb": b"".join(len(body).to_bytes(4) + body for body in BODIES),
    "a.jsonl": "\n".join(LINES).encode(),
    "a.jsonl.zst": pa.compress("\n".join(LINES).encode(), "zstd", asbytes=True),
    "lines.json": ("\ufeff\r\n" + "\r\n\r\n".join(LINES) + "\r\n").encode(),
    "powershell.jsonl": "\r\n".join(LINES).encode("utf-16"),
    "pretty.JSON": json.dumps(WHOLE, indent=2).encode(),
    "array.json": json.dumps(REQUESTS, indent=2).encode(),
    "no-suffix": json.dumps(WHOLE).encode(),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_of_file_gives_the_same_spans(store, name):
    Path(name).write_bytes(FORMS[name])
    assert import_files(store, [name]).spans == 2
    expected = decode(BODIES)
    assert store.spans.scan(expected.column_names).to_pylist() == expected.to_pylist()


def test_a_large_protobuf_file_is_read_in_pieces(store, monkeypatch):
    monkeypatch.setattr(files, "_PIECE_BYTES", 10)
    Path("a.binpb").write_bytes(b"".join(BODIES))
    assert [r.body for r in files.read_requests(Path("a.binpb")) if r.body] == BODIES


@pytest.mark.parametrize(
    ("name", "content", "says"),
    [
        ("a.jsonl", f"{LINES[0]}\n\n{{oops}}".encode(), r"a.jsonl, line 3: Not valid JSON"),
        ("a.json", b'\n{\n "resourceSpans": [\n }', r"a.json: Not valid JSON: .* line 4 column 2"),
        (
            "a.jsonl",
            f'{LINES[0]}\n{{"resourceSpans": [5]}}'.encode(),
            r"line 2: .*resourceSpans\[0\]",
        ),
        ("rows.json", b'[{"input": "q"}]', "rows.json, line 1: Not OTLP traces or logs"),
        ("a.binpb", BODIES[0][:-1], "a.binpb.*cut off"),
        ("a.binpb", b"plain text\n", "a.binpb: Not OTLP traces in protobuf"),
        ("unnamed-logs.binpb", samples.full_logs().SerializeToString(), r"\*\.logs\.binpb"),
        ("a.json.gz", gzip.compress(LINES[0].encode())[:-9], "Cannot read a.json.gz"),
        ("trace.json", b'{"traceId": "a", "spans": {"b": {}}}', "Genkit trace has no 'traceId'"),
    ],
    ids=range(9),
)
def test_a_malformed_file_names_the_place(store, name, content, says):
    Path(name).write_bytes(content)
    with pytest.raises(UsageError, match=says):
        import_files(store, [name])


def test_a_missing_file_makes_no_store():
    assert "absent.binpb does not exist" in tracegrade("import", "absent.binpb", expect=2).stderr
    assert not Path(".tracegrade").exists()


@pytest.mark.parametrize("named", [".", ".genkit", ".genkit/traces"])
def test_a_genkit_folder_gives_what_its_otlp_export_gives(store, tmp_path, named):
    shutil.copytree(DOT_GENKIT, ".genkit")
    Path("package.json").write_text('{"name": "app"}')
    assert import_files(store, [named]).spans == 9
    sent = load_traces(tmp_path / "otlp", "genkit-js").spans.scan().to_pylist()
    by_id = {row["span_id"]: row for row in sent}
    same = ("trace_id", "parent_span_id", "name", "kind", "status", "status_message", "attributes")
    for row in store.spans.scan().to_pylist():
        other = by_id[row["span_id"]]
        assert [row[name] for name in same] == [other[name] for name in same]
        assert abs(row["end_time_ns"] - other["end_time_ns"]) < 1000
        events = [[(e["name"], e["attributes"]) for e in one["events"]] for one in (row, other)]
        assert events[0] == events[1]


def test_a_folder_may_hold_other_json_beside_its_requests(store):
    done = import_files(store, [TRACES / "google-adk"])
    assert (done.spans, done.logs) == (26, 10)
    (problem,) = done.problems
    assert "expected.json: Not OTLP" in problem


def test_the_commands(tmp_path):
    Path("otel-config.yaml").write_text("redaction: {patterns: [Grüße]}")
    Path("more.binpb").write_bytes(otlp.request([otlp.span(1, 1, "Grüße"), otlp.span(0, 1)]))
    sent = [*capture_files("google-adk"), "more.binpb"]
    said = tracegrade("import", *sent, *sent).stderr.splitlines()
    assert said[0].startswith("more.binpb: 1 span was rejected: the trace_id is missing")
    assert said[-1] == "Imported 27 spans and 10 log records; 37 already stored; 2 rejected."

    said = tracegrade("export", "--output", "out/all.jsonl.gz").stderr
    assert said.endswith("10 log records to out/all.jsonl.gz and out/all.logs.jsonl.gz.\n")
    assert import_files(tmp_path / "copy", ["out"]).logs == 10
    (line,) = tracegrade("export", "--trace", otlp.trace_hex(1)).stdout.splitlines()
    assert json.loads(line)["resourceSpans"][0]["scopeSpans"][0]["spans"][0]["name"] == "[REDACTED]"


def test_export_picks_whole_traces(store):
    label = {"tracegrade.label": "canary"}
    spans = [
        otlp.span(1, 1, attributes=label),
        otlp.span(1, 2, parent=1),
        otlp.span(2, 1, at_ms=9e6),
    ]
    ingest(store, [otlp.request(spans)])
    ingest(store, [samples.logs("a", trace_id=(1).to_bytes(16)), samples.logs("b")], signal="logs")
    between = "2026-09-21T15:00"
    picks = [{"label": "canary"}, {"since": between}, {"until": between}, {"since": "1s"}, {}]
    counts = [(done.spans, done.logs) for done in (export(store, "a.json", **p) for p in picks)]
    assert counts == [(2, 1), (1, 0), (2, 1), (0, 0), (3, 2)]
    with pytest.raises(UsageError, match="Did you mean 'canary'"):
        export(store, "a.json", label="canery")
    with pytest.raises(UsageError, match="no trace abc"):
        export(store, "a.json", trace_ids=["abc"])


def test_export_writes_a_span_once_and_finished_if_it_is(store):
    ingest(store, [otlp.request([otlp.span(1, n, ms=None) for n in (1, 2)])])
    ingest(store, [otlp.request([otlp.span(1, 1)])])
    export(store, "a.binpb")
    rows = decode([Path("a.binpb").read_bytes()]).sort_by("span_id")
    assert rows["end_time"].is_valid().to_pylist() == [True, False]


def test_equal_log_records_stay_in_one_exported_request(store, monkeypatch):
    monkeypatch.setattr(exporting, "_RECORDS_A_REQUEST", 2)
    monkeypatch.setattr(exporting, "_LOGS_SORTED_AT_ONCE", 4)
    ingest(
        store, [samples.logs("la", "la", "la", time_unix_nano=n) for n in (3, 1, 2)], signal="logs"
    )
    assert import_files("copy", export(store, "a.jsonl").files).logs == 9


def test_export_refuses_an_unknown_format_and_a_missing_store(store):
    with pytest.raises(UsageError, match=r"must end in \.jsonl"):
        export(store, "spans.csv")
    with pytest.raises(UsageError, match="no store"):
        export("absent", "spans.jsonl")
    assert len(Store.open(store).spans.scan()) == 0 and not list(Path().glob("spans*"))
