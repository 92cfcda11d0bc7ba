"""Which attributes hold the input and output of each kind of step."""

from collections.abc import Mapping, Sequence, Set, ValuesView
from typing import Any

from tracegrade import attributes, jsontext
from tracegrade.documents import Document
from tracegrade.snapshots import Snapshot

Attributes = dict[str, Any]

OPERATION = "gen_ai.operation.name"


class StepFormat:
    """A flow or a plain step: JSON in, JSON out."""

    input_key = attributes.INPUT
    output_key = attributes.OUTPUT

    def __init__(self, kind: str) -> None:
        self.kind = kind

    def opening(self, name: str) -> Attributes:
        """What a sampler sees, and what is left when content is not captured."""
        return {attributes.STEP: self.kind}

    def input(self, value: Any, snapshot: Snapshot) -> Attributes:
        return {self.input_key: snapshot.text(value)}

    def output(self, value: Any, snapshot: Snapshot) -> Attributes:
        return {self.output_key: snapshot.text(value)}

    def chunk(self, value: Any, snapshot: Snapshot) -> Any:
        """A copy of one chunk of a stream, which its reader may go on to change."""
        return snapshot.of(value)

    def whole(self, chunks: list[Any]) -> Any:
        """The output that a stream's chunks add up to."""
        return "".join(chunks) if chunks and all(type(c) is str for c in chunks) else chunks


class _Tool(StepFormat):
    input_key = "gen_ai.tool.call.arguments"
    output_key = "gen_ai.tool.call.result"

    def opening(self, name: str) -> Attributes:
        return {**super().opening(name), OPERATION: "execute_tool", "gen_ai.tool.name": name}


class _Retrieval(StepFormat):
    def opening(self, name: str) -> Attributes:
        return {**super().opening(name), OPERATION: "retrieval"}

    def input(self, value: Any, snapshot: Snapshot) -> Attributes:
        query = snapshot.of(value)
        if isinstance(query, str):
            return {"gen_ai.retrieval.query.text": query}
        recorded = {attributes.INPUT: jsontext.dumps(query)}
        if isinstance(query, dict):
            candidates = [query.get("query"), query.get("text"), *query.values()]
            if (text := next((c for c in candidates if isinstance(c, str)), None)) is not None:
                recorded["gen_ai.retrieval.query.text"] = text
        return recorded

    def output(self, value: Any, snapshot: Snapshot) -> Attributes:
        if isinstance(value, Mapping) and isinstance(value.get("documents"), list):
            value = value["documents"]
            # Chroma gives one list for each of several queries.
            if value and all(isinstance(found, list) for found in value):
                value = [entry for found in value for entry in found]
        if isinstance(value, str) or not isinstance(value, Sequence | Set | ValuesView):
            value = [] if value is None else [value]
        documents = []
        for entry in value:
            if snapshot.is_spent:
                snapshot.was_cut = True
                break
            documents.append(self.chunk(entry, snapshot))
        return {"gen_ai.retrieval.documents": jsontext.dumps(documents)}

    def chunk(self, value: Any, snapshot: Snapshot) -> Any:
        found = Document.of(value, snapshot.text)
        fields = {"id": found.id, "content": found.text, "score": found.score}
        document = {key: snapshot.of(field) for key, field in fields.items() if field is not None}
        if found.metadata:
            document["metadata"] = snapshot.of(found.metadata)
        return document

    def whole(self, chunks: list[Any]) -> Any:
        return chunks


FLOW = StepFormat("flow")
RUN = StepFormat("run")
RETRIEVE = _Retrieval("retrieve")
TOOL = _Tool("tool")
