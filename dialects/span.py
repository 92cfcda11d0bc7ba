"""One span, read through its dialect."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Generic, TypeVar

from pydantic_core import from_json

from tracegrade.dialects.columns import Columns
from tracegrade.dialects.dialect import Dialect
from tracegrade.dialects.events import Event
from tracegrade.dialects.flattened import filled, shape_of
from tracegrade.dialects.messages import Message
from tracegrade.dialects.readers import documents_in
from tracegrade.jsontext import parse_or_text

Value = TypeVar("Value")

_JSON_STARTS = frozenset('{["-0123456789tfn \n\r\t')
_STACK = "Traceback (most recent call last):"


class _Column(Generic[Value]):
    """A span's value in the column of the same name."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, span: "Span", owner: type | None = None) -> Value:
        return span._columns[self._name][span._at]


class Span:
    """`input`, `output`, `messages` and `documents` mean the same whichever library wrote it."""

    __slots__ = (
        "_at",
        "_columns",
        "_events",
        "_places",
        "_prompt",
        "_reply",
        "cut_key",
        "dialect",
        "parent",
        "span_id",
        "step",
    )

    def __init__(
        self, columns: Columns, at: int, span_id: str, step: str, dialect: Dialect
    ) -> None:
        self._columns = columns
        self._at = at
        self.span_id = span_id
        #: flow, run, retrieve, generate, tool, embed or other.
        self.step = step
        self.dialect = dialect
        #: None at the top, and where the parent never arrived.
        self.parent: Span | None = None
        #: An attribute that was read and found cut short.
        self.cut_key: str | None = None
        self._places = columns.attributes.layouts[at]
        self._events: list[Event] | None = None
        self._prompt: list[Message] | None = None
        self._reply: list[Message] | None = None

    trace_id = _Column[str]()
    parent_span_id = _Column[str | None]()
    #: The name as it was sent, and without the library's decoration. Either selects the span.
    name = _Column[str]()
    step_name = _Column[str]()
    is_chain = _Column[bool]()
    status = _Column[str]()
    status_message = _Column[str | None]()
    start_time_ns = _Column[int]()
    end_time_ns = _Column[int | None]()
    flags = _Column[int | None]()
    dropped_attributes = _Column[int | None]()
    dropped_events = _Column[int | None]()
    service = _Column[str | None]()
    scope_name = _Column[str | None]()
    label = _Column[str | None]()
    resource_label = _Column[str | None]()
    session_id = _Column[str | None]()
    model = _Column[str | None]()
    #: As this span reports them. A parent may repeat its children's.
    input_tokens = _Column[int | None]()
    output_tokens = _Column[int | None]()

    def __repr__(self) -> str:
        return f"<Span {self.name!r} {self.step} {self.span_id}>"

    def is_named(self, name: str) -> bool:
        return name in (self.step_name, self.name)

    @property
    def start_time(self) -> datetime:
        return datetime.fromtimestamp(self.start_time_ns / 1e9, UTC)

    @property
    def duration_ms(self) -> float | None:
        """None while the span is unfinished, or if its start is missing or after its end."""
        start, end = self.start_time_ns, self.end_time_ns
        return (end - start) / 1e6 if start and end and start <= end else None

    @property
    def error(self) -> str | None:
        """Why the span failed, or None if it did not."""
        if self.status != "error":
            return None
        if self.status_message:
            # Some libraries append the stack, which the exception event has too.
            return self.status_message.partition(_STACK)[0].strip() or self.status_message
        for event in reversed(self.events):
            if message := event.attributes.get("exception.message"):
                return message
        return self.text("error.type") or f"{self.name} failed"

    @property
    def input(self) -> Any:
        return self.dialect.input(self)

    @property
    def output(self) -> Any:
        return self.dialect.output(self)

    @property
    def prompt(self) -> list[Message]:
        """The messages that a model was sent."""
        if self._prompt is None:
            self._prompt = self.dialect.prompt(self) or []
        return self._prompt

    @property
    def reply(self) -> list[Message]:
        if self._reply is None:
            self._reply = self.dialect.reply(self) or []
        return self._reply

    @property
    def messages(self) -> list[Message]:
        return self.prompt + self.reply

    @property
    def tool_calls(self) -> list[dict[str, Any]]:
        """`{id, name, input}` for each tool call that the reply asks for."""
        return [call for message in self.reply for call in message.get("toolCalls", ())]

    @property
    def documents(self) -> list[Any] | None:
        """What a retriever found, as recorded. None for other steps, or if it was not recorded."""
        if self.step != "retrieve":
            return None
        read = self.dialect.documents
        return read(self) if read else documents_in(self.dialect.output(self))

    @property
    def events(self) -> list[Event]:
        """Span events, then log records."""
        if self._events is None:
            self._events = self._columns.events.of(self._at)
        return self._events

    @property
    def attributes(self) -> dict[str, str]:
        """Text as it was sent, and any other value as JSON."""
        return self._columns.attributes.whole(self._at)

    @property
    def resource(self) -> dict[str, str]:
        return self._columns.resources.whole(self._at)

    def text(self, key: str) -> str | None:
        """One attribute, or None."""
        if key not in self._places:
            return None
        maps = self._columns.attributes
        place, starts = maps.firsts[self._at] + self._places[key], maps.starts
        return str(maps.text[starts[place] : starts[place + 1]], "utf-8")

    def json(self, key: str) -> Any:
        """One attribute parsed as JSON, or as text if it is not JSON, or None."""
        if key not in self._places:
            return None
        text = self.text(key) or ""
        if text and text[0] not in _JSON_STARTS:
            return text
        try:
            return from_json(text, cache_strings="keys")
        except ValueError as error:
            return self._salvaged(key, text, is_cut=str(error).startswith("EOF"))

    def nested(self, prefix: str, without: tuple[str, ...] = ()) -> Any:
        """Keys such as `prefix.0.role` as lists and objects of text. None if there are none.

        Levels that are named in `without` are left out.
        """
        columns, key = self._columns, (id(self._places), prefix, without)
        if key not in columns.shapes:
            columns.shapes[key] = shape_of(self._places, prefix, without)
        if (shape := columns.shapes[key]) is None:
            return None
        maps = columns.attributes
        return filled(shape, maps.text, maps.starts, maps.firsts[self._at])

    def _salvaged(self, key: str, text: str, *, is_cut: bool) -> Any:
        """What is left of JSON that an attribute length limit cut short, or else the text."""
        if is_cut and text.startswith(('{"', '[{"', '["', '"')):
            with suppress(ValueError):
                value = from_json(text, allow_partial="trailing-strings")
                self.cut_key = key
                return value
        return parse_or_text(text) if "\\u" in text else text  # half a surrogate pair
