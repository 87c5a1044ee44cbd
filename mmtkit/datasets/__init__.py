"""Data sets and tables as corpora, generated scenes, and parts and a check of any corpus."""

from mmtkit.datasets.captions import read_coco, read_conceptual
from mmtkit.datasets.checking import Checkup, check_corpus
from mmtkit.datasets.entities import convert_entities
from mmtkit.datasets.multi30k import download_multi30k
from mmtkit.datasets.scenes import make_scenes
from mmtkit.datasets.subsets import select_rows, split_corpus
from mmtkit.datasets.tables import read_table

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
