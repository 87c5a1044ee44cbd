"""Whole experiments, assembled from the public API."""

from mmtkit.studies.config import System
from mmtkit.studies.grid import Grid
from mmtkit.studies.papers.hirasawa.pretraining import Pretraining
from mmtkit.studies.papers.hirasawa.subwords import Subwords
from mmtkit.studies.papers.nakamura.augmentation import Augmentation
from mmtkit.studies.runner import Study
from mmtkit.studies.search.planning import Search
from mmtkit.studies.steps import Status, Step

__all__ = [
    "Augmentation",
    "Grid",
    "Pretraining",
    "Search",
    "Status",
    "Step",
    "Study",
    "Subwords",
    "System",
]
