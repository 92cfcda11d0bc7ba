"""Every click command defined in a module here becomes a subcommand.

All of them load for `--help`, so each imports the code that does the work inside its function.
"""
