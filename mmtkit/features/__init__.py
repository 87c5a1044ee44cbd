"""Pictures to vectors, and the store that holds them. Reading a store never imports torch."""

from mmtkit.features.exporting import export_features
from mmtkit.features.extraction import extract
from mmtkit.features.extractors import Extractor, check_extractor_name
from mmtkit.features.framing import Fit, Framing
from mmtkit.features.importing import import_features
from mmtkit.features.joining import JoinedStore, open_optional, open_store
from mmtkit.features.matchers import make_matcher
from mmtkit.features.on_demand import LazyExtractor, open_store_or_pictures
from mmtkit.features.pictures import PictureFolder
from mmtkit.features.store import Store
from mmtkit.features.thumbnails import Thumbnails
from mmtkit.features.writer import StoreWriter, add_folder, write_store

__all__ = [
    "Extractor",
    "Fit",
    "Framing",
    "JoinedStore",
    "LazyExtractor",
    "PictureFolder",
    "Store",
    "StoreWriter",
    "Thumbnails",
    "add_folder",
    "check_extractor_name",
    "export_features",
    "extract",
    "import_features",
    "make_matcher",
    "open_optional",
    "open_store",
    "open_store_or_pictures",
    "write_store",
]
