"""evals.yaml: the app, the judge, the metrics and the step extractors."""

from pathlib import Path
from typing import Any

from pydantic import Field, model_validator

from tracegrade.apps import load_app
from tracegrade.configfile import Section, read_yaml, validate
from tracegrade.errors import UsageError
from tracegrade.extractors import FlowExtractors, genkit_extractors
from tracegrade.metrics import JudgeSettings, MetricEntry

_USUAL_FILES = (Path("evals.yaml"), Path("evals.yml"))


class Config(Section):
    app: str | None = None
    judge: JudgeSettings = Field(default_factory=lambda: JudgeSettings.model_validate({}))
    metrics: list[MetricEntry] = Field(default_factory=list)
    evaluators: list[FlowExtractors] = Field(default_factory=list)

    @model_validator(mode="before")
    @classmethod
    def _drop_empty_keys(cls, settings: Any) -> Any:
        """A key whose entries are all commented out is as good as absent."""
        return {
            key: value
            for key, value in settings.items()
            if value is not None or key not in cls.model_fields
        }

    def extractors(self) -> list[FlowExtractors]:
        """Those of the nearest genkit-tools.conf.js, then this file's, which win."""
        return [*genkit_extractors(), *self.evaluators]


def load_config(config: Config | str | Path | None = None, *, app: str | None = None) -> Config:
    """Read the named file, or else evals.yaml if there is one, and import the app.

    The file's `app` is found from the file's folder. The `app` given here replaces it.
    """
    if not isinstance(config, Config):
        found = [Path(config)] if config else [path for path in _USUAL_FILES if path.exists()]
        if len(found) > 1:
            raise UsageError("There is both an evals.yaml and an evals.yml. Keep one.")
        config = _read(found[0]) if found else Config()
    if app:
        config = config.model_copy(update={"app": str(app)})
    if config.app:
        load_app(config.app)
    return config


def _read(path: Path) -> Config:
    config = validate(Config, read_yaml(path), str(path))
    if config.app and config.app.endswith(".py"):
        config.app = str(path.parent / config.app)
    return config
