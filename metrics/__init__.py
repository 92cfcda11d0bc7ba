"""Score a row."""
