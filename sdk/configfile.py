"""Read a YAML configuration file into a pydantic model, with errors that name the place."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar, get_args

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from tracegrade.errors import UnknownNameError, UsageError


class Section(BaseModel):
    """Part of a configuration file. An unknown key is an error."""

    model_config = ConfigDict(extra="forbid")


SectionT = TypeVar("SectionT", bound=BaseModel)


class _UniqueKeyLoader(yaml.SafeLoader):
    """PyYAML keeps the last of two equal keys, which would drop a setting without a word."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    problem = f"the key {key.value!r} appears twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return node


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        settings = yaml.load(path.read_bytes(), _UniqueKeyLoader)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = f", line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        raise UsageError(f"{path}{place}: {error.problem}.") from None
    except (yaml.YAMLError, ValueError) as error:
        raise UsageError(f"{path}: {str(error).splitlines()[0]}.") from None
    if settings is not None and not isinstance(settings, dict):
        raise UsageError(f"{path} must hold `key: value` settings at its top level.")
    return settings or {}


def validate(model: type[SectionT], settings: Any, source: str) -> SectionT:
    """Check settings against a model. `source` says in errors where they came from."""
    try:
        return model.model_validate(settings)
    except ValidationError as error:
        problems = error.errors()
    # A misspelt key also makes the right one missing; the misspelling is the cause.
    problem = next((p for p in problems if p["type"] == "extra_forbidden"), problems[0])
    place = [str(part) for part in problem["loc"]]
    if problem["type"] == "extra_forbidden":
        under = f" under {'.'.join(place[:-1])}" if place[:-1] else ""
        known = _keys_at(model, place[:-1])
        raise UnknownNameError("key", place[-1], known, where=f"in {source}{under}")
    message = problem["msg"].removeprefix("Value error, ").rstrip(".")
    raise UsageError(f"{source}: {'.'.join(place)}{': ' if place else ''}{message}.")


def _keys_at(model: type[BaseModel], place: list[str]) -> list[str]:
    fields = _fields([model])
    for part in place:
        if part in fields:
            fields = _fields(list(_models_in(fields[part])))
    return list(fields)


def _fields(models: list[type[BaseModel]]) -> dict[str, Any]:
    return {
        field.alias or name: field.annotation
        for model in models
        for name, field in model.model_fields.items()
    }


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
