"""What a grid judges: a model that it trains or is given, and how that is to translate."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path
from typing import Any, Self

from mmtkit import features, models
from mmtkit.core.errors import InputError, unknown_name
from mmtkit.core.model_names import HUB_PREFIX, is_hub_name, local_name
from mmtkit.models.networks import Trainable, VisualAdapters
from mmtkit.studies.config import DataConfig, System, layered
from mmtkit.studies.steps import Step
from mmtkit.studies.training import Trained, Workshop, open_images, split_search


@dataclass(frozen=True)
class Given:
    """A model that the study does not train: one from Hugging Face, or a saved one."""

    source: models.Checkpoint | Path
    config: DataConfig
    search: dict[str, Any]
    device: str
    store: Path | None = None  # or the folder of pictures, if it reads any
    network: type[Trainable] | None = None  # of a saved one
    lowercases: bool = False
    user_modules: Sequence[str] = ()

    step = None

    @property
    def inputs(self) -> list[Step | Path]:
        # A manifest has the checksums of the other files, and the model's card may be edited.
        saved = self.source.glob("model.*") if isinstance(self.source, Path) else ()
        return [*sorted(saved), *filter(None, [self.store])]

    @property
    def code(self) -> list[Any]:
        own = map(import_module, self.user_modules)
        return [models, features, *own] if self.store else [models, *own]

    @property
    def chats(self) -> bool:
        return not isinstance(self.source, Path) and self.source.is_vision_language

    def load(self, stores: Sequence[Path] = (), /, **options: Any) -> Any:
        return models.load(
            self.source if isinstance(self.source, Path) else HUB_PREFIX + self.source.name,
            src=self.config.src,
            tgt=self.config.tgt,
            features=open_images(stores or [self.store]) if self.store else None,
            device=self.device,
            user_modules=self.user_modules,
            **(self.search | options),
        )


@dataclass(frozen=True)
class Judged:
    """A model, with the `options` that it is loaded with and the `reranking` around it."""

    model: Trained | Given
    options: dict[str, Any] = field(default_factory=dict)
    reranking: dict[str, Any] = field(default_factory=dict)  # the arguments of `models.rerank`
    stores: Sequence[Path] = ()  # of one test set, in place of the model's own

    def reading(self, stores: Sequence[Path], pictures: Path | None = None) -> Self:
        """With other `stores` for its model, and other `pictures` to rerank by, if it has any."""
        reranking = self.reranking
        if reranking and pictures:
            reranking = reranking | {"pictures": pictures}
        return replace(self, stores=stores if self.model.store else (), reranking=reranking)

    @property
    def image_sources(self) -> list[Path]:
        """The store and the folder of pictures in which it looks up a test set's images."""
        return [path for path in (self.model.store, self.reranking.get("pictures")) if path]

    @property
    def inputs(self) -> list[Step | Path]:
        files = [value for value in self.reranking.values() if isinstance(value, Path)]
        return list(dict.fromkeys([*self.model.inputs, *self.stores, *files]))

    @property
    def code(self) -> list[Any]:
        return [*self.model.code, features] if self.reranking else self.model.code

    @property
    def settings(self) -> dict[str, Any]:
        """What decides its translations, besides its `inputs`."""
        settings = self.model.search | self.options
        settings |= {k: v for k, v in self.reranking.items() if not isinstance(v, Path)}
        if isinstance(self.model, Given) and not isinstance(self.model.source, Path):
            config = self.model.config
            settings["model"] = [self.model.source.revision, config.src, config.tgt]
        return settings

    @property
    def shows_attention(self) -> bool:
        """A guided or reranked model writes what its network's attention does not explain."""
        plain = not (self.reranking or "guidance" in self.options)
        return plain and self.model.network is not None and self.model.store is not None

    def load(self) -> Any:
        model = self.model.load(self.stores, **self.options)
        if self.reranking:
            return models.rerank(model, device=self.model.device, **self.reranking)
        return model


def given_model(workshop: Workshop, system: System, name: str) -> Given:
    """One `model` of a system, checked."""
    shared, _ = split_search(layered(workshop.config.settings))
    if is_hub_name(name := local_name(workshop.materials.hub_name(name))):
        return _hub_model(workshop, system, name, shared)
    return _saved_model(workshop, system, name, shared)


def _hub_model(workshop: Workshop, system: System, name: str, search: dict[str, Any]) -> Given:
    """Its weights are not read yet."""
    config, checkpoint, pictures = workshop.config, workshop.materials.checkpoint(name), None
    if system.features or system.user_modules:
        raise InputError(f"features and user_modules have no effect on {name}. Leave them out.")
    if not checkpoint.is_vision_language:
        models.BaseModel(checkpoint, config.src, config.tgt)  # refuses a pair that it lacks
    elif system.pictures is not False:
        pictures = _pictures(config, "Set image_dir, or pictures = false for this system.")
    return Given(checkpoint, config, search, workshop.device, pictures)


def _saved_model(workshop: Workshop, system: System, name: str, search: dict[str, Any]) -> Given:
    config = workshop.config
    if not (folder := config.locate(name)).exists():
        raise InputError(
            f"model is {name!r}, and there is no {folder}. Name the folder of a saved model, "
            "a system that is trained here, or hf:NAME."
        )
    given = Given(folder, config, search, workshop.device, user_modules=system.user_modules)
    model = given.load()
    if model.target.tokenized != config.tokenized:
        kind = "tokenised" if model.target.tokenized else "raw"
        raise InputError(
            f"{folder} reads and writes {kind} text, so the grid needs such test sets, "
            f"and tokenized = {str(model.target.tokenized).lower()}."
        )
    given = replace(given, network=type(model.network), lowercases=model.target.lowercases)
    if not model.uses_images:
        return given
    # The study's own extraction may be of another kind, so from pictures it makes its own.
    stated = system.features or config.features
    store = config.locate(stated) if stated else _pictures(config, "Set image_dir or features.")
    model.images.using(open_images([store]))  # refuses features of another kind
    return replace(given, store=store)


def judged(config: DataConfig, system: System, model: Trained | Given) -> Judged:
    """The `model` with what `system` says of translating, all of it checked."""
    chats = isinstance(model, Given) and model.chats
    guides = model.network is not None and issubclass(model.network, VisualAdapters)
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


def _reranking(config: DataConfig, system: System) -> dict[str, Any]:
    if system.rerank is None:
        return {}
    features.make_matcher(system.rerank)  # checks the name, and loads nothing
    return {
        "matcher": system.rerank,
        "pictures": _pictures(config, "Set image_dir."),
        "weight": system.rerank_weight,
        "lexicon": system.lexicon and config.locate(system.lexicon),
    }


def _pictures(config: DataConfig, remedy: str) -> Path:
    if config.image_dir is None:
        raise InputError(f"It reads pictures. {remedy}")
    return config.locate(config.image_dir)
