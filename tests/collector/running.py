"""A collector in this process, and ways to talk to it."""

import itertools
import time
from contextlib import contextmanager

import grpc
import pyarrow.compute as pc
import yaml
from google.rpc.status_pb2 import Status

from tests.support import otlp
from tests.support.collector import post
from tracegrade.collector import Collector, load_config

JSON = {"Content-Type": "application/json"}
SERVICES = {
    "traces": "trace.v1.TraceService",
    "logs": "logs.v1.LogsService",
    "metrics": "metrics.v1.MetricsService",
}

#: Tests that share a store each take traces of their own.
new_trace = itertools.count(1000).__next__


@contextmanager
def collector_in(folder, *, http=None, grpc=None, **sections):
    """On free ports. `http` and `grpc` are those protocols' settings."""
    protocols = {"http": http, "grpc": grpc}
    settings = {"receivers": {"otlp": {"protocols": protocols}}, "store": "store", **sections}
    (path := folder / "settings.yaml").write_text(yaml.safe_dump(settings))
    with Collector(load_config(path, http="127.0.0.1:0", grpc="127.0.0.1:0")) as collector:
        yield collector


def one_span(trace=None, **attributes):
    return otlp.request([otlp.span(trace or new_trace(), 1, attributes=attributes)])


def spans_of(collector, trace):
    where = pc.field("trace_id") == otlp.trace_hex(trace)
    return collector.store.spans.scan(where=where).sort_by("span_id").to_pylist()


def call(address, body, *, signal="traces", credentials=None, **options):
    channel = (
        grpc.secure_channel(address, credentials) if credentials else grpc.insecure_channel(address)
    )
    with channel:
        export = channel.unary_unary(f"/opentelemetry.proto.collector.{SERVICES[signal]}/Export")
        return export(body, timeout=60, **options)


def failed_call(address, body, **options):
    try:
        call(address, body, **options)
    except grpc.RpcError as error:
        return error
    raise AssertionError("the call succeeded")


def message_of(reply):
    return Status.FromString(reply.body).message


def counted(url):
    """The samples of /metrics, by name with labels."""
    lines = post(url, None, path="/metrics", method="GET").body.decode().splitlines()
    samples = (line.rpartition(" ") for line in lines if not line.startswith("#"))
    return {name.removeprefix("tracegrade_"): float(value) for name, _, value in samples}


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
