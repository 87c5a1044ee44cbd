"""The config of `study augmentation`."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt

from mmtkit.core.errors import InputError, blamed_on
from mmtkit.studies.config import Name, OneOrMore, StudyConfig, System, table, under_own_codes

StrategyName = Literal[
    "back-translate",
    "multimodal-back-translate",
    "shuffled-back-translate",
    "reranked-back-translate",
    "shuffled-reranked-back-translate",
    "filtered-back-translate",
    "shuffled-filtered-back-translate",
    "caption-back-translate",
    "dual-caption",
    "joint-caption",
    "pair-captions",
]
Sizes = Annotated[list[PositiveInt], OneOrMore]
ByLanguage = Annotated[dict[Name, Path], AfterValidator(under_own_codes)]

_BY_SOURCE = {
    *("train", "valid", "tests", "split", "real", "curve", "strategies", "pairs_per_image"),
    *("captions", "caption_valid", "all_real", "one_seed"),
}


class AugmentationConfig(StudyConfig):
    """Sizes count images. Each has one pair, where `train` has one for each image."""

    split: PositiveInt  # so many training images are real; synthetic pairs are for the others
    split_seed: NonNegativeInt = 1
    real: Sizes = []  # the sizes at which the strategies run; by default, `split`
    curve: Sizes = []  # further sizes, for real data alone
    all_real: bool = True  # a row for training on all the real pairs
    strategies: Annotated[list[StrategyName], OneOrMore]
    one_seed: Annotated[list[StrategyName], OneOrMore] = []  # these get only the first of `seeds`
    pairs_per_image: Sizes = [1]  # a pair-captions row for each
    captions: ByLanguage = {}  # all of an image's captions; else `train`
    caption_valid: ByLanguage = {}  # likewise; else `valid`
    matcher: str = "siglip2"  # it reranks and filters
    keep_fittest: float = Field(0.75, gt=0, le=1)  # the share of the pairs that filtering keeps
    tag: str | None = None
    generation: dict[str, Any] = {}  # search settings of the generators, such as sample = true
    translator: Annotated[System, table(System, "translator")] = System(arch="doubly-attentive")
    text_translator: Annotated[System, table(System, "text_translator")] = System(arch="gru")
    captioner: Annotated[System, table(System, "captioner")] = System(arch="object-relation")
    also: dict[Name, dict[str, Any]] = {}  # further source languages, and what differs for each

    def languages(self) -> set[str]:
        return super().languages() | set(self.also)

    def by_source(self) -> list[Self]:
        configs = [self]
        for src, changes in self.also.items():
            with blamed_on(f"also.{src}"):
                configs.append(self.parse(dict(self) | changes | {"src": src}))
                if fixed := changes.keys() - _BY_SOURCE:
                    raise InputError(f"{fixed.pop()} must be the same for every source language.")
            # Its steps may name any language of the study.
            configs[-1] = configs[-1].model_copy(update={"also": {self.src: {}, **self.also}})
        return configs
