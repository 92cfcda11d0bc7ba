"""Why a request was not stored. Each transport turns these into its own status codes."""

from typing import Self

from google.rpc import code_pb2, status_pb2
from google.rpc.error_details_pb2 import RetryInfo

from tracegrade.errors import UsageError

_HEADERS_BY_STATUS = {
    401: {"www-authenticate": "Bearer"},
    405: {"allow": "POST"},
    408: {"connection": "close"},
}


class RefusalError(UsageError):
    http_status: int
    #: The name of a `grpc.StatusCode`, which is also that of a `google.rpc.Code`.
    grpc_status: str
    #: The label under which /metrics counts it.
    reason: str
    #: Seconds after which the sender should try again; None if that would not help.
    retry_after: int | None = None

    @property
    def http_headers(self) -> dict[str, str]:
        retry = {"retry-after": str(self.retry_after)} if self.retry_after else {}
        return _HEADERS_BY_STATUS.get(self.http_status, retry)

    def detached(self) -> Self:
        """A copy to keep. One that was raised holds its frames, and the request's body in them."""
        return type(self)(*self.args)

    def as_status(self) -> status_pb2.Status:
        status = status_pb2.Status(code=code_pb2.Code.Value(self.grpc_status), message=str(self))
        if self.retry_after:
            status.details.add().Pack(RetryInfo(retry_delay={"seconds": self.retry_after}))
        return status


class MalformedError(RefusalError):
    http_status, grpc_status, reason = 400, "INVALID_ARGUMENT", "malformed"


class UnauthenticatedError(RefusalError):
    http_status, grpc_status, reason = 401, "UNAUTHENTICATED", "unauthenticated"


class ForbiddenError(RefusalError):
    http_status, grpc_status, reason = 403, "PERMISSION_DENIED", "forbidden"


class NotFoundError(RefusalError):
    http_status, grpc_status, reason = 404, "NOT_FOUND", "not_found"


class WrongMethodError(RefusalError):
    http_status, grpc_status, reason = 405, "UNIMPLEMENTED", "unsupported"


class TooSlowError(RefusalError):
    http_status, grpc_status, reason = 408, "DEADLINE_EXCEEDED", "too_slow"


class TooLargeError(RefusalError):
    http_status, grpc_status, reason = 413, "RESOURCE_EXHAUSTED", "too_large"


class UnsupportedError(RefusalError):
    http_status, grpc_status, reason = 415, "INVALID_ARGUMENT", "unsupported"


class OverloadedError(RefusalError):
    # Not 429, which some exporters do not retry.
    http_status, grpc_status, reason, retry_after = 503, "UNAVAILABLE", "overloaded", 1


class NotCommittedError(RefusalError):
    http_status, grpc_status, reason, retry_after = 503, "UNAVAILABLE", "commit_failed", 1
