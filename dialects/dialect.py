"""What a dialect is: a table of where one library puts what."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

from tracegrade.errors import UnknownNameError

if TYPE_CHECKING:
    from tracegrade.dialects.span import Span

#: The step of each kind of span. A chain (or agent) stands in for a flow where none is marked.
STEP_OF_KIND = {
    "flow": "flow",
    "chain": "run",
    "run": "run",
    "retrieve": "retrieve",
    "generate": "generate",
    "tool": "tool",
    "embed": "embed",
    "evaluator": "other",
    "other": "other",
}

#: An attribute's key, or `(key, *path)` for a place inside the JSON that the attribute holds.
Key: TypeAlias = str | tuple[str, ...]

#: Reads one thing from a span. None means that it was not recorded.
Reader: TypeAlias = Callable[["Span"], Any]


def nothing(span: "Span") -> None:
    return None


@dataclass(frozen=True)
class Rule:
    """A span with the attribute `key` is of the kind that `kinds` gives for its value."""

    key: str
    kinds: Mapping[str, str] = field(default_factory=dict)
    #: The kind for any other value. With None, other values are left to later rules.
    otherwise: str | None = None
    #: The span must also have all of these attributes, and none of those.
    having: Sequence[str] = ()
    lacking: Sequence[str] = ()
    #: How the name and the version of its instrumentation scope must begin.
    scope: str = ""
    version: str = ""

    def __post_init__(self) -> None:
        for kind in (*self.kinds.values(), self.otherwise or "other"):
            if kind not in STEP_OF_KIND:
                raise UnknownNameError("kind of span", kind, STEP_OF_KIND)


@dataclass(frozen=True, kw_only=True, eq=False)
class Dialect:
    """Of several keys for one fact, the first that a span has is used."""

    name: str
    rules: Sequence[Rule]

    #: Where each kind of span has its name, if the span's own is decorated.
    names: Mapping[str, Sequence[Key]] = field(default_factory=dict)
    model: Sequence[Key] = ()
    provider: Sequence[Key] = ()
    response_id: Sequence[Key] = ()
    input_tokens: Sequence[Key] = ()
    output_tokens: Sequence[Key] = ()
    cached_input_tokens: Sequence[Key] = ()
    cache_write_tokens: Sequence[Key] = ()
    #: For a library that counts the cache apart from the input, or thinking apart from the output.
    uncached_input_tokens: Sequence[Key] = ()
    thinking_tokens: Sequence[Key] = ()
    #: Attributes whose presence shows that the counts cover only part of what was served.
    partial_usage: Sequence[str] = ()
    #: These two are looked for on every span, since apps also put them on spans of their own.
    label: Sequence[str] = ()
    session: Sequence[str] = ()

    #: The app's own values, with the library's wrapping taken off.
    input: Reader = nothing
    output: Reader = nothing
    #: The library records every value, so one that is missing was none and is not looked for.
    records_all_values: bool = False
    #: What a model was sent and what it answered, as `read_messages` returns them.
    prompt: Reader = nothing
    reply: Reader = nothing
    #: A retriever's documents, as a list. By default they are looked for in its output.
    documents: Reader | None = None
    #: The id by which a model asked for the call that a tool span records.
    tool_call_id: Sequence[str] = ()
    #: The attribute that holds the output, if text there is unquoted and may pass for JSON.
    unquoted_output: str | None = None
    #: Sentences on what the library is known to have left out of a span.
    caveats: Reader = nothing
