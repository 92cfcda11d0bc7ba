"""Turn names and the `metrics:` entries of evals.yaml into metrics that are ready to score."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, ConfigDict, FiniteFloat, model_validator

from tracegrade.errors import UnknownNameError, UsageError
from tracegrade.metrics.definition import Metric
from tracegrade.metrics.judging.settings import LOCAL
from tracegrade.metrics.registry import available_metrics
from tracegrade.metrics.signature import ROW_FIELDS

_KEYLESS_DEFAULTS = ("context_overlap", "token_f1")
_JUDGED_DEFAULTS = ("faithfulness", "answer_relevancy", "maliciousness")
# Genkit's own id for the fluency evaluator is misspelt.
_ALIASES = {"vertexai/fleuncy": "vertexai/fluency"}

_log = logging.getLogger(__name__)


class MetricEntry(BaseModel):
    """An entry under `metrics:`. Keys other than these three are the metric's own settings.

    `faithfulness`, `{faithfulness: {threshold: 0.8}}` and `{name: faithfulness, threshold: 0.8}`
    are all entries. With both `name` and `metric`, that metric runs under a name of its own.
    """

    model_config = ConfigDict(extra="allow")

    name: str
    metric: str
    threshold: FiniteFloat | None = None

    @model_validator(mode="before")
    @classmethod
    def _spell_out(cls, entry: Any) -> Any:
        if isinstance(entry, str):
            entry = {"metric": entry}
        if not isinstance(entry, dict):
            raise ValueError("a metric is a name, or a name with its settings")
        first = next(iter(entry), "name")
        if first not in cls.model_fields and entry[first] is None:
            # `- NAME:` with its settings under it, but not indented further.
            entry = {first: {key: value for key, value in entry.items() if key != first}}
        if "name" not in entry and "metric" not in entry:
            if len(entry) != 1 or not isinstance(next(iter(entry.values())), dict):
                raise ValueError("write a metric with settings as `- NAME: {SETTING: VALUE}`")
            ((name, settings),) = entry.items()
            entry = {"name" if "metric" in settings else "metric": name, **settings}
        return {"name": entry.get("metric"), "metric": entry.get("name"), **entry}


def resolve_metrics(
    names: Sequence[str] | None = None,
    configured: Sequence[MetricEntry | str | dict[str, Any]] | None = (),
    judge: str | None = None,
) -> list[Metric]:
    """The metrics of a run: those named, or else those configured, or else the defaults.

    A named metric keeps the settings of its configured entry. `judge` is the judge's name.
    """
    available = available_metrics()
    entries = [MetricEntry.model_validate(entry) for entry in configured or ()]
    keys = Counter(metric_key(entry.name) for entry in entries)
    if twice := [key for key, count in keys.items() if count > 1]:
        raise UsageError(f"The metric {twice[0]} is configured twice. Give each its own `name`.")

    if names is not None:
        by_key = dict(zip(keys, entries, strict=True))
        chosen: dict[str, Metric] = {}
        for name in names:
            key = metric_key(name)
            if key not in by_key and key not in available:
                raise UnknownNameError("metric", key, [*available, *by_key])
            entry = by_key.get(key) or MetricEntry(name=key, metric=key)
            chosen.setdefault(key, replace(_configure(entry, available), name=name.strip()))
        return _served_by(judge, list(chosen.values()))

    metrics = [_configure(entry, available) for entry in entries]
    defaults = [] if entries else [*_KEYLESS_DEFAULTS, *_JUDGED_DEFAULTS]
    used = {*keys, *(metric_key(entry.metric) for entry in entries)}
    defaults += [key for key, own in available.items() if own.origin == "app" and key not in used]
    for key in defaults:
        candidate = available.get(key)
        if candidate is None:
            continue
        if reason := _refusal(candidate, judge) or _missing_setting(candidate):
            if candidate.origin == "app":
                _log.warning("A metric of the app is left out: %s", reason)
        else:
            entry = MetricEntry(name=key, metric=key)
            metrics.append(replace(_configure(entry, available), named=False))
    return _served_by(judge, metrics)


def list_metrics(configured: Sequence[MetricEntry] = ()) -> list[dict[str, Any]]:
    """What can be named, with thresholds and settings as configured or else their defaults."""
    available = available_metrics()
    metrics = dict(sorted(available.items()))
    for entry in configured:
        found = _configure(entry, available)
        metrics[found.key] = (
            found if found.key in available else replace(found, origin="evals.yaml")
        )
    return [
        {
            **each.describe(),
            "description": each.description,
            "judgedBy": each.judged_by,
            "origin": each.origin,
            "settings": {**each.signature.defaults(), **each.settings},
        }
        for each in metrics.values()
    ]


def metric_key(name: str) -> str:
    """A metric's name without what Genkit puts before it: `/evaluator/genkitEval/regex`."""
    key = name.strip().removeprefix("/evaluator/").removeprefix("genkitEval/")
    return _ALIASES.get(key, key)


def _configure(entry: MetricEntry, available: dict[str, Metric]) -> Metric:
    base = available.get(metric_key(entry.metric))
    if base is None and entry.metric == entry.name and "criterion" in (entry.model_extra or {}):
        base = available["rubric"]
    if base is None:
        raise UnknownNameError("metric", metric_key(entry.metric), available)
    source = f"the settings of {entry.name} (`metrics:` in evals.yaml)"
    if entry.threshold is not None and base.score_range:
        low, high = base.score_range
        if not low <= entry.threshold <= high:
            raise UsageError(
                f"The threshold of {entry.name} is {entry.threshold:g}, "
                f"but its scores run from {low:g} to {high:g}."
            )
    return replace(
        base,
        name=entry.name,
        key=metric_key(entry.name),
        threshold=entry.threshold if "threshold" in entry.model_fields_set else base.threshold,
        settings=base.signature.check_settings(base.function, entry.model_extra or {}, source),
    )


def _missing_setting(candidate: Metric) -> str | None:
    for setting in candidate.signature.settings:
        if setting.default is setting.empty:
            return (
                f"{candidate.name} takes {setting.name!r}, which is no field of a row "
                f"({', '.join(ROW_FIELDS)}) and is not set in evals.yaml."
            )
    return None


def _served_by(judge: str | None, metrics: list[Metric]) -> list[Metric]:
    for each in metrics:
        if refusal := _refusal(each, judge):
            raise UsageError(refusal)
    return metrics


def _refusal(candidate: Metric, judge: str | None) -> str | None:
    """Why this judge, or the lack of one, cannot serve the metric."""
    models = "--judge gemini/MODEL or --judge openai/MODEL"
    if judge is None and candidate.judged_by in ("model", "local"):
        local = ", or --judge local for no key" if candidate.judged_by == "local" else ""
        return f"{candidate.name} needs a judge. Name one: {models}{local}."
    if judge == LOCAL and candidate.judged_by == "model":
        return (
            f"The local judge cannot judge {candidate.name}: its small classifiers only tell "
            "whether a text supports a sentence or fits a question, and cannot follow "
            f"instructions or recognise intent. Name a language model: {models}."
        )
    return None
