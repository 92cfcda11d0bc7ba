"""Carry finished spans out of the process, losing none and never making the app wait."""
