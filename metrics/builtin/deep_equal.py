from typing import Any

from tracegrade.metrics import Score, metric
from tracegrade.metrics.expectations import brief


@metric
def deep_equal(output: Any, reference: Any) -> Score | bool:
    """Whether the output is the same JSON value as the reference, types included."""
    difference = first_difference(output, reference)
    return difference is None or Score(False, difference)


def first_difference(found: Any, wanted: Any, path: str = "output") -> str | None:
    """Where two JSON values differ. 1 equals 1.0, as in JSON; it does not equal true."""
    if isinstance(found, dict) and isinstance(wanted, dict):
        if found.keys() != wanted.keys():
            key = next(key for key in (*wanted, *found) if (key in found) != (key in wanted))
            return f"{path}.{key} is {'missing' if key in wanted else 'not expected'}."
        parts = ((found[key], wanted[key], f"{path}.{key}") for key in wanted)
    elif isinstance(found, list | tuple) and isinstance(wanted, list | tuple):
        if len(found) != len(wanted):
            return f"{path} has a length of {len(found)}, not {len(wanted)}."
        parts = ((found[at], wanted[at], f"{path}[{at}]") for at in range(len(wanted)))
    else:
        both_nan = found != found and wanted != wanted
        if both_nan or (found == wanted and isinstance(found, bool) == isinstance(wanted, bool)):
            return None
        return f"{path} is {brief(found)}, not {brief(wanted)}."
    for part in parts:
        if difference := first_difference(*part):
            return difference
    return None
