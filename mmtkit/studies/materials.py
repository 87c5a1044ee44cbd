"""The corpora, features and segmenters that a study reads, each checked before any step runs."""

from collections.abc import Container, Mapping, Sequence
from functools import cache
from pathlib import Path

from mmtkit import features, models
from mmtkit.core.corpus import IMAGES, Corpus
from mmtkit.core.errors import InputError
from mmtkit.core.leaks import without_held_out
from mmtkit.core.model_names import HUB_PREFIX
from mmtkit.core.prefixes import corpus_files
from mmtkit.features import PictureFolder, check_extractor_name
from mmtkit.studies.config import StudyConfig, by_language
from mmtkit.studies.digests import rows_digest
from mmtkit.studies.runner import Study
from mmtkit.studies.steps import Step
from mmtkit.tokenize import LEARNED_BPE, STEPS_WITH_A_FILE, parse_step


class Materials:
    """Where `config` asks for an extraction, it adds that step to `study`."""

    def __init__(self, study: Study, config: StudyConfig, device: str) -> None:
        self.study, self.config, self.device = study, config, device
        self._checked_rows = cache(self._check_corpus)
        self.rows_kept = cache(self._rows_kept)
        self.known_images = cache(self._open_images)
        self.checkpoint = cache(self._find_checkpoint)
        self.store = config.locate(config.features) if config.features else None
        if config.extract:
            self.store = (study.steps.get("features") or self._add_extraction()).folder

    def corpus_inputs(
        self,
        prefix: Path,
        languages: Sequence[str],
        store: Path | None = None,
        *,
        all_images: bool = True,
    ) -> list[Path]:
        """What a step depends on if it reads these columns and, with a `store`, the images."""
        if self.study.maker_of(prefix):
            return [prefix]
        self._checked_rows(prefix, tuple(languages), store, all_images)
        return corpus_files(prefix, [*languages, *[IMAGES] * bool(store), "json"])

    def rows(self, prefix: Path, languages: Sequence[str]) -> int:
        return self._checked_rows(prefix, tuple(languages), None, True)

    def without_tests(self, corpus: Corpus) -> Corpus:
        """Without the rows that a test set has too."""
        for prefix in self.config.tests.values():
            test = Corpus.read(self.config.locate(prefix), corpus.languages)
            corpus = without_held_out(corpus, test, corpus.languages)
        return corpus

    def _rows_kept(
        self, train: tuple[Path, ...], valid: Path, languages: tuple[str, ...]
    ) -> str | None:
        """A digest of the rows that are left to train on, or None if none is held out.

        Whoever adds a step that writes a corpus takes the held-out rows from it then.
        """
        if any(map(self.study.maker_of, [*train, valid])):
            return None
        corpus = Corpus.read_all(train, languages)
        kept = without_held_out(
            self.without_tests(corpus), Corpus.read(valid, languages), languages
        )
        return rows_digest(kept, languages) if len(kept) < len(corpus) else None

    def _find_checkpoint(self, name: str) -> models.Checkpoint:
        """The folder of `hf:FOLDER` is relative to the config, as every path is."""
        bare = name.removeprefix(HUB_PREFIX)
        folder = self.config.locate(bare)
        is_folder = bare and (folder.is_dir() or bare.startswith("."))
        return models.Checkpoint.find(str(folder) if is_folder else name)

    def _add_extraction(self) -> Step:
        config = self.config
        assert config.extract is not None
        if config.features or not config.image_dir:
            raise InputError("[extract] needs image_dir, and takes the place of features.")
        check_extractor_name(config.extract.extractor)
        image_dir, options = config.locate(config.image_dir), config.extract.model_dump()
        return self.study.add(
            "features",
            lambda folder: features.extract(image_dir, out=folder, device=self.device, **options),
            inputs=[image_dir],
            settings=options,
            code=[features],
            resumes=True,
        )

    def segmenter_steps(
        self, specs: Mapping[str, list[str] | None]
    ) -> tuple[dict[str, list[str] | None], list[Path]]:
        """Each language's steps with their files located, and those files."""
        files = []

        def located(spec: str) -> str:
            name, _, argument = spec.partition(":")
            if argument and name in STEPS_WITH_A_FILE.values():
                files.append(self.config.locate(argument))
                spec = f"{name}:{files[-1]}"
                if self.study.maker_of(files[-1]):
                    return spec
            if spec != LEARNED_BPE:
                parse_step(spec)
            return spec

        languages = self.config.languages()
        if strays := by_language(specs, languages).keys() - languages:
            raise InputError(
                f"steps.{min(strays)} is for a language that this study does not have."
            )
        return {k: None if v is None else list(map(located, v)) for k, v in specs.items()}, files

    def _check_corpus(
        self, prefix: Path, languages: tuple[str, ...], store: Path | None, all_images: bool
    ) -> int:
        corpus = Corpus.read(prefix, languages)
        if not len(corpus):
            raise InputError(f"The corpus {prefix} is empty.")
        if store:
            corpus.check_images(self.known_images(store), languages, optional=not all_images)
        return len(corpus)

    def _open_images(self, store: Path) -> Container[str]:
        pictures = self.config.image_dir and self.config.locate(self.config.image_dir)
        if pictures and (store == pictures or self.study.maker_of(store)):
            return PictureFolder(pictures)
        return features.open_store(store)
