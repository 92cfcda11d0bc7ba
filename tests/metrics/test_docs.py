"""The examples in docs/metrics.md and docs/judges.md work as written."""

import json
import re

import pytest
import yaml

from tests.support.commands import REPOSITORY, tracegrade
from tracegrade.metrics import JudgeSettings, available_metrics, resolve_metrics

METRICS, JUDGES = (
    (REPOSITORY / "docs" / name).read_text(encoding="utf-8") for name in ("metrics.md", "judges.md")
)


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)


def test_every_built_in_metric_is_described():
    assert [name for name in available_metrics() if f"`{name}`" not in METRICS] == []


@pytest.mark.parametrize("example", examples(METRICS + JUDGES, "yaml"))
def test_the_settings_are_valid(example):
    settings = yaml.safe_load(example)
    JudgeSettings.model_validate(settings.get("judge", {}))
    entries = settings.get("metrics", ["regex"])
    assert len(resolve_metrics(None, entries, "gemini/MODEL")) == len(entries)


def test_the_example_metrics_score_a_file(one_server, tmp_path):
    one_server.script = ['{"reason": "It says Friday.", "promises_a_date": true}']
    (tmp_path / "app.py").write_text(examples(METRICS, "python")[0])
    row = {"input": "When?", "output": "By Friday.", "tools": [{"name": "search"}]}
    (tmp_path / "rows.json").write_text(json.dumps([row]))
    options = ["--app", "app.py", "--judge", one_server.model, "--output", "out.json"]
    tracegrade("eval:run", "rows.json", "-e", "is_short,searches,promises_nothing", *options)
    (scored,) = json.loads((tmp_path / "out.json").read_text())
    assert [(result["score"], result["status"]) for result in scored["metrics"]] == [
        (True, "PASS"),
        (1, "PASS"),
        (False, "FAIL"),
    ]
