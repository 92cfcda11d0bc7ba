"""Read a collector's reply, which is the same message over HTTP and gRPC."""

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from tracegrade.export.backlog import PartlyRejectedError


def check_accepted(reply: bytes) -> None:
    try:
        # The reply to logs has the same fields under other names.
        partial = ExportTraceServiceResponse.FromString(reply).partial_success
    except DecodeError:
        return
    if partial.rejected_spans > 0:
        reason = f"the collector rejected some: {partial.error_message}"
        raise PartlyRejectedError(reason, partial.rejected_spans)
