"""Whole experiments, assembled from the public API."""

from mmtkit.studies.config import System
from mmtkit.studies.grid import Grid
from mmtkit.studies.runner import Status, Step, Study

__all__ = ["Grid", "Status", "Step", "Study", "System"]
