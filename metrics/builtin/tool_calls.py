from typing import Any

from tracegrade.metrics import MetricError, Score, Skip, metric
from tracegrade.metrics.expectations import as_data, brief, first_difference
from tracegrade.rows import Row

Call = dict[str, Any]
_INPUT_KEYS = ("input", "arguments", "args")


@metric(needs=["reference"])
def tool_calls(
    row: Row, ordered: bool = True, allow_extra: bool = False, compare_inputs: bool = True
) -> Score | bool:
    """Whether the tools called, and their inputs, are those that the reference lists."""
    listed = as_data(row.reference)
    listed = listed.get("tools") if isinstance(listed, dict) else listed
    if not isinstance(listed, list):
        raise Skip("The reference is not a list of tool calls, and has none under `tools`.")
    # A trace with no tool span called no tool, which must be able to fail.
    if row.tools is None and not row.trace_ids:
        raise Skip("The row has no tools.")
    wanted = [_call(entry, compare_inputs) for entry in listed]
    made = [_call(entry, compare_inputs) for entry in row.tools or []]

    missing, extra = _unpaired(made, wanted)
    if missing:
        return Score(False, f"Not called: {_listing(missing)}. Called: {_listing(made)}.")
    if extra and not allow_extra:
        return Score(False, f"Not expected: {_listing(extra)}.")
    later = iter(made)
    if ordered and not all(any(_fits(call, want) for call in later) for want in wanted):
        return Score(False, f"Called in another order: {_listing(made)}.")
    return True


def _call(entry: Any, with_input: bool) -> Call:
    if isinstance(entry, str):
        return {"name": entry}
    if not isinstance(entry, dict) or not isinstance(entry.get("name"), str):
        raise MetricError(f"A tool call is a name or {{name, input}}, not {brief(entry)}.")
    inputs = [as_data(entry[key]) for key in _INPUT_KEYS if with_input and key in entry]
    return {"name": entry["name"], **({"input": inputs[0]} if inputs else {})}


def _fits(call: Call, want: Call) -> bool:
    if call["name"] != want["name"]:
        return False
    found = {} if call.get("input") is None else call["input"]
    return want.get("input") is None or first_difference(found, want["input"]) is None


def _unpaired(made: list[Call], wanted: list[Call]) -> tuple[list[Call], list[Call]]:
    missing, extra = [], list(made)
    # A bare name fits any call of that tool, so it chooses last.
    for want in sorted(wanted, key=lambda want: want.get("input") is None):
        place = next((place for place, call in enumerate(extra) if _fits(call, want)), None)
        if place is None:
            missing.append(want)
        else:
            del extra[place]
    return missing, extra


def _listing(calls: list[Call]) -> str:
    shown = (
        call["name"] + (f"({brief(call['input'])})" if "input" in call else "") for call in calls
    )
    return ", ".join(shown) or "nothing"
