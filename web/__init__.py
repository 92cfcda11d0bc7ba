"""The web UI: server-rendered pages over the functions that the commands use."""
