from functools import lru_cache
from itertools import islice
from typing import Annotated, Any

from pydantic_core import from_json

from tracegrade import jsontext
from tracegrade.metrics import MetricError, Score, metric
from tracegrade.metrics.bounded import run_bounded
from tracegrade.metrics.expectations import as_data, brief, checked_by, expected

_PROBLEMS_SHOWN = 5


@lru_cache(maxsize=256)
def _validator(schema_text: str) -> Any:
    from jsonschema import Draft202012Validator, SchemaError
    from jsonschema.validators import validator_for
    from referencing import Registry

    schema = jsontext.loads(schema_text)
    kind = validator_for(schema, default=Draft202012Validator)
    try:
        kind.check_schema(schema)
    except SchemaError as error:
        raise MetricError(f"The JSON Schema is invalid: {error.message}.") from None
    if schema and not schema.keys() & kind.VALIDATORS.keys():
        raise MetricError(f"{brief(schema)} has no JSON Schema keyword, so anything would pass.")
    # With a registry of its own, the library fetches no `$ref` from the network.
    return kind(schema, registry=Registry(), format_checker=kind.FORMAT_CHECKER)


Schema = Annotated[dict[str, Any], checked_by(lambda schema: _validator(jsontext.dumps(schema)))]


@metric
def json_schema(output: Any, reference: Any = None, schema: Schema | None = None) -> Score | bool:
    """Whether the output, or the JSON that its text spells, fits a JSON Schema."""
    schema = as_data(expected(schema, reference))
    if not isinstance(schema, dict):
        raise MetricError(f"The reference must be a JSON Schema, not {brief(schema)}.")
    schema_text = jsontext.dumps(schema)
    if isinstance(output, str) and schema.get("type") != "string":
        try:
            spelt = from_json(output.encode(errors="replace"), allow_inf_nan=False)
        except ValueError as error:
            if not _allows_text(schema):
                return Score(False, f"The output is not JSON: {error}.")
        else:
            # The answer "42" is text as much as it is JSON.
            may_be_text = _allows_text(schema) and not isinstance(spelt, dict | list)
            if may_be_text and not _problems_in_time(schema_text, output):
                return True
            output = spelt
    found = _problems_in_time(schema_text, output)
    return not found or Score(False, " ".join(found))


def _problems_in_time(schema_text: str, value: Any) -> list[str]:
    if '"pattern' in schema_text:
        return run_bounded("A pattern in the schema", problems, schema_text, value)
    return problems(schema_text, value)


def problems(schema_text: str, value: Any) -> list[str]:
    from referencing.exceptions import Unresolvable

    try:
        errors = list(islice(_validator(schema_text).iter_errors(value), _PROBLEMS_SHOWN))
    except Unresolvable as error:
        raise MetricError(f"The schema's $ref {error.ref!r} is not within it.") from None
    return [f"{error.json_path}: {error.message[:200]}." for error in errors]


def _allows_text(schema: dict[str, Any]) -> bool:
    options = [*schema.get("anyOf", ()), *schema.get("oneOf", ())]
    return (
        "string" in schema.get("type", "")
        or bool(schema.keys() & {"enum", "const"})
        or any(isinstance(option, dict) and _allows_text(option) for option in options)
    )
