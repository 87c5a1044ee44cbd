"""One training loop for every objective, and what surrounds it."""
