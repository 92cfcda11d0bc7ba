"""Which web pages may send. By default none: a browser would let any page post to localhost."""

from fnmatch import fnmatchcase

from tracegrade.collector.config import Cors
from tracegrade.collector.refusals import ForbiddenError

_ALWAYS_ALLOWED = ("content-type", "content-encoding", "authorization")


def cors_headers(cors: Cors, origin: str, requested_headers: str) -> dict[str, str]:
    """The headers for a reply or a preflight. Raises ForbiddenError for any other origin."""
    patterns = (allowed.lower().rstrip("/").replace("[", "[[]") for allowed in cors.allowed_origins)
    if not any(fnmatchcase(origin.lower(), pattern) for pattern in patterns):
        raise ForbiddenError(
            f"Pages from {origin[:100]!r} may not send here. "
            "To allow them, see cors.allowed_origins in otel-config.yaml."
        )
    allowed = [*_ALWAYS_ALLOWED, *cors.allowed_headers]
    headers = {
        "access-control-allow-origin": origin,
        "access-control-allow-credentials": "true",
        "access-control-allow-methods": "POST",
        "access-control-allow-headers": requested_headers if "*" in allowed else ", ".join(allowed),
        "access-control-expose-headers": "retry-after",
        "vary": "origin",
    }
    if cors.max_age:
        headers["access-control-max-age"] = str(cors.max_age)
    return headers
