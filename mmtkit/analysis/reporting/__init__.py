"""Findings as tables, plots and one HTML page."""
