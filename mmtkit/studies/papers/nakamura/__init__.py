"""Nakamura & Yoshinaga: augmenting the training data with images."""
