"""Did it get worse? Comparisons, gates and their reports."""
