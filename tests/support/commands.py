"""Run the real command in a process of its own."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
TRACEGRADE = [sys.executable, "-m", "tracegrade.cli"]


@contextmanager
def in_background(command, log, *, env=None, cwd=None):
    """A process whose standard error goes to `log`. Leaving sends SIGTERM, unless it has ended."""
    environment = {**os.environ, **(env or {})}
    process = subprocess.Popen([*map(str, command)], stderr=log, env=environment, cwd=cwd)
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(60)
        finally:
            process.kill()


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
