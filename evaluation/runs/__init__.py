"""Stored runs: their records, results, summaries, exports and marks."""
