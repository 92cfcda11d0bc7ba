"""Where each instrumentation library puts what."""
