"""What the configs of `study pretraining` and `study subwords` share."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import NonNegativeInt, PositiveInt, model_validator

from mmtkit.core.settings import Settings
from mmtkit.models import CrossAttention
from mmtkit.studies.config import Name, Prefixes, StudyConfig, System, layered, table


class General(Settings):
    """The corpus to pre-train on, and its BPE."""

    train: Prefixes
    valid: Path | None = None  # by default, the study's
    features: Path | None = None  # likewise
    translate: bool = False  # it has the source language alone, and `generator` writes the target
    only_task_images: bool = False  # keep the rows whose image is among the task's training images
    undo: dict[Name, list[str]] = {}  # by language: steps that it has been through, to be undone
    merges: PositiveInt | None = None
    codes: Path | None = None

    @model_validator(mode="after")
    def _has_one_bpe(self) -> Self:
        if (self.merges is None) == (self.codes is None):
            raise ValueError("give either merges, to learn the BPE, or its codes")
        return self


class Stage(Settings):
    """How to train the models of one stage."""

    preset: str | None = None
    settings: dict[str, Any] = {}
    with_images: dict[str, Any] = {}  # further settings for those that read regions

    def system(self, arch: str, *, images: bool, under: System | None = None) -> System:
        own = self.settings, self.with_images if images else {}
        settings = layered(under.settings if under else {}, *own)
        return System(arch=arch, preset=self.preset or (under and under.preset), settings=settings)


class TransferConfig(StudyConfig):
    """Here `steps` end at words, since the study adds the BPE. `settings` are the translators'."""

    valid: PositiveInt | Path  # type: ignore[assignment]  # or so many training lines, held out
    split_seed: NonNegativeInt = 1
    general: Annotated[General, table(General, "general")]
    generator: Annotated[System, table(System, "generator")] = System()
    pretraining: Annotated[Stage, table(Stage, "pretraining")] = Stage()
    translator: Annotated[Stage, table(Stage, "translator")] = Stage()
    fine_tuning: Annotated[Stage, table(Stage, "fine_tuning")] = Stage()  # on top of translator
    cross_attention: CrossAttention = "random"
