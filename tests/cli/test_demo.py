import json
import re

from tests.support.commands import tracegrade
from tests.support.model_servers import GeminiServer


def test_the_demo_prints_real_scores_and_touches_nothing_of_the_users(tmp_path):
    (tmp_path / "evals.yaml").write_text("not: valid")
    (tmp_path / "otel-config.yaml").write_text("not: valid")
    users_settings = {"TRACEGRADE_STORE": str(tmp_path / "mine"), "OTEL_SDK_DISABLED": "true"}

    shown = tracegrade("demo", env=users_settings).stdout

    assert re.search(r"generate +chat extractive-stand-in +8 ", shown)
    # Seven answers are copied from their context; the eighth has none.
    assert re.search(r"context_overlap +0\.875 ", shown)
    assert "once a week" in shown
    assert "never needs feeding" not in shown
    assert sorted(path.name for path in tmp_path.iterdir()) == ["evals.yaml", "otel-config.yaml"]


def test_a_kept_demo_on_gemini_can_be_queried_afterwards(tmp_path):
    with GeminiServer(lambda call: "Once a week.") as server:
        tracegrade("demo", "--keep", "bakery", "--model", "gemini/flash", env=server.env)

    query = "SELECT output, count(*) AS n FROM run_rows GROUP BY ALL"
    (answer,) = json.loads(tracegrade("sql", query, "--format", "json", cwd="bakery").stdout)
    assert "Once a week." in answer["output"]
    assert answer["n"] == len(server.calls) == 8


def test_a_folder_with_files_is_not_overwritten(tmp_path):
    (tmp_path / "app.py").write_text("mine")
    assert "not empty" in tracegrade("demo", "--keep", ".", expect=2).stderr
    assert (tmp_path / "app.py").read_text() == "mine"
