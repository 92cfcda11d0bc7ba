from typing import Any, Literal

from tracegrade.metrics import MetricError, Score, metric
from tracegrade.metrics.expectations import brief, comparable, expected
from tracegrade.metrics.words import prose


@metric
def contains(
    output: Any,
    reference: Any = None,
    text: str | list[str] | None = None,
    require: Literal["all", "any", "none"] = "all",
    ignore_case: bool = False,
) -> Score | bool:
    """Whether the output contains a text, or all, any or none of a list of texts."""
    wanted = expected(text, reference)
    parts = wanted if isinstance(wanted, list) else [wanted]
    if not parts or "" in parts:
        raise MetricError("The text to look for is empty, and every output contains that.")
    whole = comparable(output, ignore_case)
    if not isinstance(output, str):
        whole += comparable(f"\n{prose(output)}", ignore_case)  # JSON escapes quotes and newlines.
    found = [part for part in parts if comparable(part, ignore_case) in whole]
    if require == "none":
        return not found or Score(False, f"Found: {', '.join(map(brief, found))}.")
    if len(found) == len(parts) or (found and require == "any"):
        return True
    missing = [part for part in parts if part not in found]
    return Score(False, f"Missing: {', '.join(map(brief, missing))}.")
