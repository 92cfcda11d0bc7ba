"""Try the SDK with only its own needs. `check` runs this under that install's interpreter."""

import importlib.util
import os
import subprocess
import sys

import tracegrade as tg
from tests.support.otlp_receiver import Receiver

if __name__ == "__main__":
    os.chdir(sys.argv[1])
    assert not any(map(importlib.util.find_spec, ["duckdb", "pyarrow", "yaml", "click", "openai"]))
    assert all(getattr(tg, name) for name in tg.__all__)
    with Receiver() as receiver:
        environment = {k: v for k, v in os.environ.items() if not k.startswith(("OTEL_", "QA_"))}
        environment["OTEL_EXPORTER_OTLP_ENDPOINT"] = receiver.listen().url
        example = [sys.executable, "-m", "tracegrade.examples.app"]
        subprocess.run(example, env=environment, stdout=subprocess.DEVNULL, check=True)
    flows = receiver.inbox.named("qaFlow")
    assert flows and all(flow.output and flow.label == "demo" for flow in flows)
    assert len(receiver.inbox.spans) == 4 * len(flows)
