"""A corpus to a larger corpus, with anybody's translators and captioners. No torch here."""

from mmtkit.augment.filtering import filter_pairs
from mmtkit.augment.mixing import mix
from mmtkit.augment.strategies import (
    BackTranslation,
    CaptionBackTranslation,
    DualCaptioning,
    ForwardTranslation,
    JointCaptioning,
    MultimodalBackTranslation,
    PairCaptions,
)
from mmtkit.augment.strategy import Row, Strategy

__all__ = [
    "BackTranslation",
    "CaptionBackTranslation",
    "DualCaptioning",
    "ForwardTranslation",
    "JointCaptioning",
    "MultimodalBackTranslation",
    "PairCaptions",
    "Row",
    "Strategy",
    "filter_pairs",
    "mix",
]
