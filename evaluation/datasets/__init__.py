"""Versioned datasets in the store."""
