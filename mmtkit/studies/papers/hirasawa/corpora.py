"""The steps that make the corpora of a pre-training study: the task's, and the general one."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from itertools import chain, count, repeat
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmtkit import augment, tokenize
from mmtkit.core import Corpus, InputError
from mmtkit.core.corpus import IMAGES
from mmtkit.core.errors import blamed_on
from mmtkit.core.leaks import without_held_out
from mmtkit.core.prefixes import files_read
from mmtkit.core.text import compose, is_blank
from mmtkit.studies.config import by_language
from mmtkit.studies.digests import rows_digest
from mmtkit.studies.papers.hirasawa.config import TransferConfig
from mmtkit.studies.training import Workshop
from mmtkit.tokenize import LEARNED_BPE, Bpe, Pipeline, segment_lines, word_steps

logger = logging.getLogger(__name__)


class Data(NamedTuple):
    name: str  # in the names of steps
    prefixes: list[Path]
    pairs: int


class TransferData:
    def __init__(self, workshop: Workshop, config: TransferConfig) -> None:
        self.workshop, self.study, self.config = workshop, workshop.study, config
        self.materials = workshop.materials
        self.languages = [config.src, config.tgt]
        self._train = self._locate(config.train)
        self._task = Corpus.read_all(self._train, self.languages)
        if isinstance(config.valid, int):
            if config.valid >= len(self._task):
                raise InputError(f"valid = {config.valid} leaves no line of {self._task.name}.")
            self._valid = self._shuffled(self._task, config.valid)
            self.valid = self._add("valid", self._valid, self._train)
        else:
            self.valid = config.locate(config.valid)
            self._valid = Corpus.read(self.valid, self.languages)
        self._training_pairs = cache(self._without_held_out)
        self._names: dict[tuple[Path, ...], str] = {}
        self.word_steps = {lang: self._word_steps(lang) for lang in self.languages}

    def task(self, prefixes: Sequence[Path] = (), size: int | None = None) -> Data:
        """The study's training pairs or these, without any held out; or a random `size` of them.

        A smaller part lies inside a larger one.
        """
        located = self._locate(prefixes) or self._train
        corpus, is_whole = self._training_pairs(tuple(located))
        name = self._name(located, len(corpus))
        if size is not None and size != len(corpus):
            if size > len(corpus):
                raise InputError(
                    f"The curve cannot reach {size}: {corpus.name} has {len(corpus)} pairs."
                )
            name, corpus = f"{size}-of-{name}", self._shuffled(corpus, size)
        elif is_whole:
            return Data(name, located, len(corpus))
        return Data(name, [self._add(name, corpus, located)], len(corpus))

    def _without_held_out(self, prefixes: tuple[Path, ...]) -> tuple[Corpus, bool]:
        """The pairs to train on, and whether the files at `prefixes` hold just those."""
        whole = Corpus.read_all(prefixes, self.languages)
        corpus = self.materials.without_tests(whole)
        if isinstance(self.config.valid, int):
            return _without(corpus, [self._valid], self.config.src, corpus), False
        corpus = without_held_out(corpus, self._valid, self.languages)
        return corpus, len(corpus) == len(whole)

    def _name(self, prefixes: Sequence[Path], pairs: int) -> str:
        """A corpus goes by its size, and a second of that size by a number too."""
        names = (f"{pairs}.{n}" if n > 1 else str(pairs) for n in count(1))
        free = next(name for name in names if name not in self._names.values())
        return self._names.setdefault(tuple(prefixes), free)

    def check_images(self, prefixes: Sequence[Path] = ()) -> None:
        """Now, since the parts that steps write of them cannot be checked yet."""
        for prefix in self._locate(prefixes) or self._train:
            self.materials.corpus_inputs(prefix, self.languages, self.materials.store)

    @cached_property
    def general(self) -> Data:
        general, corpus = self.config.general, self.general_rows
        prefix = self._add("general", corpus, self._locate(general.train), general.undo)
        return Data(
            "general", [self._translated(prefix) if general.translate else prefix], len(corpus)
        )

    @cached_property
    def general_rows(self) -> Corpus:
        """None has an image of validation or test, or could be one of their pairs."""
        general = self.config.general
        languages = self.languages[:1] if general.translate else self.languages
        corpus = Corpus.read_all(self._locate(general.train), languages)
        if general.only_task_images:
            corpus = corpus.subset(np.flatnonzero(corpus.shares_images(self._task)))
        tests = (Corpus.read(p, self.languages) for p in self._locate(self.config.tests.values()))
        held_out, raw = [self._valid, *tests], self._undone(corpus, general.undo)
        corpus = _without(corpus, held_out, self.config.src, raw, by_image=general.translate)
        if not len(corpus):
            raise InputError(f"No row of {corpus.name} is left to pre-train on.")
        if general.valid and not general.translate:
            own = Corpus.read(self.config.locate(general.valid), languages)
            corpus = without_held_out(corpus, own, languages)
        return corpus

    @cached_property
    def general_valid(self) -> Path:
        general = self.config.general
        if general.valid is None:
            return self.valid
        prefix = self.config.locate(general.valid)
        if not general.undo:
            return prefix
        return self._add(
            "general-valid", Corpus.read(prefix, self.languages), [prefix], general.undo
        )

    def check_general_images(self, store: Path) -> None:
        own = self.config.general.valid
        valid = Corpus.read(self.config.locate(own), self.languages) if own else self._valid
        for corpus in (self.general_rows, valid):
            corpus.check_images(self.materials.known_images(store), corpus.languages)

    @cached_property
    def general_steps(self) -> dict[str, list[str]]:
        """Each language's whole pipeline, with the general BPE."""
        codes = self.config.general.codes or self._add_codes()
        return {lang: [*steps, f"bpe:{codes}"] for lang, steps in self.word_steps.items()}

    def _add_codes(self) -> Path:
        (prefix,), merges = self.general.prefixes, self.config.general.merges or 0
        steps, files = self.materials.segmenter_steps(self.word_steps)

        def run(folder: Path) -> None:
            corpus = Corpus.read(prefix, self.languages)
            split = (segment_lines(Pipeline(s or ()), corpus.column(k)) for k, s in steps.items())
            Bpe.learn(chain.from_iterable(split), merges).save(folder / "codes")

        settings = [merges, self.word_steps]
        step = self.study.add(
            "codes", run, inputs=[prefix, *files], settings=settings, code=[tokenize]
        )
        return step.folder / "codes"

    def _translated(self, prefix: Path) -> Path:
        config, task = self.config, self.task(self.config.generator.train or ())
        steps = {lang: [*steps, LEARNED_BPE] for lang, steps in self.word_steps.items()}
        steps |= by_language(config.generator.steps, self.languages)
        system = config.generator.model_copy(update={"steps": steps})
        with blamed_on("generator"):
            model = self.workshop.add_training(
                "train/generator",
                system,
                config.split_seed,
                self.languages,
                task.prefixes,
                self.valid,
                pairs=task.pairs,
            )

        def run(folder: Path) -> None:
            strategy = augment.ForwardTranslation(model.load(), src=config.src, tgt=config.tgt)
            strategy(Corpus.read(prefix, [config.src]), folder / "corpus")

        step = self.study.add(
            "generate",
            run,
            inputs=[prefix, *model.inputs],
            settings=model.search,
            code=[augment, *model.code],
            resumes=True,
        )
        return step.folder / "corpus"

    def _word_steps(self, lang: str) -> list[str]:
        config = self.config
        default = [] if config.tokenized else word_steps(lang, normalize=lang == config.src)
        steps = config.steps.get(lang, default)
        if any(step.partition(":")[0] in ("bpe", "sentencepiece") for step in steps):
            raise InputError(f"steps.{lang} must end at words: this study adds the subwords.")
        return steps

    def _undone(self, corpus: Corpus, undo: dict[str, list[str]]) -> Corpus:
        steps, _ = self.materials.segmenter_steps(by_language(undo, self.languages))
        for lang in set(steps) & set(corpus.languages):
            corpus = corpus.derive(lang, lang, Pipeline(steps[lang] or ()).undo)
        return corpus

    def _shuffled(self, corpus: Corpus, count: int) -> Corpus:
        order = np.random.default_rng(self.config.split_seed).permutation(len(corpus))
        return corpus.subset(order[:count])

    def _add(
        self,
        name: str,
        corpus: Corpus,
        sources: Sequence[Path],
        undo: dict[str, list[str]] | None = None,
    ) -> Path:
        """Add, once, the step that writes `corpus`. Gives its prefix.

        It goes by the rows themselves, so a new test set that removes none repeats no training.
        """
        name, columns = f"data/{name}", corpus.columns
        if name not in self.study.steps:
            written = self._undone(corpus, undo or {})
            self.study.add(
                name,
                lambda folder: written.write(folder / "corpus"),
                inputs=[path for p in sources for path in files_read(p, [*columns, "json"])],
                settings=[columns, rows_digest(corpus, columns), undo],
                code=[tokenize] if undo else [],
            )
        return self.study[name].folder / "corpus"

    def _locate(self, prefixes: Iterable[Path]) -> list[Path]:
        return list(map(self.config.locate, prefixes))


