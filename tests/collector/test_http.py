"""OTLP over HTTP as senders really spell it."""

import base64
import gzip
import json
import zlib
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import (
    ExportMetricsServiceResponse,
)
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from tests.collector import samples
from tests.collector.running import (
    JSON,
    collector_in,
    counted,
    message_of,
    new_trace,
    one_span,
    spans_of,
)
from tests.support import otlp
from tests.support.collector import post
from tracegrade.store import connect


@pytest.fixture(scope="module")
def collector(tmp_path_factory):
    with collector_in(tmp_path_factory.mktemp("http")) as running:
        yield running


def json_request(*spans):
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}).encode()


def json_span(trace, number=1, **fields):
    times = {"startTimeUnixNano": str(otlp.EPOCH_NS), "endTimeUnixNano": otlp.EPOCH_NS + 5}
    return {"traceId": otlp.trace_hex(trace), "spanId": f"{number:016x}", **times, **fields}


def test_a_200_is_visible_to_the_next_query_on_an_older_connection(collector):
    trace = new_trace()
    with connect(collector.store.location) as connection:
        query = f"SELECT count(*) FROM spans WHERE trace_id = '{otlp.trace_hex(trace)}'"
        assert connection.execute(query).fetchone() == (0,)
        reply = post(collector.http_url, one_span(trace))
        assert connection.execute(query).fetchone() == (1,)
    assert (reply.status, reply.body) == (200, b"")
    assert reply.headers["Content-Type"] == "application/x-protobuf"
    assert spans_of(collector, trace)[0]["imported"] is False


def test_snake_case_keys_base64_ids_and_enum_names(collector):
    trace = new_trace()
    span = {
        "trace_id": base64.b64encode(trace.to_bytes(16)).decode(),
        "span_id": base64.b64encode(b"\xfb\xff" * 4).decode(),
        "parent_span_id": base64.urlsafe_b64encode(b"\xfb\xfe" * 4).decode(),
        "kind": "SPAN_KIND_CLIENT",
        "start_time_unix_nano": "1790000000000000001",
        "end_time_unix_nano": 1790000000000000003,
        "status": {"code": "STATUS_CODE_ERROR", "message": None},
        "attributes": [{"key": "a", "value": {"string_value": "b"}}],
        "a field of a later version": {"x": 1},
    }
    body = json.dumps({"resource_spans": [{"scope_spans": [{"spans": [span]}]}]})
    assert post(collector.http_url, body, JSON).status == 200
    (row,) = spans_of(collector, trace)
    assert (row["span_id"], row["parent_span_id"]) == ("fbff" * 4, "fbfe" * 4)
    assert (row["kind"], row["status"], row["attributes"]) == ("client", "error", [("a", "b")])
    assert (row["start_time_ns"], row["end_time_ns"]) == (1790000000000000001, 1790000000000000003)


def test_32_hex_characters_are_hex_in_either_case(collector):
    span = json_span(1, traceId="ABCDEF0123456789" * 2, spanId="ABCDEF0123456789")
    assert post(collector.http_url, json_request(span), JSON).body == b"{}"
    assert spans_of(collector, int("abcdef0123456789" * 2, 16))[0]["span_id"] == "abcdef0123456789"


@pytest.mark.parametrize("value", [{"intValue": "25"}, {"intValue": 25}, {"stringValue": "25"}])
def test_a_token_count_in_any_spelling(collector, value):
    trace = new_trace()
    attributes = [
        {"key": "gen_ai.operation.name", "value": {"stringValue": "chat"}},
        {"key": "gen_ai.usage.input_tokens", "value": value},
    ]
    post(collector.http_url, json_request(json_span(trace, attributes=attributes)), JSON)
    assert spans_of(collector, trace)[0]["input_tokens"] == 25


