"""Nakamura & Yoshinaga's study: which synthetic pairs help a multimodal translator?"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from mmtkit import analysis, augment, features, models
from mmtkit.core import Corpus, InputError
from mmtkit.core.errors import blamed_on
from mmtkit.core.languages import find_language
from mmtkit.core.outputs import StrPath
from mmtkit.core.text import check_token
from mmtkit.studies.config import System
from mmtkit.studies.evaluation import Evaluation
from mmtkit.studies.papers.nakamura import controls
from mmtkit.studies.papers.nakamura.config import AugmentationConfig
from mmtkit.studies.papers.nakamura.splits import ImageSplit
from mmtkit.studies.results import Panel, add_report
from mmtkit.studies.runner import Study
from mmtkit.studies.runs import Run
from mmtkit.studies.training import Trained, Workshop
from mmtkit.studies.translators import Judged, judged

BASELINE, ALL_REAL = "real", "all real"
PASSES = 20  # of a translator over its data, where its settings do not say how long it trains


class Augmentation(AugmentationConfig):
    def plan(self, out: StrPath, device: str = "auto") -> Study:
        """Check the whole config and its inputs, and give the steps. Nothing runs yet."""
        check_token(self.tag)
        models.SearchSettings.parse(self.generation, "generation")
        study = Study(out)
        workshops = (Workshop(study, config, device) for config in self.by_source())
        add_report([panel for workshop in workshops for panel in _Planner(workshop).panels()])
        return study


class _Planner:
    """The steps for one source language. Their names all start with it."""

    def __init__(self, workshop: Workshop) -> None:
        config = workshop.config
        assert isinstance(config, AugmentationConfig)
        self.workshop, self.config, self.evaluation = workshop, config, Evaluation(workshop, config)
        self.src, self.tgt, self.valid = config.src, config.tgt, config.locate(config.valid)
        self.train = [config.locate(prefix) for prefix in config.train]
        held_out = [config.valid, *config.tests.values(), *config.caption_valid.values()]
        captioned = [*config.captions, *config.caption_valid]
        if strays := [lang for lang in captioned if not find_language(lang, config.languages())]:
            raise InputError(
                f"There are captions in {min(strays)}, which this study does not have."
            )
        self.split = ImageSplit(workshop, list(map(config.locate, held_out)), config.split_seed)
        self.total, self.sizes = len(self.split.order), config.real or [config.split]
        if not max(self.sizes) <= config.split < self.total or max([0, *config.curve]) > self.total:
            raise InputError(
                f"For {self.src}, real must not pass split, which must be below the {self.total} "
                "training images, and curve must not pass those."
            )
        self._all_pairs = len(Corpus.read_all(self.train))
        self._models: dict[str, Trained] = {}
        self._runs: dict[str, Run] = {}

    def panels(self) -> list[Panel]:
        config, panels = self.config, []
        for size in dict.fromkeys(self.sizes):
            systems = {BASELINE: self._forward(size)}
            for strategy in dict.fromkeys(config.strategies):
                seeds = config.seeds[:1] if strategy in config.one_seed else config.seeds
                for pairs in config.pairs_per_image if strategy == "pair-captions" else [1]:
                    row = strategy + f"-{pairs}" * (pairs > 1)
                    generate = partial(self._synthetic, size, row, strategy, pairs)
                    systems[f"+ {row}"] = self._forward(size, row, generate, seeds)
            if config.all_real:
                systems[ALL_REAL] = self._forward(self.total)
            name = f"{self.src}-{self.tgt} {size}"
            panels.append(Panel(self.evaluation, systems, name))
        if config.curve:
            sizes = sorted({*config.curve, *self.sizes, *[self.total] * config.all_real})
            by_size = dict(zip(dict.fromkeys(self.sizes), panels, strict=True))
            for size in sizes:
                rows = by_size[size].systems if size in by_size else {BASELINE: self._forward(size)}
                rows = {name: runs for name, runs in rows.items() if name != ALL_REAL}
                panels.append(
                    Panel(self.evaluation, rows, f"{self.src}-{self.tgt}", size, tabled=False)
                )
        return panels

    def _forward(
        self,
        size: int,
        row: str = BASELINE,
        synthetic: Callable[[int], Path] | None = None,
        seeds: Sequence[int] = (),
    ) -> list[Run]:
        names = {seed: f"{self.src}/{size}/{row}/{seed}" for seed in seeds or self.config.seeds}
        for seed, name in names.items():
            if name not in self._runs:
                data = [self._real(size), *([synthetic(seed)] if synthetic else [])]
                model = self._model(
                    name, "translator", seed, [self.src, self.tgt], data, self.valid
                )
                self._runs[name] = self.evaluation.add(name, model)
        return [self._runs[name] for name in names.values()]

    def _synthetic(self, size: int, row: str, strategy: str, pairs: int, seed: int) -> Path:
        name, study = f"generate/{self.src}/{size}/{row}/{seed}", self.workshop.study
        if name not in study.steps:
            if "filtered" in strategy:
                self._add_filtering(name, size, strategy, seed)
            else:
                self._add_generation(name, size, strategy, pairs, seed)
        return study[name].folder / "corpus"

    def _add_filtering(self, name: str, size: int, strategy: str, seed: int) -> None:
        config, shuffled = self.config, strategy.startswith("shuffled")
        pictures = self._pictures(strategy)
        data = self._synthetic(size, "back-translate", "back-translate", 1, seed)

        def keep(corpus: Corpus) -> Corpus:
            return augment.filter_pairs(
                corpus,
                src=self.src,
                tgt=self.tgt,
                matcher=features.make_matcher(config.matcher, self.workshop.device),
                pictures=pictures,
                keep_fittest=config.keep_fittest,
            )

        def run(folder: Path) -> None:
            corpus = Corpus.read(data, [self.src, self.tgt])
            kept = controls.shuffled_filtering(corpus, keep, seed) if shuffled else keep(corpus)
            kept.write(folder / "corpus")

        self.workshop.study.add(
            name,
            run,
            inputs=[data, pictures],
            settings=[config.matcher, config.keep_fittest],
            code=[augment, features, *[controls, analysis.wrong_images] * shuffled],
        )

    def _add_generation(self, name: str, size: int, strategy: str, pairs: int, seed: int) -> None:
        make, trained, languages = self._strategy(size, strategy, pairs, seed)
        spare = slice(self.config.split, None)
        if strategy == "pair-captions":
            data = self.split.add(
                f"data/{self.src}/spare-captions", self._both_captions(), languages, spare
            )
        else:  # without the real sources, which no strategy may see
            data = self.split.add(f"data/{self.src}/spare", self.train, [self.tgt], spare)
        search = {"seed": seed} | self.config.generation
        generators = [Judged(model, search) for model in trained]
        if "reranked" in strategy:
            generators = [self._reranked(model, strategy, search) for model in trained]
        code = [augment, *(item for model in generators for item in model.code)]
        if strategy.startswith("shuffled"):
            code += [controls, analysis.wrong_images]

        def run(folder: Path) -> None:
            made = make(*(model.load() for model in generators), src=self.src, tgt=self.tgt)
            made(Corpus.read(data, languages), folder / "corpus", tag=self.config.tag)

        self.workshop.study.add(
            name,
            run,
            inputs=[data, *(item for model in generators for item in model.inputs)],
            settings=[self.config.tag, [model.settings for model in generators]],
            code=code,
            resumes=True,
        )

    def _reranked(self, model: Trained, strategy: str, search: dict[str, Any]) -> Judged:
        if search.get("sample"):
            raise InputError(
                f"{strategy} chooses among a beam's translations, so it cannot sample."
            )
        self._pictures(strategy)
        system = System(rerank=self.config.matcher)
        return replace(judged(self.config, system, model), options=search)

    def _pictures(self, strategy: str) -> Path:
        """Their folder, which must have those of the training data."""
        if self.config.image_dir is None:
            raise InputError(f"{strategy} looks at the pictures themselves. Set image_dir.")
        features.make_matcher(self.config.matcher)  # checks the name, and loads nothing
        folder = self.config.locate(self.config.image_dir)
        for prefix in self.train:
            self.workshop.materials.corpus_inputs(prefix, [self.tgt], folder)
        return folder

    def _strategy(
        self, size: int, name: str, pairs: int, seed: int
    ) -> tuple[Callable[..., augment.Strategy], list[Trained], list[str]]:
        """Its class, its models, and the languages that it reads."""
        src, tgt = self.src, self.tgt
        if name == "pair-captions":
            return partial(augment.PairCaptions, pairs_per_image=pairs, seed=seed), [], [src, tgt]
        if name == "dual-caption":
            return augment.DualCaptioning, [self._captioner(lang, seed) for lang in (src, tgt)], []
        real = [self._real(size)]
        if name == "joint-caption":
            label = f"{src}/{size}/joint-captioner/{seed}"
            joint = self._model(label, "captioner", seed, [tgt, src], real, self.valid)
            return augment.JointCaptioning, [joint], []
        role = "text_translator" if name == "back-translate" or "reranked" in name else "translator"
        label = f"{src}/{size}/backward-{role.replace('_', '-')}/{seed}"
        backward = self._model(label, role, seed, [tgt, src], real, self.valid)
        if name == "caption-back-translate":
            return augment.CaptionBackTranslation, [self._captioner(tgt, seed), backward], []
        if (backward.store is None) != (role == "text_translator"):
            raise InputError(
                f"For {name}, {role} must read {'no ' * (role != 'translator')}images."
            )
        if name.startswith("shuffled"):
            return partial(controls.ShuffledBackTranslation, seed=seed), [backward], [tgt]
        if name == "back-translate":
            return augment.BackTranslation, [backward], [tgt]
        return augment.MultimodalBackTranslation, [backward], [tgt]

    def _real(self, size: int) -> Path:
        name = f"data/{self.src}/real-{size}"
        return self.split.add(name, self.train, [self.src, self.tgt], slice(size))

    def _captioner(self, lang: str, seed: int) -> Trained:
        """Trained on all the captions of the `split` images, however few the translators get."""
        config = self.config
        prefixes = [config.locate(config.captions[lang])] if lang in config.captions else self.train
        data = self.split.add(
            f"data/{self.src}/captions-{lang}", prefixes, [lang], slice(config.split)
        )
        valid = self.valid
        if lang in config.caption_valid:  # its captions of the validation images
            shown = self.split.ids_of(self.valid)
            prefix = config.locate(config.caption_valid[lang])
            valid = self.split.add(
                f"data/{self.src}/valid-captions-{lang}", [prefix], [lang], shown
            )
        return self._model(
            f"{self.src}/captioner-{lang}/{seed}", "captioner", seed, [lang], [data], valid
        )

    def _both_captions(self) -> list[Path]:
        prefixes = {self.config.captions.get(lang) for lang in (self.src, self.tgt)}
        if len(prefixes) > 1 or (prefix := prefixes.pop()) is None:
            raise InputError(
                f"pair-captions needs captions.{self.src} and captions.{self.tgt} to be one corpus."
            )
        return [self.config.locate(prefix)]

    def _model(
        self, name: str, role: str, seed: int, languages: list[str], train: list[Path], valid: Path
    ) -> Trained:
        if name not in self._models:
            # One recipe for all translators, so that only their data differs.
            pairs = self.split.rows[train[0]] if role == "captioner" else self._all_pairs
            system: System = getattr(self.config, role)
            with blamed_on(role):
                if system.train:
                    raise InputError("This study chooses each model's data, so it takes no train.")
                self._models[name] = self.workshop.add_training(
                    f"train/{name}",
                    system,
                    seed,
                    languages,
                    train,
                    valid,
                    kind="captioner" if role == "captioner" else "translator",
                    pairs=pairs,
                    passes=None if role == "captioner" else PASSES,
                )
        return self._models[name]
