"""Read the delay that a server asks for."""

import math
import time
from email.utils import parsedate_to_datetime


def seconds_to_wait(header: str | None) -> float | None:
    """The meaning of a Retry-After header, which is a number or a date."""
    if not header:
        return None
    try:
        seconds = float(header)
    except ValueError:
        try:
            seconds = parsedate_to_datetime(header).timestamp() - time.time()
        except ValueError:
            return None
    return max(seconds, 0.0) if math.isfinite(seconds) else None
