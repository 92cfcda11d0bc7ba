"""Tell from a provider's exception what a caller should do about it."""

import re
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from tracegrade import jsontext
from tracegrade.retry_after import seconds_to_wait


class FailureKind(StrEnum):
    RATE_LIMIT = "rate limit"
    QUOTA_SPENT = "quota spent"
    BAD_KEY = "bad key"
    UNKNOWN_MODEL = "unknown model"
    CONTEXT_TOO_LONG = "context too long"
    UNSUPPORTED_PARAMETER = "unsupported parameter"
    TRANSIENT = "transient"
    OTHER = "other"


@dataclass(frozen=True, slots=True)
class Failure:
    kind: FailureKind
    message: str
    #: Seconds that the server asked the caller to wait.
    retry_after: float | None = None
    #: The refused key of the request's config, in camel case, or "output" for its schema.
    parameter: str | None = None

    @property
    def is_retryable(self) -> bool:
        return self.kind in (FailureKind.RATE_LIMIT, FailureKind.TRANSIENT)


def _pattern(alternatives: str) -> re.Pattern[str]:
    return re.compile(alternatives, re.IGNORECASE)


_SPENT = _pattern(r"insufficient_quota|per[ _-]?day|daily (quota|limit)|billing_hard_limit")
_BAD_KEY = _pattern(r"api_key_invalid|invalid_api_key|api key (not valid|expired)")
_TOO_LONG = _pattern(
    r"context[ _](length|size|window)|maximum number of tokens|input token count"
    r"|(prompt|input|request) (is )?too (long|large)|string_above_max_length"
)
_NO_MODEL = _pattern(r"model_not_found|(invalid|unknown) model|not a valid model")
_REFUSED = _pattern(
    r"unsupported|not (\w+ )?(support|allowed|enabled|permitted|available)|unavailable"
    r"|unrecognized|unknown (name|parameter|field)|deprecated|must be one of|invalid schema"
)
_PARAMETERS = {
    "temperature": _pattern(r"temperature"),
    "topP": _pattern(r"\btop_?p\b"),
    "topK": _pattern(r"\btop_?k\b"),
    "maxOutputTokens": _pattern(r"max_?(completion_?|output_?)?tokens"),
    "stopSequences": _pattern(r"stop_?sequences|['\"`]stop['\"`]"),
    "seed": _pattern(r"\bseed\b"),
    "reasoningEffort": _pattern(r"reasoning[_.]effort"),
    "thinkingConfig": _pattern(r"thinking"),
    "output": _pattern(r"response_?(format|(json_?)?schema|mime_?type)|json[_ ](schema|mode)"),
}
_SPOKEN_DELAY = _pattern(r"(?:try again|retry) (?:in|after) (\d+(?:\.\d+)?) ?(ms|s)")

# Named, not imported: the classifier must not load every client library.
_CONNECTION_ERRORS = {
    "APIConnectionError",
    "ClientConnectionError",
    "ClientPayloadError",
    "ConnectionError",
    "TimeoutError",
    "TransportError",
}
_CREDENTIAL_ERRORS = {"DefaultCredentialsError", "RefreshError"}


def classify_failure(error: BaseException) -> Failure:
    """Classify an exception of google-genai, openai, or any client that has `status_code`."""
    body = getattr(error, "body", None) or getattr(error, "details", None)
    body = body.get("error", body) if isinstance(body, dict) else body
    detail = body if isinstance(body, dict) else {}
    said = str(detail.get("message") or error) or type(error).__name__
    codes = (getattr(error, "status_code", None), getattr(error, "code", None))
    status = next((code for code in codes if isinstance(code, int) and code >= 400), None)
    if status is None:
        return Failure(_kind_without_status(error, detail), said)
    message = f"HTTP {status}: {said}"
    kind = _kind(status, f"{said} {jsontext.dumps(detail)}")
    if kind is FailureKind.OTHER and _REFUSED.search(f"{said} {detail.get('code')}"):
        for text in (str(detail.get("param")), said):
            if name := next((n for n, found in _PARAMETERS.items() if found.search(text)), None):
                return Failure(FailureKind.UNSUPPORTED_PARAMETER, message, parameter=name)
    return Failure(kind, message, _delay(error, detail, said))


def _kind_without_status(error: BaseException, detail: dict[str, Any]) -> FailureKind:
    ancestry = {ancestor.__name__ for ancestor in type(error).__mro__}
    if ancestry & _CONNECTION_ERRORS or detail.get("type") == "server_error":
        return FailureKind.TRANSIENT
    return FailureKind.BAD_KEY if ancestry & _CREDENTIAL_ERRORS else FailureKind.OTHER


def _kind(status: int, text: str) -> FailureKind:
    if status in (401, 403) or _BAD_KEY.search(text):
        return FailureKind.BAD_KEY
    # A daily quota can come with a delay of seconds, which no retry would honour usefully.
    if status == 402 or (status == 429 and _SPENT.search(text)):
        return FailureKind.QUOTA_SPENT
    if status == 429:
        # OpenAI's words for one request that is larger than a whole minute's allowance.
        too_large = "Request too large" in text
        return FailureKind.CONTEXT_TOO_LONG if too_large else FailureKind.RATE_LIMIT
    if status == 413 or _TOO_LONG.search(text):
        return FailureKind.CONTEXT_TOO_LONG
    if status == 404 or _NO_MODEL.search(text):
        return FailureKind.UNKNOWN_MODEL
    if status in (408, 409, 499) or (status >= 500 and status != 501):
        return FailureKind.TRANSIENT
    return FailureKind.OTHER


def _delay(error: BaseException, detail: dict[str, Any], said: str) -> float | None:
    headers = getattr(getattr(error, "response", None), "headers", None) or {}
    if (milliseconds := seconds_to_wait(headers.get("retry-after-ms"))) is not None:
        return milliseconds / 1000
    if (seconds := seconds_to_wait(headers.get("retry-after"))) is not None:
        return seconds
    entries = detail.get("details")
    for entry in entries if isinstance(entries, list) else ():
        if isinstance(entry, dict) and "retryDelay" in entry:
            return seconds_to_wait(str(entry["retryDelay"]).removesuffix("s"))
    if spoken := _SPOKEN_DELAY.search(said):
        return float(spoken[1]) / (1000 if spoken[2] == "ms" else 1)
    return None
