"""What the pages ask of the store and of the user's app."""
