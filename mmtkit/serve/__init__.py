"""A page and a web service for trying translators. It needs the serve extra."""

import lazy_loader

# The public names are in __init__.pyi. Each is imported on first use, so that commands start fast.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
