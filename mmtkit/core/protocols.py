"""The interfaces where subpackages meet. An implementation inherits nothing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from mmtkit.core.images import FeatureInfo, ImageBatch


@runtime_checkable
class Segmenter(Protocol):
    def segment(self, text: str) -> list[str]:
        """Split one line. No token is empty or holds a space."""

    def join(self, tokens: Sequence[str]) -> str:
        """Undo `segment`, as far as that can be done."""


@runtime_checkable
class FeatureStore(Protocol):
    @property
    def info(self) -> FeatureInfo: ...

    def __contains__(self, image_id: object, /) -> bool: ...

    def batch(self, ids: Sequence[str]) -> ImageBatch: ...


@runtime_checkable
class Translator(Protocol):
    @property
    def src(self) -> str: ...

    @property
    def tgt(self) -> str: ...

    @property
    def uses_images(self) -> bool: ...

    def translate(
        self, sentences: Sequence[str], image_ids: Sequence[str] | None = None
    ) -> list[str]:
        """One translation for each sentence, in order."""


@runtime_checkable
class Scorer(Protocol):
    def log_probs(
        self, sources: Sequence[str], targets: Sequence[str], image_ids: Sequence[str] | None = None
    ) -> list[NDArray[np.float32]]:
        """For each pair, the natural log-probability of each target token and of its end."""


@runtime_checkable
class Captioner(Protocol):
    @property
    def languages(self) -> Sequence[str]: ...

    def caption(self, image_ids: Sequence[str]) -> dict[str, list[str]]:
        """For each language, one caption for each image."""


@dataclass(frozen=True)
class Inspection:
    """How a model drew on the image for one sentence. What a model lacks is None."""

    tokens: list[str]
    gate: NDArray[np.float32] | None  # (tokens,): the mean gate value; 0 shuts the image out
    attention: NDArray[np.float32] | None  # (tokens, regions)
    boxes: NDArray[np.float32] | None  # (regions, 4)


@runtime_checkable
class Inspector(Protocol):
    def inspect(self, sentences: Sequence[str], image_ids: Sequence[str]) -> list[Inspection]: ...


@dataclass(frozen=True)
class Score:
    name: str
    score: float
    signature: str  # how it was measured; scores compare only where this is equal

    @property
    def higher_is_better(self) -> bool:
        return self.name not in ("TER", "perplexity")

    @property
    def bounds(self) -> tuple[float, float]:
        """The least and the most that the metric can give."""
        known = {"BLEU": (0.0, 100.0), "chrF2": (0.0, 100.0), "TER": (0.0, math.inf)}
        known |= {"perplexity": (1.0, math.inf), "log-probability": (-math.inf, 0.0)}
        return known.get(self.name, (-math.inf, math.inf))

    def __float__(self) -> float:
        return self.score

    def __str__(self) -> str:
        return f"{self.name} = {self.score:.{4 if self.name == 'COMET' else 2}f} ({self.signature})"


@runtime_checkable
class Metric(Protocol):
    """Each of `references` is a whole set, with one line for each hypothesis."""

    def corpus(self, hypotheses: Sequence[str], *references: Sequence[str]) -> Score: ...

    def sentences(self, hypotheses: Sequence[str], *references: Sequence[str]) -> list[float]: ...
