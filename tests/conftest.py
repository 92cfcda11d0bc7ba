import os

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

_USERS_SETTINGS = ("OTEL_", "TRACEGRADE_", "OPENAI_", "GOOGLE_", "GEMINI_", "AWS_")


def pytest_configure():
    """No test may reach the user's store, collector or model accounts, or a metadata server."""
    for name in [name for name in os.environ if name.startswith(_USERS_SETTINGS)]:
        del os.environ[name]
    os.environ.update(AWS_EC2_METADATA_DISABLED="true", NO_GCE_CHECK="true")


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
