"""What a model is asked, in the shape of Genkit's GenerateRequest."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_serializer, field_validator
from pydantic.alias_generators import to_camel, to_snake

from tracegrade import jsontext
from tracegrade.documents import Document
from tracegrade.schemas import adapter_for, json_schema

ToolChoice = Literal["auto", "required", "none"]

#: The `purpose` in the metadata of a part that holds a request's documents.
CONTEXT_PURPOSE = "context"

_SETTING_SYNONYMS = {"max_tokens": "max_output_tokens", "stop": "stop_sequences"}


class _Shape(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel, populate_by_name=True, extra="forbid", defer_build=True
    )

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json", by_alias=True, exclude_defaults=True)


class Media(_Shape):
    #: A `data:` URL, or an address that the provider can fetch.
    url: str
    content_type: str | None = None

    @property
    def inline_type(self) -> str | None:
        """The media type that a `data:` URL states."""
        stated = re.match(r"data:([^;,]+)", self.url)
        return stated[1] if stated else None


class ToolRequest(_Shape):
    name: str
    ref: str | None = None
    input: Any = None


class ToolResponse(_Shape):
    name: str
    ref: str | None = None
    output: Any = None


class Part(_Shape):
    text: str | None = None
    media: Media | None = None
    tool_request: ToolRequest | None = None
    tool_response: ToolResponse | None = None
    data: Any = None
    reasoning: str | None = None
    custom: dict[str, Any] | None = None
    metadata: dict[str, Any] | None = None

    @property
    def shown_text(self) -> str | None:
        """What a model reads of a text or data part."""
        return self.text if self.data is None else jsontext.as_text(self.data)


class Message(_Shape):
    role: Literal["system", "user", "model", "tool"]
    content: list[Part]
    metadata: dict[str, Any] | None = None

    @field_validator("role", mode="before")
    @classmethod
    def _accept_openai_roles(cls, role: Any) -> Any:
        return "model" if role == "assistant" else "system" if role == "developer" else role

    @field_validator("content", mode="before")
    @classmethod
    def _accept_plain_text(cls, content: Any) -> Any:
        parts = content if isinstance(content, list | tuple) else [content]
        return [Part(text=part) if isinstance(part, str) else part for part in parts]

    @property
    def text(self) -> str:
        return "".join(part.shown_text or "" for part in self.content)


class ToolDefinition(_Shape):
    name: str
    description: str = ""
    input_schema: dict[str, Any] | None = None
    output_schema: dict[str, Any] | None = None
    metadata: dict[str, Any] | None = None


class OutputConfig(_Shape):
    format: str | None = None
    json_schema: dict[str, Any] | None = Field(default=None, alias="schema")
    #: False describes the schema in the prompt, for servers that cannot enforce one.
    constrained: bool | None = None
    content_type: str | None = None

    @property
    def is_json(self) -> bool:
        return self.format == "json" or self.json_schema is not None

    @property
    def is_enforced(self) -> bool:
        """Whether any provider can hold its model to the schema; OpenAI can only for objects."""
        return self.constrained is not False and (self.json_schema or {}).get("type") == "object"


class GenerateRequest(_Shape):
    messages: list[Message] = Field(min_length=1)
    config: dict[str, Any] | None = None
    tools: list[ToolDefinition] | None = None
    tool_choice: ToolChoice | None = None
    output: OutputConfig | None = None
    docs: list[Document] = []
    candidates: Literal[1] | None = None

    @classmethod
    def of(cls, value: Any) -> "GenerateRequest":
        """A request from its JSON form, or from a string, which becomes one user message."""
        return build_request(prompt=value) if isinstance(value, str) else cls.model_validate(value)

    @field_validator("docs", mode="before")
    @classmethod
    def _accept_any_documents(cls, docs: Any) -> Any:
        return [Document.of(entry) for entry in docs] if isinstance(docs, list) else docs or []

    @field_serializer("docs")
    def _write_genkit_documents(self, docs: list[Document]) -> list[dict[str, Any]]:
        return [{"content": [{"text": doc.text}], "metadata": doc.metadata} for doc in docs]

    @property
    def prompt(self) -> str:
        """The text of the last user message, without the documents."""
        return next((m.text for m in reversed(self.messages) if m.role == "user"), "")

    def settings(self) -> dict[str, Any]:
        """The config in snake case, under one name for each setting."""
        named = {k if k.islower() else to_snake(k): v for k, v in (self.config or {}).items()}
        return {_SETTING_SYNONYMS.get(k, k): v for k, v in named.items() if v is not None}

    def rendered_messages(self) -> list[Message]:
        """The messages as a hosted model sees them, with the documents and output instructions."""
        messages = list(self.messages)
        if self.docs:
            passages = "".join(f"[{n}] {doc.text}\n\n" for n, doc in enumerate(self.docs, 1))
            context = Part(
                text=f"Use these documents where they help.\n\n{passages}",
                metadata={"purpose": CONTEXT_PURPOSE},
            )
            asked = [at for at, message in enumerate(messages) if message.role == "user"]
            if asked:
                content = [context, *messages[asked[-1]].content]
                messages[asked[-1]] = Message(role="user", content=content)
            else:
                messages.append(Message(role="user", content=[context]))
        if self.output and self.output.is_json and not self.output.is_enforced:
            schema = self.output.json_schema
            fitting = f" that fits this schema: {jsontext.dumps(schema)}" if schema else "."
            instruction = Part(text=f"Reply with nothing but JSON{fitting}")
            messages.insert(0, Message(role="system", content=[instruction]))
        return messages


def build_request(
    *,
    prompt: str | Sequence[str | Part | Mapping[str, Any]] | None = None,
    system: str | None = None,
    messages: Iterable[Message | Mapping[str, Any]] | None = None,
    docs: Iterable[Any] | None = None,
    config: Mapping[str, Any] | None = None,
    tools: Iterable[ToolDefinition] | None = None,
    tool_choice: ToolChoice | None = None,
    output: Any = None,
) -> GenerateRequest:
    """A request from its pieces. `output` is a type, a JSON schema or an OutputConfig."""
    turns: list[Any] = [{"role": "system", "content": system}] if system else []
    turns.extend(messages or ())
    if prompt is not None:
        turns.append({"role": "user", "content": prompt})
    if output is not None and not isinstance(output, OutputConfig):
        schema = output if isinstance(output, dict) else json_schema(adapter_for(output))
        output = {"format": "json", "schema": schema}
    return GenerateRequest.model_validate(
        {
            "messages": turns,
            "config": config,
            "tools": list(tools or ()) or None,
            "toolChoice": tool_choice,
            "output": output,
            "docs": [docs] if isinstance(docs, str | Mapping | Document) else list(docs or ()),
        }
    )
