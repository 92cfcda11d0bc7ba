"""The `tracegrade` command."""
