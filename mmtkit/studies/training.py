"""The steps that make features and models. Adding one checks all that it will read."""

import inspect
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from pathlib import Path
from typing import Any

from mmtkit import features, models
from mmtkit.core.corpus import IMAGES, Corpus, corpus_files
from mmtkit.core.errors import InputError
from mmtkit.core.settings import flatten
from mmtkit.features.extractors import check_extractor_name
from mmtkit.features.pictures import PictureFolder
from mmtkit.models.architectures import architecture_name, find_architecture
from mmtkit.models.networks import ARCHITECTURES, Network
from mmtkit.models.recipe import resolve_recipe
from mmtkit.models.training.preparation import LEARNED_BPE, filled_rows
from mmtkit.studies.config import StudyConfig, System
from mmtkit.studies.runner import Step, Study
from mmtkit.tokenize.steps import STEPS_WITH_A_FILE, parse_step


@dataclass(frozen=True)
class Trained:
    """A model that a step will write, and how to open it."""

    step: Step
    store: Path | None
    search: dict[str, Any]  # kept out of the training, so that another beam does not repeat it
    user_modules: list[str]
    device: str

    @property
    def inputs(self) -> list[Step | Path]:
        return [self.step, *filter(None, [self.store])]

    def load(self, **search: Any) -> models.Model:
        model = models.load(
            self.step.folder,
            features=features.Store(self.store) if self.store else None,
            user_modules=self.user_modules,
            device=self.device,
        )
        return model.with_search(**(self.search | search))


class Workshop:
    """Adds the steps for features and models to `study`, as `config` describes them."""

    def __init__(self, study: Study, config: StudyConfig, device: str = "auto") -> None:
        self.study, self.config, self.device = study, config, device
        self._checked_rows = cache(self._check_corpus)
        self._known_images = cache(self._open_images)
        self.store = config.locate(config.features) if config.features else None
        if config.extract:
            self.store = self._add_extraction()

    def corpus_inputs(
        self, prefix: Path, languages: Sequence[str], store: Path | None = None
    ) -> list[Path]:
        """What a step depends on if it reads these columns and, with a `store`, the images."""
        if self.study.maker_of(prefix):
            return [prefix]
        self._checked_rows(prefix, tuple(languages), store)
        return corpus_files(prefix, [*languages, *[IMAGES] * bool(store), "json"])

    def add_training(
        self,
        name: str,
        system: System,
        seed: int,
        *,
        src: str,
        tgt: str,
        train: Sequence[Path],
        valid: Path,
    ) -> Trained:
        network_class = find_architecture(system.arch)
        store = self._store_for(system, network_class)
        languages = [src, tgt]
        inputs = [path for p in (*train, valid) for path in self.corpus_inputs(p, languages, store)]
        steps, step_files = self._segmenter_steps(system)

        # Presets go by the corpus's size, which is not known yet if a step will write it.
        sized = not any(map(self.study.maker_of, train))
        pairs = sum(self._checked_rows(p, tuple(languages), store) for p in train) if sized else 0
        given = dict(flatten(self.config.settings))
        for key, value in flatten(system.settings):
            given.pop(key, None)  # the last spelling of a setting wins
            given[key] = value
        recipe = resolve_recipe(network_class, pairs, system.preset, None, given).to_dict()
        search = recipe.pop("search")
        overrides = {k: v for k, v in given.items() if k.removeprefix("search.") not in search}
        options = {"src": src, "tgt": tgt, "seed": seed, "tokenized": self.config.tokenized}

        def run(folder: Path) -> None:
            models.train(
                reduce(operator.add, (Corpus.read(prefix, languages) for prefix in train)),
                Corpus.read(valid, languages),
                arch=network_class,
                features=features.Store(store) if store else None,
                preset=system.preset,
                settings=overrides,
                device=self.device,
                resume=True,
                out=folder,
                **options,  # type: ignore[arg-type]
                **steps,  # type: ignore[arg-type]
            )

        own_code = [] if network_class in ARCHITECTURES.values() else [network_class]
        step = self.study.add(
            name,
            run,
            inputs=[*inputs, *filter(None, [store]), *step_files, *_source_files(own_code)],
            settings={
                "arch": architecture_name(network_class),
                "recipe": recipe if sized else [recipe, system.preset, overrides],
                "steps": [system.src_steps, system.tgt_steps],
                **options,
            },
            resumes=True,
        )
        return Trained(step, store, search, [cls.__module__ for cls in own_code], self.device)

    def _add_extraction(self) -> Path:
        config = self.config
        assert config.extract is not None
        if config.features or not config.image_dir:
            raise InputError("[extract] needs image_dir, and takes the place of features.")
        check_extractor_name(config.extract.extractor)
        image_dir, options = config.locate(config.image_dir), config.extract.model_dump()
        step = self.study.add(
            "features",
            lambda folder: features.extract(image_dir, out=folder, device=self.device, **options),
            inputs=[image_dir],
            settings=options,
            resumes=True,
        )
        return step.folder

    def _store_for(self, system: System, network_class: type[Network]) -> Path | None:
        if not network_class.uses_images:
            return None
        store = self.config.locate(system.features) if system.features else self.store
        if store is None:
            raise InputError('It reads images. Set features = "STORE", or image_dir and [extract].')
        return store

    def _segmenter_steps(self, system: System) -> tuple[dict[str, list[str] | None], list[Path]]:
        """Each side's steps with their files located, and those files."""
        files = []

        def located(spec: str) -> str:
            name, _, argument = spec.partition(":")
            if argument and name in STEPS_WITH_A_FILE.values():
                files.append(self.config.locate(argument))
                spec = f"{name}:{files[-1]}"
            if spec != LEARNED_BPE:
                parse_step(spec)
            return spec

        sides = {"src_steps": system.src_steps, "tgt_steps": system.tgt_steps}
        return {k: None if v is None else list(map(located, v)) for k, v in sides.items()}, files

    def _check_corpus(self, prefix: Path, languages: tuple[str, ...], store: Path | None) -> int:
        corpus = Corpus.read(prefix, languages)
        if not len(corpus):
            raise InputError(f"The corpus {prefix} is empty.")
        if store:
            needed = filled_rows(corpus, languages) if languages else None
            for _ in corpus.image_ids(self._known_images(store), needed):
                pass
        return len(corpus)

    def _open_images(self, store: Path) -> features.Store | PictureFolder:
        if self.study.maker_of(store) and self.config.image_dir:
            return PictureFolder(self.config.locate(self.config.image_dir))
        return features.Store(store)


def _source_files(classes: Iterable[type]) -> list[Path]:
    """A user's architecture is trained again when its file changes. A notebook has no such file."""
    modules = (inspect.getmodule(cls) for cls in classes)
    return [Path(file) for module in modules if (file := getattr(module, "__file__", None))]
