from .config import System
from .grid import Grid
from .papers.hirasawa.pretraining import Pretraining
from .papers.hirasawa.subwords import Subwords
from .papers.nakamura.augmentation import Augmentation
from .runner import Study
from .search.planning import Search
from .steps import Status, Step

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
