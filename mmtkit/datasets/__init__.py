"""Corpora to work on."""

from mmtkit.datasets.scenes import make_scenes

__all__ = ["make_scenes"]
