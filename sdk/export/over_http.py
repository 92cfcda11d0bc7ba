"""Send OTLP over HTTP. The stock exporter does not say whether a failure is worth a retry."""

import gzip
import os
import zlib
from urllib.parse import urlsplit

import requests
from google.protobuf.message import DecodeError
from google.rpc.status_pb2 import Status

from tracegrade.export.backlog import TooLargeError, TryLaterError, UnreachableError
from tracegrade.export.destination import Destination
from tracegrade.export.replies import check_accepted
from tracegrade.retry_after import seconds_to_wait

_RETRYABLE = (408, 429, 502, 503, 504)
_BROKEN_CONNECTION = (
    requests.ConnectionError,
    requests.Timeout,
    requests.exceptions.ChunkedEncodingError,
)


class HttpSender:
    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self._sessions: dict[int, requests.Session] = {}
        # Named in logs, so without any password or query.
        address = urlsplit(destination.url)
        self._name = f"{address.scheme}://{address.netloc.rpartition('@')[2]}{address.path}"

    def __call__(self, body: bytes) -> None:
        to = self._destination
        headers = {"content-type": "application/x-protobuf", **to.headers}
        if to.compression in ("gzip", "deflate"):
            body = gzip.compress(body, 1) if to.compression == "gzip" else zlib.compress(body, 1)
            headers["content-encoding"] = to.compression
        try:
            reply = self._session().post(
                to.url,
                body,
                headers=headers,
                timeout=to.timeout,
                verify=to.certificate or True,
                allow_redirects=False,
            )
        except requests.exceptions.InvalidHeader:
            raise ValueError("a header for the collector holds a line break") from None
        except _BROKEN_CONNECTION as error:
            reason = f"{self._name} does not answer ({type(error).__name__})"
            raise UnreachableError(reason) from None
        if 200 <= reply.status_code < 300:
            return check_accepted(reply.content)
        reason = f"{self._name} answered {reply.status_code} {_explanation(reply)}"
        if reply.status_code in _RETRYABLE:
            raise TryLaterError(reason, seconds_to_wait(reply.headers.get("retry-after")))
        raise TooLargeError(reason) if reply.status_code == 413 else ValueError(reason)

    def _session(self) -> requests.Session:
        """This process's own: a forked child must not write to its parent's connection."""
        if os.getpid() not in self._sessions:
            session = self._sessions[os.getpid()] = requests.Session()
            certificate, key = self._destination.client_certificate, self._destination.client_key
            session.cert = (certificate, key) if certificate and key else certificate
        return self._sessions[os.getpid()]


def _explanation(reply: requests.Response) -> str:
    try:
        return Status.FromString(reply.content).message[:300] or reply.reason
    except DecodeError:
        return reply.reason
