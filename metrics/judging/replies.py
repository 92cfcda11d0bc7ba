"""Read a judge's reply strictly. Whatever does not fit the schema is an error, never a default."""

from typing import Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ValidationError

from tracegrade import jsontext

ReplyT = TypeVar("ReplyT", bound=BaseModel)


def _as_label(value: Any) -> Any:
    return value.strip().lower().replace(" ", "_") if isinstance(value, str) else value


#: For a `Literal` of labels: a server that enforces no schema lets `Supported` through.
ANY_CASE = BeforeValidator(_as_label)


def read_reply(text: str, schema: type[ReplyT]) -> ReplyT:
    from tracegrade.models import parse_json_reply

    return fit(parse_json_reply(text), schema)


def fit(value: Any, schema: type[ReplyT]) -> ReplyT:
    try:
        return schema.model_validate_json(jsontext.dumps(value), strict=True)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"])) or "the reply"
        if problem["type"] == "missing":
            raise ValueError(f"{place} is missing.") from None
        found = jsontext.dumps(problem["input"])[:80]
        raise ValueError(f"{place} is {found}. {problem['msg']}.") from None
