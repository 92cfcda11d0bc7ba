"""A dataset at one version."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from tracegrade.errors import UnknownNameError
from tracegrade.evaluation.files import Example

DatasetType = Literal["flow", "model"]


@dataclass(frozen=True)
class DatasetSettings:
    type: DatasetType = "flow"
    #: The flow or model that the examples are for.
    target: str | None = None
    #: JSON Schemas, for a flow whose code is not at hand or whose references are not outputs.
    input_schema: dict[str, Any] | None = None
    reference_schema: dict[str, Any] | None = None


@dataclass(frozen=True)
class DatasetVersion:
    dataset_id: str
    version: int
    created_at: datetime
    #: What made this version, such as `added 3, changed 1`.
    change: str
    settings: DatasetSettings
    size: int

    def to_dict(self) -> dict[str, Any]:
        return {
            "datasetId": self.dataset_id,
            "version": self.version,
            "size": self.size,
            "type": self.settings.type,
            "target": self.settings.target,
            "inputSchema": self.settings.input_schema,
            "referenceSchema": self.settings.reference_schema,
            "createdAt": self.created_at,
            "change": self.change,
        }


@dataclass(frozen=True)
class Dataset(DatasetVersion):
    examples: list[Example] = field(repr=False)

    def example(self, test_case_id: str) -> Example:
        for example in self.examples:
            if example.test_case_id == test_case_id:
                return example
        known = (example.test_case_id for example in self.examples)
        raise UnknownNameError("example", test_case_id, known, where=f"in {self.dataset_id}")