COMPRESSORS = {
    "identity": bytes,
    "gzip": gzip.compress,
    "GZIP": lambda body: gzip.compress(body[:9]) + gzip.compress(body[9:]),
    "deflate": zlib.compress,
    "zstd": lambda body: pa.compress(body, "zstd", asbytes=True),
}


@pytest.mark.parametrize("is_json", [False, True])
@pytest.mark.parametrize("encoding", COMPRESSORS)
def test_chunked_and_compressed_bodies(collector, encoding, is_json):
    trace = new_trace()
    body = COMPRESSORS[encoding](json_request(json_span(trace)) if is_json else one_span(trace))
    media_type = "application/json" if is_json else "application/x-protobuf"
    headers = {"Content-Type": f"{media_type}; charset=utf-8", "Content-Encoding": encoding}
    reply = post(collector.http_url, iter([body[:7], body[7:]]), headers)
    assert (reply.status, reply.headers["Content-Type"]) == (200, media_type)
    assert reply.body == (b"{}" if is_json else b"")
    assert len(spans_of(collector, trace)) == 1


def test_invalid_utf8_costs_only_its_own_characters(collector):
    trace = new_trace()
    broken = {"text": "a@@b", "key@@": 1, "nested": {"list": ["@@"]}}
    spans = [otlp.span(trace, 1, "name@@", broken), otlp.span(trace, 2, "fine", {"text": "é"})]
    body = otlp.request(spans, resource={"service.name": "s@@"}).replace(b"@@", b"\xff\xfe")
    assert post(collector.http_url, body).body == b""
    mended, fine = spans_of(collector, trace)
    assert (mended["name"], mended["service"]) == ("name\ufffd\ufffd", "s\ufffd\ufffd")
    assert dict(mended["attributes"]) == {
        "text": "a\ufffd\ufffdb",
        "key\ufffd\ufffd": "1",
        "nested": '{"list":["\ufffd\ufffd"]}',
    }
    assert fine["attributes"] == [("text", "é")]


@pytest.mark.parametrize(
    ("sent", "stored"), [(rb"\ud83d", "\ufffd"), (b"\xff", "\ufffd"), (rb"\ud83d\ude00", "😀")]
)
def test_half_a_surrogate_pair_or_a_bad_byte_in_json(collector, sent, stored):
    trace = new_trace()
    body = json_request(json_span(trace, 1, name="a@b"), json_span(trace, 2, name="fine"))
    assert post(collector.http_url, body.replace(b"@", sent), JSON).status == 200
    assert [row["name"] for row in spans_of(collector, trace)] == [f"a{stored}b", "fine"]


@pytest.mark.parametrize("bad_id", [b"", bytes(16), b"too short"])
def test_one_span_of_eight_without_a_trace_id(collector, bad_id):
    trace = new_trace()
    spans = [otlp.span(trace, number) for number in range(1, 9)]
    spans[3].trace_id = bad_id
    reply = post(collector.http_url, otlp.request(spans))
    partial = ExportTraceServiceResponse.FromString(reply.body).partial_success
    assert (reply.status, partial.rejected_spans, len(spans_of(collector, trace))) == (200, 1, 7)
    assert "trace_id" in partial.error_message


def test_a_partial_success_in_json(collector):
    trace = new_trace()
    body = json_request(json_span(trace), json_span(trace, spanId="not an id!"))
    partial = json.loads(post(collector.http_url, body, JSON).body)["partialSuccess"]
    assert partial["rejectedSpans"] == "1" and "span_id" in partial["errorMessage"]
    assert len(spans_of(collector, trace)) == 1


def test_one_span_id_in_two_traces(collector):
    first, second = new_trace(), new_trace()
    post(collector.http_url, otlp.request([otlp.span(first, 5), otlp.span(second, 5)]))
    assert (len(spans_of(collector, first)), len(spans_of(collector, second))) == (1, 1)


