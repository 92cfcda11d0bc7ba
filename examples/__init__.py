"""A small question-answering app, which `tracegrade demo` runs."""
