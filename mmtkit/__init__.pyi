from .core import Corpus, MmtkitError

__all__ = ["Corpus", "MmtkitError"]