def _without(
    corpus: Corpus, held_out: Sequence[Corpus], src: str, raw: Corpus, *, by_image: bool = False
) -> Corpus:
    """The rows that share neither their image, nor their `raw` text in `src`, with one held out.

    If `by_image`, a shared text counts only where one of the two rows names no image.
    """
    sources, unpictured = set(), set()
    for other in held_out:
        for text, has_image in _sources(other, src):
            sources.add(text)
            if not has_image:
                unpictured.add(text)
    shared = (
        text in (unpictured if by_image and has_image else sources)
        for text, has_image in _sources(raw, src)
    )
    taken = np.fromiter(shared, dtype=bool)
    for other in held_out:
        if corpus.has_images and other.has_images:
            taken |= corpus.shares_images(other)
    if taken.any():
        logger.warning(
            "Left out %s rows of %s, whose source or image is held out.",
            f"{taken.sum():,}",
            corpus.name,
        )
    return corpus.subset(np.flatnonzero(~taken))


def _sources(corpus: Corpus, src: str) -> Iterator[tuple[str, bool]]:
    """The letters of each row's source, and whether it names an image."""
    images = corpus.column(IMAGES) if corpus.has_images else repeat("")
    for line, image in zip(corpus.column(src), images, strict=False):
        yield _letters(line), not is_blank(image)


def _letters(line: str) -> str:
    """What two corpora's copies of a sentence share, however each was cased and split."""
    return compose(line).replace(" ", "").casefold()
