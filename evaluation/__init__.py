"""Datasets, inference, runs and comparison."""
