"""The studies of the two papers."""
