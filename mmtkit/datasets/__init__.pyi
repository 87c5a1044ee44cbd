from .captions import read_coco, read_conceptual
from .checking import Checkup, check_corpus
from .entities import convert_entities
from .multi30k import download_multi30k
from .scenes import make_scenes
from .subsets import select_rows, split_corpus
from .tables import read_table

__all__ = [
    "Checkup",
    "check_corpus",
    "convert_entities",
    "download_multi30k",
    "make_scenes",
    "read_coco",
    "read_conceptual",
    "read_table",
    "select_rows",
    "split_corpus",
]
