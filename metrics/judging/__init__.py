"""Ask a judge: models, limits, retries, cost and the reply cache."""
