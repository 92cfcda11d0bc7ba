"""The row: what extractors make of a trace, and what metrics score."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(slots=True)
class Row:
    """One test case. None means absent or unknown; 0, False, "" and [] are values."""

    test_case_id: str
    input: Any = None
    output: Any = None
    context: list[Any] | None = None
    reference: Any = None
    error: str | None = None
    trace_ids: list[str] = field(default_factory=list)
    #: `{name, input, output}` for each tool call, in the order the model asked for them.
    tools: list[dict[str, Any]] | None = None
    #: `{role, content}` for each turn of the last model call, its reply included.
    messages: list[dict[str, Any]] | None = None
    #: `durationMs`, `inputTokens`, `outputTokens` and `costUsd`, each None when unknown.
    usage: dict[str, Any] | None = None
    warnings: list[str] = field(default_factory=list)
    #: Other keys of a row in a user's file, handed on to exports untouched.
    extra: dict[str, Any] = field(default_factory=dict)

    @property
    def trace_id(self) -> str | None:
        return self.trace_ids[0] if self.trace_ids else None

    def to_dict(self) -> dict[str, Any]:
        """The row in Genkit's file format, which demands a list even for unknown context."""
        record: dict[str, Any] = {"testCaseId": self.test_case_id, "input": self.input}
        if self.error is None or self.output is not None:
            record["output"] = self.output
        record["context"] = self.context or []
        if self.context is None:
            record["contextKnown"] = False
        record["traceIds"] = self.trace_ids
        for name in _OPTIONAL_FIELDS:
            value = getattr(self, name)
            if value is not None:
                record[name] = value
        if self.warnings:
            record["warnings"] = self.warnings
        record.update(self.extra)
        return record

    @classmethod
    def from_dict(cls, record: dict[str, Any]) -> "Row":
        """The inverse of `to_dict`, for a record whose shape has been checked."""
        return cls(
            test_case_id=record["testCaseId"],
            input=record.get("input"),
            output=record.get("output"),
            context=None if record.get("contextKnown") is False else record.get("context"),
            trace_ids=record.get("traceIds") or [],
            warnings=record.get("warnings") or [],
            extra={key: value for key, value in record.items() if key not in ROW_KEYS},
            **{name: record.get(name) for name in _OPTIONAL_FIELDS},
        )


_OPTIONAL_FIELDS = ("reference", "error", "tools", "messages", "usage")

ROW_KEYS = frozenset(
    {"testCaseId", "input", "output", "context", "contextKnown", "traceIds", "warnings"}
).union(_OPTIONAL_FIELDS)
