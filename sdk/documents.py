"""Documents, and the text of whatever an app uses as context."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tracegrade import jsontext

# Where our documents and those of Genkit, LangChain, LlamaIndex and Haystack keep their text.
_TEXT_FIELDS = ("text", "page_content", "pageContent", "content")


@dataclass(slots=True)
class Document:
    """A passage that a retriever found."""

    text: str
    metadata: dict[str, Any] = field(default_factory=dict)
    id: str | None = None
    score: float | None = None

    @classmethod
    def of(cls, entry: Any) -> "Document":
        """A document from text, a mapping or another library's document."""
        if isinstance(entry, Document):
            return entry
        if isinstance(entry, str):
            return cls(entry)
        if isinstance(entry, tuple) and len(entry) == 2 and isinstance(entry[1], float):
            found = cls.of(entry[0])
            return cls(found.text, found.metadata, found.id, entry[1])
        metadata, key, score = (_field(entry, name) for name in ("metadata", "id", "score"))
        return cls(
            context_text(entry),
            dict(metadata) if isinstance(metadata, Mapping) else {},
            None if key is None else str(key),
            score if isinstance(score, int | float) else None,
        )


def context_text(entry: Any) -> str:
    """The text of a context entry: text itself, a document's text, or else compact JSON."""
    if isinstance(entry, str):
        return entry
    for name in _TEXT_FIELDS:
        content = _field(entry, name)
        if isinstance(content, str):
            return content
        if isinstance(content, list) and content and all(map(_is_part, content)):
            return "\n".join(part["text"] for part in content if part.get("text"))
    return jsontext.dumps(entry)


def _field(entry: Any, name: str) -> Any:
    return entry.get(name) if isinstance(entry, Mapping) else getattr(entry, name, None)


def _is_part(part: Any) -> bool:
    return isinstance(part, dict) and (isinstance(part.get("text"), str) or "media" in part)
