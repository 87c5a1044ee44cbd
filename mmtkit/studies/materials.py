"""The corpora, features and segmenters that a study reads, each checked before any step runs."""

from collections.abc import Container, Iterable, Mapping, Sequence
from functools import cache
from itertools import chain
from pathlib import Path

from mmtkit import features, models
from mmtkit.analysis import ContrastiveSet
from mmtkit.core.corpus import IMAGES, Corpus
from mmtkit.core.errors import InputError, blamed_on
from mmtkit.core.leaks import without_held_out
from mmtkit.core.model_names import HUB_PREFIX, is_hub_name
from mmtkit.core.prefixes import corpus_files, files_read
from mmtkit.features import PictureFolder
from mmtkit.studies.config import DataConfig, Extraction, System, by_language
from mmtkit.studies.digests import rows_digest
from mmtkit.studies.extraction import Extracted, as_name_part
from mmtkit.studies.runner import Study
from mmtkit.tokenize import LEARNED_BPE, STEPS_WITH_A_FILE, parse_step


class Materials:
    """Where features are to be extracted, it adds those steps to `study`."""

    def __init__(self, study: Study, config: DataConfig, device: str) -> None:
        self.study, self.config, self.device = study, config, device
        self._checked_rows = cache(self._check_corpus)
        self.rows_kept = cache(self._rows_kept)
        self.known_images = cache(self._open_images)
        self.checkpoint = cache(self._find_checkpoint)
        self.pictures = cache(self._open_pictures)
        self._named_ids = cache(self._read_named_ids)
        self._extracted: dict[Path, Extracted] = {}  # by their main store
        _check_one_source(config)

    @property
    def store(self) -> Path | None:
        """The study's own."""
        return self.store_of(self.config)

    def store_of(self, owner: DataConfig | System) -> Path | None:
        """The one that a study or a system names, or the main one of those that it extracts."""
        _check_one_source(owner)
        if owner.extract:
            return self._extracted_store(owner.extract)
        return self.config.locate(owner.features) if owner.features else None

    def stores(self, store: Path, corpus_name: str, ids: Iterable[str]) -> list[Path]:
        """`store`, and any that is extracted beside it for these pictures."""
        extracted = self._extracted.get(store)
        return extracted.stores(corpus_name, ids) if extracted else [store]

    def corpus_stores(self, store: Path, prefixes: Sequence[Path]) -> list[Path]:
        """The same, for the pictures of corpora."""
        if store not in self._extracted:
            return [store]
        found = (self.stores(store, prefix.name, self._named_ids(prefix)) for prefix in prefixes)
        return list(dict.fromkeys(chain(*found)))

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
        return files_read(prefix, [*languages, *[IMAGES] * bool(store), "json"])

    def rows(self, prefix: Path, languages: Sequence[str]) -> int:
        return self._checked_rows(prefix, tuple(languages), None, True)

    def without_tests(self, corpus: Corpus) -> Corpus:
        """Without the rows that a test set has too."""
        for prefix in self.config.test_corpora().values():
            test = Corpus.read(prefix, corpus.languages)
            corpus = without_held_out(corpus, test, corpus.languages)
        for name, contrastive in self.config.contrastive_tests().items():
            src, tgt = self.config.src, self.config.tgt
            data = ContrastiveSet.read(self.config.locate(contrastive.contrastive), src, tgt)
            test = Corpus.from_columns({src: data.sources, tgt: data.correct}, data.images)
            with blamed_on(f"The test {name}"):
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

    def hub_name(self, name: str) -> str:
        """The folder of `hf:FOLDER` is relative to the config, as every path is."""
        bare = name.removeprefix(HUB_PREFIX)
        folder = self.config.locate(bare)
        is_folder = is_hub_name(name) and bare and (folder.is_dir() or bare.startswith("."))
        return f"{HUB_PREFIX}{folder}" if is_folder else name

    def _find_checkpoint(self, name: str) -> models.Checkpoint:
        return models.Checkpoint.find(self.hub_name(name))

    def _extracted_store(self, options: Extraction) -> Path:
        config = self.config
        if config.image_dir is None:
            raise InputError("extract needs image_dir, the folder of the pictures.")
        name = "features"
        if options != config.extract:
            given = options.model_dump(exclude_none=True, exclude={"extractor"})
            name = as_name_part(f"features {options.extractor} {given}")
        if (main := self.study.folder / name) not in self._extracted:
            pictures, ids = self.pictures(), None
            if not config.extracts_whole_folder:
                prefixes = map(config.locate, filter(None, [*config.train, config.valid]))
                ids = [id_ for prefix in prefixes for id_ in self._named_ids(prefix)]
            self._extracted[main] = Extracted(self.study, name, options, pictures, ids, self.device)
        return main

    def _read_named_ids(self, prefix: Path) -> list[str]:
        """A picture that is missing is named later, by the check of what reads it."""
        if self.study.maker_of(prefix) or not corpus_files(prefix, [IMAGES]):
            return []
        return list(filter(None, Corpus.read(prefix).ids_among(self.pictures())))

    def _open_pictures(self) -> PictureFolder:
        assert self.config.image_dir is not None
        return PictureFolder(self.config.locate(self.config.image_dir))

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
            return self.pictures()
        return features.open_store(store)


def _check_one_source(owner: DataConfig | System) -> None:
    if owner.extract and owner.features:
        raise InputError("extract takes the place of features. Give one of them.")
