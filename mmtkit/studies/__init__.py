"""Whole experiments, assembled from the public API."""
