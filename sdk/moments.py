"""Times and durations as people type them."""

import re
from datetime import UTC, datetime, timedelta

from tracegrade.errors import UsageError

_UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_PART = r"(\d+(?:\.\d+)?) ?(ms|s|m|h|d|w)"


def parse_duration(text: str) -> timedelta:
    """Read `200ms`, `15m`, `1h30m` or `7d`."""
    if not re.fullmatch(f"(?:{_PART} ?)+", text.strip()):
        raise UsageError(f"{text!r} is not a duration. Write it like 30s, 15m, 1h30m or 7d.")
    seconds = sum(float(count) * _UNIT_SECONDS[unit] for count, unit in re.findall(_PART, text))
    if seconds > 1000 * 365 * _UNIT_SECONDS["d"]:
        raise UsageError(f"{text!r} is longer than a thousand years.")
    return timedelta(seconds=seconds)


def parse_moment(moment: str | datetime) -> datetime:
    """Read an ISO 8601 time, in UTC unless it names a zone, or a duration that means "ago"."""
    if isinstance(moment, str):
        try:
            moment = datetime.fromisoformat(moment.strip())
        except ValueError:
            if not re.match(_PART, str(moment).strip()):
                raise UsageError(
                    f"{moment!r} is not a time. Write an age such as 15m, 2h or 7d, "
                    "or a date such as 2027-01-31 or 2027-01-31T09:00+01:00."
                ) from None
            return datetime.now(UTC) - parse_duration(str(moment))
    try:
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except OverflowError:
        raise UsageError(f"{moment.isoformat()} is outside the years 1 to 9999 in UTC.") from None
