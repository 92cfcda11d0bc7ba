"""The built-in metrics, one to a file. Each registers itself with `@metric`."""
