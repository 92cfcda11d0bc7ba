"""Select traces and turn each into a row."""
