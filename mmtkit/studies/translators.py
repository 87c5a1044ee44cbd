"""What a grid judges: a trained or a Hugging Face model, and how it is to translate."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mmtkit import features, models
from mmtkit.core.errors import InputError, unknown_name
from mmtkit.core.model_names import HUB_PREFIX
from mmtkit.models.networks import VisualAdapters
from mmtkit.studies.config import StudyConfig, System, layered
from mmtkit.studies.steps import Step
from mmtkit.studies.training import Trained, Workshop, split_search


@dataclass(frozen=True)
class Untrained:
    """A Hugging Face model as it is."""

    checkpoint: models.Checkpoint
    config: StudyConfig
    store: Path | None  # the folder of pictures, if it reads them
    search: dict[str, Any]
    device: str

    step = None
    lowercases = False

    @property
    def inputs(self) -> list[Step | Path]:
        return [self.store] if self.store else []

    @property
    def code(self) -> list[Any]:
        return [models, features] if self.store else [models]

    def load(self, **options: Any) -> Any:
        return models.open_model(
            HUB_PREFIX + self.checkpoint.name,
            src=self.config.src,
            tgt=self.config.tgt,
            features=features.PictureFolder(self.store) if self.store else None,
            device=self.device,
            **(self.search | options),
        )


@dataclass(frozen=True)
class Judged:
    """A model, with the `options` that it is loaded with and the `reranking` around it."""

    model: Trained | Untrained
    options: dict[str, Any] = field(default_factory=dict)
    reranking: dict[str, Any] = field(default_factory=dict)  # the arguments of `models.rerank`

    @property
    def image_sources(self) -> list[Path]:
        """The store and the folder of pictures in which it looks up a test set's images."""
        return [path for path in (self.model.store, self.reranking.get("pictures")) if path]

    @property
    def inputs(self) -> list[Step | Path]:
        files = [value for value in self.reranking.values() if isinstance(value, Path)]
        return [*self.model.inputs, *files]

    @property
    def code(self) -> list[Any]:
        return [*self.model.code, features] if self.reranking else self.model.code

    @property
    def settings(self) -> dict[str, Any]:
        """What decides its translations, besides its `inputs`."""
        settings = self.model.search | self.options
        settings |= {k: v for k, v in self.reranking.items() if not isinstance(v, Path)}
        if isinstance(self.model, Untrained):
            config = self.model.config
            settings["model"] = [self.model.checkpoint.revision, config.src, config.tgt]
        return settings

    @property
    def shows_attention(self) -> bool:
        """A guided or reranked model writes what its network's attention does not explain."""
        plain = not (self.reranking or "guidance" in self.options)
        return plain and isinstance(self.model, Trained) and self.model.store is not None

    def load(self) -> Any:
        model = self.model.load(**self.options)
        if self.reranking:
            return models.rerank(model, device=self.model.device, **self.reranking)
        return model


def untrained(workshop: Workshop, system: System) -> Untrained:
    """The Hugging Face `model` of a system. Its weights are not read yet."""
    config = workshop.config
    checkpoint = workshop.materials.checkpoint(str(system.model))
    pictures = None
    if not checkpoint.is_vision_language:
        models.BaseModel(checkpoint, config.src, config.tgt)  # refuses a pair that it lacks
    elif system.pictures is not False:
        pictures = _pictures(config, "Set image_dir, or pictures = false for this system.")
    shared, _ = split_search(layered(config.settings))
    return Untrained(checkpoint, config, pictures, shared, workshop.device)


def judged(config: StudyConfig, system: System, model: Trained | Untrained) -> Judged:
    """The `model` with what `system` says of translating, all of it checked."""
    chats = isinstance(model, Untrained) and model.checkpoint.is_vision_language
    guides = isinstance(model, Trained) and issubclass(model.network, VisualAdapters)
    for key, fits, needs in (
        ("prompt", chats, "a vision-language model"),
        ("pictures", chats, "a vision-language model"),
        ("guidance", guides, "visual-adapters"),
        ("rerank_weight", system.rerank, "rerank"),
        ("lexicon", system.rerank, "rerank"),
    ):
        if getattr(system, key) is not None and not fits:
            raise InputError(f"{key} has no effect without {needs}. Leave it out.")
    if system.lexicon and chats:
        raise InputError("A vision-language model cannot take a lexicon. Leave it out.")
    if system.prompt is not None:
        models.Prompt(system.prompt, config.src, config.tgt)
    options = system.model_dump(include={"guidance", "prompt"}, exclude_none=True)
    if system.model is not None:
        search, others = split_search(layered(system.settings))
        if others:
            raise unknown_name("search setting", min(others), models.SearchSettings.model_fields)
        models.SearchSettings.parse(model.search | search, "search")
        options |= search
    return Judged(model, options, _reranking(config, system))


def _reranking(config: StudyConfig, system: System) -> dict[str, Any]:
    if system.rerank is None:
        return {}
    features.make_matcher(system.rerank)  # checks the name, and loads nothing
    return {
        "matcher": system.rerank,
        "pictures": _pictures(config, "Set image_dir."),
        "weight": system.rerank_weight,
        "lexicon": system.lexicon and config.locate(system.lexicon),
    }


def _pictures(config: StudyConfig, remedy: str) -> Path:
    if config.image_dir is None:
        raise InputError(f"It reads the pictures themselves. {remedy}")
    return config.locate(config.image_dir)
