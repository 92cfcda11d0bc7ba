"""What a model answered."""

import re
from dataclasses import dataclass, field
from typing import Any, Generic, Literal

from typing_extensions import TypeVar

from tracegrade import jsontext
from tracegrade.models.request import Message, Part, ToolRequest

OutputT = TypeVar("OutputT", default=Any)
FinishReason = Literal["stop", "length", "blocked", "other"]

_FENCED = re.compile(r"```[a-zA-Z]*(.*)```", re.DOTALL)


@dataclass(slots=True)
class Usage:
    """Token counts; None is unknown. Input includes cached tokens, and output reasoning ones."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_input_tokens: int | None = None
    reasoning_tokens: int | None = None


@dataclass
class GenerateResponse(Generic[OutputT]):
    text: str = ""
    tool_requests: list[ToolRequest] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    finish_reason: FinishReason = "stop"
    #: The provider's own words for a reply that did not end normally.
    finish_message: str | None = None
    #: The model that answered, as the provider names it.
    model: str | None = None
    id: str | None = None
    #: The reply part by part, if it holds more than text and tool requests, such as reasoning.
    parts: list[Part] | None = field(default=None, repr=False)
    #: Set by `generate`: the reply parsed as its `output=` type.
    output: OutputT = None  # type: ignore[assignment]
    #: Set by `generate`: the conversation so far, this reply included, to pass to the next call.
    messages: list[Message] = field(default_factory=list, repr=False)

    @classmethod
    def of_parts(cls, parts: list[Part], **details: Any) -> "GenerateResponse":
        return GenerateResponse(
            text="".join(part.text or "" for part in parts),
            tool_requests=[part.tool_request for part in parts if part.tool_request],
            parts=parts,
            **details,
        )

    @property
    def message(self) -> Message:
        if self.parts is not None:
            return Message(role="model", content=self.parts)
        said = [Part(text=self.text)] if self.text or not self.tool_requests else []
        return Message(
            role="model", content=said + [Part(tool_request=call) for call in self.tool_requests]
        )


def parse_json_reply(text: str) -> Any:
    """The JSON in a reply, also in a code fence or after a `<think>` block. Raises ValueError."""
    try:
        return jsontext.loads(text)
    except ValueError:
        _, thought, answer = text.partition("</think>")
        if not thought and text.lstrip().startswith("<think>"):
            raise ValueError("the reply ends inside its <think> block") from None
        answer = answer if thought else text
    try:
        return jsontext.loads(answer)
    except ValueError:
        if fenced := _FENCED.search(answer):
            return jsontext.loads(fenced[1])
        raise
