"""Nakamura & Yoshinaga's strategies and their control, joint captioning, and forward translation.

In each, `src` and `tgt` are the direction of the model that the new pairs will train.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import repeat
from numbers import Integral
from random import Random
from typing import Any

from mmtkit.augment.arguments import check_type
from mmtkit.augment.strategy import Row, Strategy, image_names
from mmtkit.core.corpus import IMAGES, Corpus
from mmtkit.core.errors import InputError
from mmtkit.core.images import image_id
from mmtkit.core.languages import find_language
from mmtkit.core.protocols import Captioner, LengthLimited, StoreReader, Translator
from mmtkit.core.sequences import as_strings
from mmtkit.core.text import is_blank


class BackTranslation(Strategy):
    """Translate target-language text into the source language. Images, if any, only ride along."""

    def __init__(self, translator: Translator, *, src: str, tgt: str) -> None:
        super().__init__(src=src, tgt=tgt, translator=translator)
        _check_direction(self, translator, tgt, src)
        self.translator = translator
        self.check_translator()

    def check_translator(self) -> None:
        if self.translator.uses_images:
            raise InputError("This translator reads images. Use multimodal-back-translate.")

    def rows(self, corpus: Corpus) -> Iterable[Row]:
        return map(Row, repeat(""), corpus.column(self.tgt), _any_images(corpus))

    def check(self, corpus: Corpus) -> None:
        _check_input(corpus, self.tgt, self.translator)

    def complete(self, rows: Sequence[Row]) -> Sequence[Row]:
        return _back_translated(self.translator, rows)


class MultimodalBackTranslation(BackTranslation):
    """Translate each target-language caption into the source language, looking at its image."""

    def check_translator(self) -> None:
        if not self.translator.uses_images:
            raise InputError("This translator reads no images. Use back-translate.")


class ForwardTranslation(Strategy):
    """Translate source-language captions: Hirasawa & Komachi's corpus for pre-training."""

    def __init__(self, translator: Translator, *, src: str, tgt: str) -> None:
        super().__init__(src=src, tgt=tgt, translator=translator)
        _check_direction(self, translator, src, tgt)
        self.translator = translator

    def rows(self, corpus: Corpus) -> Iterable[Row]:
        return map(Row, corpus.column(self.src), repeat(""), _any_images(corpus))

    def check(self, corpus: Corpus) -> None:
        _check_input(corpus, self.src, self.translator)

    def complete(self, rows: Sequence[Row]) -> Sequence[Row]:
        targets = _translated(self.translator, [row.source for row in rows], rows)
        return [row._replace(target=text) for row, text in zip(rows, targets, strict=True)]


class _FromImages(Strategy):
    """One pair for each image of the corpus, whatever text it has."""

    def rows(self, corpus: Corpus) -> Iterator[Row]:
        seen = {""}
        for name in image_names(corpus):
            if (id_ := image_id(name)) not in seen:
                seen.add(id_)
                yield Row(image=name)

    def check(self, corpus: Corpus) -> None:
        _check_images(corpus, self.models.values(), IMAGES)


class CaptionBackTranslation(_FromImages):
    """Caption each image in the target language, and back-translate that caption."""

    def __init__(self, captioner: Captioner, translator: Translator, *, src: str, tgt: str) -> None:
        super().__init__(src=src, tgt=tgt, captioner=captioner, translator=translator)
        check_type(Captioner, captioner=captioner)
        _own_codes(captioner, tgt)
        _check_direction(self, translator, tgt, src)
        self.captioner, self.translator = captioner, translator

    def complete(self, rows: Sequence[Row]) -> Sequence[Row]:
        images = [row.image for row in rows]
        (targets,) = _captions(self.captioner, images, self.tgt)
        return _back_translated(self.translator, list(map(Row, repeat(""), targets, images)))


class DualCaptioning(_FromImages):
    """Caption each image in both languages, independently: the two need not agree."""

    def __init__(
        self, src_captioner: Captioner, tgt_captioner: Captioner, *, src: str, tgt: str
    ) -> None:
        super().__init__(src=src, tgt=tgt, src_captioner=src_captioner, tgt_captioner=tgt_captioner)
        check_type(Captioner, **self.models)
        _own_codes(src_captioner, src)
        _own_codes(tgt_captioner, tgt)
        self.captioners = src_captioner, tgt_captioner

    def complete(self, rows: Sequence[Row]) -> Sequence[Row]:
        images = [row.image for row in rows]
        (sources,) = _captions(self.captioners[0], images, self.src)
        (targets,) = _captions(self.captioners[1], images, self.tgt)
        return list(map(Row, sources, targets, images))


