from .filtering import filter_pairs
from .mixing import mix
from .strategies import (
    BackTranslation,
    CaptionBackTranslation,
    DualCaptioning,
    ForwardTranslation,
    JointCaptioning,
    MultimodalBackTranslation,
    PairCaptions,
)
from .strategy import Row, Strategy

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
