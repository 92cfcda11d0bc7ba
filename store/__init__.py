"""Tables, commits, upkeep and the SQL views."""
