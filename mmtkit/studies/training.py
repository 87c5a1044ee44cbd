"""The steps that train models. Adding one checks all that it will read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from mmtkit import features, models
from mmtkit.core.corpus import Corpus
from mmtkit.core.errors import InputError
from mmtkit.models import (
    CHECKPOINT,
    Recipe,
    architecture_name,
    find_architecture,
    find_device,
    open_model,
    resolve_recipe,
)
from mmtkit.models.networks import NETWORKS, OBJECTIVES, Trainable
from mmtkit.studies.config import StudyConfig, System, by_language, layered
from mmtkit.studies.materials import Materials
from mmtkit.studies.runner import Study
from mmtkit.studies.steps import Step


@dataclass(frozen=True)
class Trained:
    """A model that a step will write, and how to open it."""

    step: Step
    store: Path | None  # if it reads images
    search: dict[str, Any]  # kept out of the training, so that another beam does not repeat it
    network: type[Trainable]
    device: str
    lowercases: bool
    recipe: Recipe

    @property
    def inputs(self) -> list[Step | Path]:
        return [self.step, *filter(None, [self.store])]

    @property
    def code(self) -> list[Any]:
        """What runs when it is loaded."""
        return _code_of(self.network)

    def load(self, **search: Any) -> Any:
        ours = self.network in NETWORKS.values()
        return open_model(
            self.step.folder,
            features=features.open_store(self.store) if self.store else None,
            user_modules=[] if ours else [self.network.__module__],
            device=self.device,
            **(self.search | search),
        )


def _code_of(network: type[Trainable]) -> list[Any]:
    return (
        [models, network, features]
        if network.uses_images or network.imagines
        else [models, network]
    )


class Workshop:
    """Adds the steps for models to `study`, as `config` describes them."""

    def __init__(self, study: Study, config: StudyConfig, device: str = "auto") -> None:
        self.study, self.config = study, config
        self.device = str(find_device(device))
        self.materials = Materials(study, config, self.device)

    def add_training(
        self,
        name: str,
        system: System,
        seed: int,
        languages: Sequence[str],
        train: Sequence[Path],
        valid: Path,
        *,
        kind: Literal["translator", "captioner", "pretraining"] = "translator",
        pairs: int | None = None,
        init: Trained | None = None,
        init_options: Mapping[str, Any] | None = None,
    ) -> Trained:
        """`languages` are the source and the target, or those that a captioner writes.

        `pairs` is the size that the preset goes by. It is needed if a step writes the data.
        """
        cls = find_architecture(system.arch)
        pretrains = cls in OBJECTIVES.values()
        if cls.reads_text == (kind == "captioner") or pretrains != (kind == "pretraining"):
            raise InputError(f"{system.arch} is not a {kind}.")
        store = self._store_for(system, cls)
        inputs = [
            path
            for prefix in (*train, valid)
            for path in self.materials.corpus_inputs(
                prefix, languages, store, all_images=cls.uses_images
            )
        ]
        own_steps = by_language(system.steps, self.config.languages())
        given = {} if init else self.config.steps | own_steps  # an init brings its own
        specs = {lang: given.get(lang) for lang in languages}
        self.materials.segmenter_steps(given)  # checks them all
        steps, step_files = self.materials.segmenter_steps(specs)
        pairs = pairs or sum(self.materials.rows(p, languages) for p in train)
        overrides, recipe = self._settings(system, cls, pairs, init)
        options = {"seed": seed, "tokenized": self.config.tokenized, **(init_options or {})}

        def run(folder: Path) -> None:
            # Training itself drops the rows of `valid`.
            corpus = self.materials.without_tests(Corpus.read_all(train, languages))
            corpora = corpus, Corpus.read(valid, languages)
            common: dict[str, Any] = options | {
                "objective" if kind == "pretraining" else "arch": system.arch,
                "init": init and init.step.folder,
                "features": features.open_store(store) if store else None,
                "preset": system.preset,
                "preset_pairs": pairs,
                "settings": overrides,
                "device": self.device,
                "resume": True,
                "out": folder,
            }
            if kind == "captioner":
                models.train_captioner(*corpora, languages=languages, steps=steps, **common)
            else:
                (src, src_steps), (tgt, tgt_steps) = steps.items()
                (models.pretrain if kind == "pretraining" else models.train)(
                    *corpora, src=src, tgt=tgt, src_steps=src_steps, tgt_steps=tgt_steps, **common
                )

        trained_by = recipe.to_dict()
        search = trained_by.pop("search", {})
        settings = {
            "arch": architecture_name(cls),
            "recipe": trained_by,
            "steps": [[lang, own and list(map(self._movable, own))] for lang, own in specs.items()],
            **options,
        }
        # The test sets are no inputs, so a new one that removes no row repeats no training.
        if rows := self.materials.rows_kept(tuple(train), valid, tuple(languages)):
            settings["rows"] = rows
        step = self.study.add(
            name,
            run,
            inputs=[*inputs, *step_files, *filter(None, [store]), *([init.step] if init else [])],
            settings=settings,
            code=_code_of(cls),
            resumes=CHECKPOINT,
        )
        lowercases = init.lowercases if init else "lower" in (steps[languages[-1]] or ())
        reads = store if cls.uses_images else None
        return Trained(step, reads, search, cls, self.device, lowercases, recipe)

    def _settings(
        self, system: System, cls: type[Trainable], pairs: int, init: Trained | None
    ) -> tuple[dict[str, Any], Recipe]:
        """The training's overrides, without the search, and all that they come to."""
        given = layered({} if cls in OBJECTIVES.values() else self.config.settings, system.settings)
        saved = None
        if init:
            theirs = models.TextSettings.of_segmenters
            given = {k: v for k, v in given.items() if k.removeprefix("text.") not in theirs}
            saved = models.SavedSettings(init.recipe.model, init.recipe.text.joint_vocabulary)
        recipe = resolve_recipe(cls, pairs, system.preset, None, given, saved)
        search = models.SearchSettings.model_fields
        return {k: v for k, v in given.items() if k.removeprefix("search.") not in search}, recipe

    def _store_for(self, system: System, cls: type[Trainable]) -> Path | None:
        if not (cls.uses_images or cls.imagines):
            return None
        store = self.config.locate(system.features) if system.features else self.materials.store
        if store is None:
            raise InputError('It reads images. Set features = "STORE", or image_dir and [extract].')
        return store

    def _movable(self, spec: str) -> str:
        """A step as it is recorded: the study's own folder may move."""
        return spec.replace(f":{self.study.folder}", ":", 1)
