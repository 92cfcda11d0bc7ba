"""Instrument an LLM application: flows, steps and model calls."""
