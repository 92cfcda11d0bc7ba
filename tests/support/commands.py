"""Run the real command in a process of its own."""

import os
import subprocess
import sys
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
TRACEGRADE = [sys.executable, "-m", "tracegrade.cli"]


def tracegrade(*args, expect=0, env=None, stdin=None, cwd=None):
    """Run a command, and check its exit code and that it printed no traceback."""
    done = subprocess.run(
        [*TRACEGRADE, *map(str, args)],
        capture_output=True,
        encoding="utf-8",
        input=stdin or "",
        env={**os.environ, **(env or {})},
        cwd=cwd,
    )
    assert done.returncode == expect, f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
    assert "Traceback (most recent call last)" not in done.stderr, done.stderr
    return done