class JointCaptioning(_FromImages):
    """Caption each image with one model that writes both languages, the second given the first."""

    def __init__(self, captioner: Captioner, *, src: str, tgt: str) -> None:
        super().__init__(src=src, tgt=tgt, captioner=captioner)
        check_type(Captioner, captioner=captioner)
        _own_codes(captioner, src, tgt)
        self.captioner = captioner

    def complete(self, rows: Sequence[Row]) -> Sequence[Row]:
        images = [row.image for row in rows]
        sources, targets = _captions(self.captioner, images, self.src, self.tgt)
        return list(map(Row, sources, targets, images))


class PairCaptions(Strategy):
    """The control: pair an image's independently written captions, as if they were translations.

    It takes up to `pairs_per_image` different pairs, spread evenly over the captions.
    """

    def __init__(self, *, src: str, tgt: str, pairs_per_image: int = 1, seed: int = 1) -> None:
        check_type(Integral, pairs_per_image=pairs_per_image, seed=seed)
        if pairs_per_image < 1:
            raise InputError("Each image must give at least one pair.")
        super().__init__(src=src, tgt=tgt)
        self.pairs_per_image, self.seed = int(pairs_per_image), int(seed)

    def settings(self) -> Mapping[str, Any]:
        return {"pairs_per_image": self.pairs_per_image, "seed": self.seed}

    def rows(self, corpus: Corpus) -> Iterator[Row]:
        by_image: dict[str, list[Row]] = {}
        for row in map(Row, corpus.column(self.src), corpus.column(self.tgt), image_names(corpus)):
            if id_ := image_id(row.image):
                by_image.setdefault(id_, []).append(row)
        for id_, rows in by_image.items():
            sources = list(dict.fromkeys(row.source for row in rows if not is_blank(row.source)))
            targets = list(dict.fromkeys(row.target for row in rows if not is_blank(row.target)))
            rng = Random(f"{self.seed} {id_}")
            rng.shuffle(sources)
            rng.shuffle(targets)
            for n in range(min(self.pairs_per_image, len(sources) * len(targets))):
                shift, place = divmod(n, len(sources))
                yield Row(sources[place], targets[(place + shift) % len(targets)], rows[0].image)

    def complete(self, rows: Sequence[Row]) -> Sequence[Row]:
        return rows


def _check_direction(strategy: Strategy, translator: Translator, reads: str, writes: str) -> None:
    check_type(Translator, translator=translator)
    wanted = [reads, writes]
    if [find_language(code, wanted) for code in (translator.src, translator.tgt)] != wanted:
        raise InputError(
            f"To make pairs for {strategy.src} to {strategy.tgt}, the translator must go from "
            f"{reads} to {writes}. This one goes from {translator.src} to {translator.tgt}."
        )


def _any_images(corpus: Corpus) -> Iterable[str]:
    return corpus.column(IMAGES) if corpus.has_images else repeat("")


def _check_input(corpus: Corpus, lang: str, translator: Translator) -> None:
    if isinstance(translator, LengthLimited):
        translator.check_lengths(corpus.column(lang), f"{corpus.name}.{lang}")
    if translator.uses_images:
        image_names(corpus)
        _check_images(corpus, [translator], lang)


def _own_codes(captioner: Captioner, *languages: str) -> list[str]:
    """The captioner's code for each of the `languages`. It must write them all."""
    written = as_strings("captioner.languages", captioner.languages)
    codes = [code for lang in languages if (code := find_language(lang, written))]
    if len(set(codes)) < len(languages):
        raise InputError(
            f"This needs a captioner that writes {' and '.join(languages)}, "
            f"and has one that writes {' and '.join(written)}."
        )
    return codes


def _captions(captioner: Captioner, images: Sequence[str], *languages: str) -> list[list[str]]:
    """For each of the `languages`, a caption of each image."""
    captions = captioner.caption(images)
    return [as_strings("captions", captions[code]) for code in _own_codes(captioner, *languages)]


def _check_images(corpus: Corpus, models: Iterable[Any], needed_with: str) -> None:
    """A model that shows its store has it searched for each image, before the work starts."""
    for model in models:
        if isinstance(model, StoreReader) and model.uses_images:
            corpus.check_images(model.require_store(), [needed_with])


def _back_translated(translator: Translator, rows: Sequence[Row]) -> list[Row]:
    sources = _translated(translator, [row.target for row in rows], rows)
    return [row._replace(source=text) for row, text in zip(rows, sources, strict=True)]


def _translated(translator: Translator, lines: Sequence[str], rows: Sequence[Row]) -> list[str]:
    """An empty line stays empty, whatever the translator would make of it."""
    filled = [n for n, line in enumerate(lines) if not is_blank(line)]
    images = [rows[n].image for n in filled] if translator.uses_images else None
    outputs = translator.translate([lines[n] for n in filled], images) if filled else []
    outputs = as_strings("translations", outputs)
    if len(outputs) != len(filled):
        raise InputError(f"The translator gave {len(outputs)} lines for {len(filled)}.")
    by_row = dict(zip(filled, outputs, strict=True))
    return [by_row.get(n, "") for n in range(len(lines))]