def test_a_30_mb_image_is_stored_whole(collector):
    trace, image = new_trace(), base64.b64encode(bytes(range(256)) * 88_000).decode()
    output = json.dumps({"url": f"data:image/png;base64,{image}"})
    assert post(collector.http_url, one_span(trace, output=output)).status == 200
    is_whole = spans_of(collector, trace)[0]["attributes"] == [("output", output)]
    assert is_whole and len(output) > 30e6


@pytest.mark.parametrize(
    ("body", "headers"), [(b"", {}), (b"", JSON), (b"{}", JSON), (b'{"resourceSpans":[]}', JSON)]
)
def test_an_empty_request_succeeds(collector, body, headers):
    assert post(collector.http_url, body, headers).status == 200


@pytest.mark.parametrize(
    ("spoil", "headers"),
    [
        (lambda body: body[:-3], {}),
        (lambda body: body + b"\xff", {}),
        (lambda body: b"xx", {}),
        (lambda body: body + b"\x0a" + b"\xff" * 9 + b"\x01", {}),  # Fuzzing: a panic in ptars.
        (lambda body: body, {"Content-Encoding": "gzip"}),
        (lambda body: gzip.compress(body)[:-4], {"Content-Encoding": "gzip"}),
    ],
)
def test_undecodable_protobuf_gets_400_and_stores_nothing(collector, spoil, headers):
    trace = new_trace()
    reply = post(collector.http_url, spoil(one_span(trace)), headers)
    assert (reply.status, Status.FromString(reply.body).code) == (400, 3)
    assert message_of(reply) and not spans_of(collector, trace)


@pytest.mark.parametrize(
    ("body", "says"),
    [
        (b'{"resourceSpans": [', "line 1 column 19"),
        (b"[]", "the request cannot be an array"),
        (b'{"resourceSpans": {}}', "resourceSpans cannot be an object"),
        (json_request(json_span(1), json_span(1, 2, name=5)), "spans[1].name cannot be 5"),
        (json_request(json_span(1, endTimeUnixNano="-1")), 'endTimeUnixNano cannot be "-1"'),
        (json_request(json_span(1, endTimeUnixNano=1.5)), "endTimeUnixNano cannot be 1.5"),
        (b"[" * 100_000, "recursion limit"),
        (b'{"resourceLogs": []}', "holds logs, but was sent as traces"),
    ],
    ids=range(8),
)
def test_undecodable_json_gets_400_that_names_the_place(collector, body, says):
    reply = post(collector.http_url, body, JSON)
    assert (reply.status, reply.headers["Content-Type"]) == (400, "application/json")
    assert says in json.loads(reply.body)["message"]
    assert not spans_of(collector, 1)


def test_bad_requests_take_no_good_one_of_their_group_with_them(collector):
    traces = [new_trace() for _ in range(48)]
    bodies = [one_span(trace)[: -1 if trace % 5 == 0 else None] for trace in traces]
    with ThreadPoolExecutor(24) as senders:
        replies = list(senders.map(lambda body: post(collector.http_url, body), bodies))
    assert [reply.status for reply in replies] == [200 if trace % 5 else 400 for trace in traces]
    stored = set(collector.store.spans.scan(["trace_id"])["trace_id"].to_pylist())
    assert [otlp.trace_hex(trace) in stored for trace in traces] == [t % 5 > 0 for t in traces]


@pytest.mark.parametrize(
    ("status", "request_"),
    [
        (404, {"path": "/"}),
        (405, {"method": "GET"}),
        (415, {"headers": {"Content-Type": "text/plain"}}),
        (415, {"headers": {**JSON, "Content-Encoding": "br"}}),
    ],
)
def test_other_errors_have_a_status_body(collector, status, request_):
    reply = post(collector.http_url, b"{}", **{"headers": JSON, **request_})
    assert reply.status == status and json.loads(reply.body)["message"]


@pytest.mark.parametrize("path", ["/api/public/otel/v1/traces", "//v1/traces", "/v1/traces/?a=b"])
def test_other_spellings_of_the_path(collector, path):
    trace = new_trace()
    assert post(collector.http_url, one_span(trace), path=path).status == 200
    assert len(spans_of(collector, trace)) == 1


