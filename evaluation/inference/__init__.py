"""Run flows, models and services on examples."""
