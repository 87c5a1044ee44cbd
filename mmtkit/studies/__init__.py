"""Whole experiments, assembled from the public API."""

from mmtkit.studies.augmentation import Augmentation
from mmtkit.studies.config import System
from mmtkit.studies.grid import Grid
from mmtkit.studies.runner import Status, Step, Study

__all__ = ["Augmentation", "Grid", "Status", "Step", "Study", "System"]