def test_resent_logs_add_nothing_and_equal_chunks_stay_two(collector):
    body = samples.logs("la", "la", "di", trace_id=(9).to_bytes(16))
    as_json = samples.as_json(samples.LogsData.FromString(body))
    assert post(collector.http_url, body, path="/v1/logs").status == 200
    assert post(collector.http_url, as_json, JSON, path="/v1/logs").status == 200
    with connect(collector.store.location) as connection:
        stored = connection.sql(f"SELECT body FROM logs WHERE trace_id = '{otlp.trace_hex(9)}'")
        assert sorted(stored.fetchall()) == [("di",), ("la",), ("la",)]


def test_metrics_get_a_partial_success_so_that_they_are_not_retried(collector):
    reply = post(collector.http_url, samples.metrics().SerializeToString(), path="/v1/metrics")
    partial = ExportMetricsServiceResponse.FromString(reply.body).partial_success
    assert (reply.status, partial.rejected_data_points) == (200, 3)
    assert "not kept" in partial.error_message
    reply = post(collector.http_url, samples.as_json(samples.metrics()), JSON, path="/v1/metrics")
    assert json.loads(reply.body)["partialSuccess"]["rejectedDataPoints"] == "3"


def test_a_span_sent_unfinished_and_then_finished_is_one_finished_span(collector):
    trace = new_trace()
    for ms in (None, 7, None):
        post(collector.http_url, otlp.request([otlp.span(trace, 1, ms=ms)]))
    with connect(collector.store.location) as connection:
        query = f"SELECT duration_ms FROM spans WHERE trace_id = '{otlp.trace_hex(trace)}'"
        assert connection.sql(query).fetchall() == [(7,)]


def test_times_at_the_ends_of_their_range_break_no_query(collector):
    spans = TracesData.FromString(otlp.request([otlp.span(new_trace(), n) for n in (1, 2, 3)]))
    times = [(2**63, 2**63 - 1), (0, 2**64 - 1), (2**64 - 1, 1)]
    for span, (start, end) in zip(spans.resource_spans[0].scope_spans[0].spans, times, strict=True):
        span.start_time_unix_nano, span.end_time_unix_nano = start, end
    assert post(collector.http_url, spans.SerializeToString()).status == 200
    with connect(collector.store.location) as connection:
        for view in ("spans", "traces"):
            assert connection.execute(f"SELECT max(duration_ms) FROM {view}").fetchone()[0]


def test_health_and_metrics(collector):
    url, trace = collector.http_url, new_trace()
    assert post(url, None, path="/healthz", method="GET").status == 200
    before = counted(url)
    for _ in range(2):
        post(url, otlp.request([otlp.span(trace, 1), otlp.span(trace, 2), otlp.span(trace, 0)]))
    post(url, b"\xff")
    after = counted(url)
    expected = {
        'accepted_records_total{signal="traces"}': 2,
        'duplicate_records_total{signal="traces"}': 2,
        'rejected_records_total{signal="traces"}': 2,
        'refused_requests_total{reason="malformed"}': 1,
        "commit_seconds_count": 2,
    }
    assert {name: after[name] - before[name] for name in expected} == expected
    assert after["bytes_in_flight"] == 0


@pytest.mark.parametrize("chunked", [False, True])
def test_an_offer_to_upgrade_to_http2_as_java_makes_loses_no_body(collector, chunked):
    trace = new_trace()
    offer = {
        "Connection": "Upgrade, HTTP2-Settings",
        "Upgrade": "h2c",
        "HTTP2-Settings": "AAEAAEAA",
    }
    body = one_span(trace, text="x" * 300_000)
    assert post(collector.http_url, iter([body]) if chunked else body, offer).status == 200
    assert len(spans_of(collector, trace)) == 1
