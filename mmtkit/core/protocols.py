"""The interfaces where subpackages meet. An implementation inherits nothing."""

from __future__ import annotations

import math
from collections.abc import Container, Iterable, Sequence
from dataclasses import asdict, dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any, Protocol, Union, runtime_checkable

from mmtkit.core.images import FeatureInfo, ImageBatch
from mmtkit.core.tabular import Record, Tabular

if TYPE_CHECKING:  # `tokenize` starts faster without NumPy
    import numpy as np
    from numpy.typing import NDArray
    from PIL.Image import Image

Picture = Union[str, PathLike[str], "Image"]  # an image id, a picture's path, or a picture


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
class Pictures(Protocol):
    """Pictures by id, such as those of a folder."""

    def __contains__(self, image_id: object, /) -> bool: ...

    def open(self, image_id: str, /) -> Image: ...


class PictureReader(Protocol):
    """An extractor with all its settings. `core.stores.picture_reader` gives one."""

    @property
    def info(self) -> FeatureInfo: ...

    def store_of(self, pictures: Pictures, keep: Sequence[str] = ()) -> FeatureStore:
        """It extracts on demand. The ids to `keep` are extracted now, and kept for later runs."""

    def with_pictures(
        self, store: FeatureStore | None, images: Sequence[Picture]
    ) -> tuple[FeatureStore | None, list[str]]:
        """A store that also has those `images` that are pictures, and each one's name in it."""


@runtime_checkable
class PictureMatcher(Protocol):
    def fit(self, texts: Sequence[str], pictures: Sequence[Image]) -> NDArray[np.float32]:
        """For each pair, how much better the text fits its picture than it fits just any picture.

        It is a natural logarithm of odds: 0 says nothing, and the higher the better. A pair's fit
        does not depend on the others. The pictures are upright and in RGB, and may repeat.
        """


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
class LengthLimited(Protocol):
    """A model that can refuse an overlong line before the work starts."""

    def check_lengths(self, lines: Iterable[str], name: str) -> None: ...


@runtime_checkable
class StoreReader(Protocol):
    """A model that shows where it looks up images, so that a missing one is found early."""

    @property
    def uses_images(self) -> bool: ...

    def require_store(self) -> Container[str]:
        """Where its image ids are looked up: a FeatureStore, or Pictures."""


@runtime_checkable
class Described(Protocol):
    def describe(self) -> dict[str, Any]:
        """All that decides its outputs, as JSON, for the record of what is made with it."""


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
class Score(Tabular):
    name: str
    score: float
    signature: str  # how it was measured; scores compare only where this is equal
    higher_is_better: bool = True

    def __post_init__(self) -> None:
        if self.name in ("TER", "perplexity"):  # a file of scores gives only the name
            object.__setattr__(self, "higher_is_better", False)

    @property
    def bounds(self) -> tuple[float, float]:
        """The least and the most that the metric can give."""
        known = {"BLEU": (0.0, 100.0), "chrF2": (0.0, 100.0), "TER": (0.0, math.inf)}
        known |= {"RIBES": (0.0, 1.0), "Meteor": (0.0, 1.0), "CIDEr": (0.0, 10.0)}
        known |= {"ranked accuracy": (0.0, 100.0), "translated accuracy": (0.0, 100.0)}
        known |= {"perplexity": (1.0, math.inf), "log-probability": (-math.inf, 0.0)}
        return known.get(self.name, (-math.inf, math.inf))

    def records(self) -> list[Record]:
        return [asdict(self)]

    def __float__(self) -> float:
        return self.score

    def __str__(self) -> str:
        places = 4 if self.name in ("COMET", "RIBES", "Meteor", "CIDEr") else 2
        return f"{self.name} = {self.score:.{places}f} ({self.signature})"


@runtime_checkable
class Metric(Protocol):
    """Each of `references` is a whole set, with one line for each hypothesis."""

    def corpus(self, hypotheses: Sequence[str], *references: Sequence[str]) -> Score: ...

    def sentences(self, hypotheses: Sequence[str], *references: Sequence[str]) -> list[float]: ...
