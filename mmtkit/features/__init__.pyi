from .configured import is_repeatable
from .exporting import export_features
from .extraction import extract
from .extractors import Extractor, check_extractor_name
from .framing import Fit, Framing
from .importing import import_features
from .joining import JoinedStore, open_optional, open_store
from .matchers import make_matcher
from .on_demand import LazyExtractor, open_store_or_pictures
from .pictures import PictureFolder
from .store import Store
from .thumbnails import Thumbnails, thumbnail
from .writer import StoreWriter, add_folder, write_store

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
    "is_repeatable",
    "make_matcher",
    "open_optional",
    "open_store",
    "open_store_or_pictures",
    "thumbnail",
    "write_store",
]
