"""Pictures to vectors, and the store that holds them. Reading a store never imports torch."""

from mmtkit.features.extraction import extract
from mmtkit.features.extractors import Extractor
from mmtkit.features.store import Store
from mmtkit.features.thumbnails import Thumbnails
from mmtkit.features.writer import StoreWriter, write_store

__all__ = ["Extractor", "Store", "StoreWriter", "Thumbnails", "extract", "write_store"]
