"""How well a metric and its judge agree with the labels that people gave."""
