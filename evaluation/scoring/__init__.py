"""Score rows into a run."""
