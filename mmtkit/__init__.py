"""Multimodal machine translation: translate a sentence with the help of its picture."""

from mmtkit.core import Corpus, MmtkitError

__all__ = ["Corpus", "MmtkitError"]
