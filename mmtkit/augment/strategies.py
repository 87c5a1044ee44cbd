"""Nakamura & Yoshinaga's strategies and their control, joint captioning, and forward translation.

In each, `src` and `tgt` are the direction of the model that the new pairs will train.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import repeat
from random import Random
from typing import Any

from mmtkit.augment.strategy import Row, Strategy, image_names
from mmtkit.core.corpus import IMAGES, Corpus
from mmtkit.core.errors import InputError
from mmtkit.core.images import image_id
from mmtkit.core.protocols import Captioner, Translator
from mmtkit.core.text import is_blank


class BackTranslation(Strategy):
    """Translate target-language text into the source language. Images, if any, only ride along."""

    def __init__(self, translator: Translator, *, src: str, tgt: str) -> None:
        super().__init__(src=src, tgt=tgt, translator=_backward(translator, src, tgt))
        self.translator = translator
        self.check_translator()

    def check_translator(self) -> None:
        if self.translator.uses_images:
            raise InputError("This translator reads images. Use multimodal-back-translate.")

    def rows(self, corpus: Corpus) -> Iterable[Row]:
        return map(Row, repeat(""), corpus.column(self.tgt), _any_images(corpus))

    def check(self, corpus: Corpus) -> None:
        _check_input(corpus, self.translator)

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
        self.translator = _going(translator, src, tgt, f"{src} to {tgt}")
        super().__init__(src=src, tgt=tgt, translator=translator)

    def rows(self, corpus: Corpus) -> Iterable[Row]:
        return map(Row, corpus.column(self.src), repeat(""), _any_images(corpus))

    def check(self, corpus: Corpus) -> None:
        _check_input(corpus, self.translator)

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
        self.captioner, self.translator = _writing(captioner, tgt), _backward(translator, src, tgt)
        super().__init__(src=src, tgt=tgt, captioner=captioner, translator=translator)

    def complete(self, rows: Sequence[Row]) -> Sequence[Row]:
        images = [row.image for row in rows]
        targets = self.captioner.caption(images)[self.tgt]
        return _back_translated(self.translator, list(map(Row, repeat(""), targets, images)))


class DualCaptioning(_FromImages):
    """Caption each image in both languages, independently: the two need not agree."""

    def __init__(
        self, src_captioner: Captioner, tgt_captioner: Captioner, *, src: str, tgt: str
    ) -> None:
        self.captioners = _writing(src_captioner, src), _writing(tgt_captioner, tgt)
        super().__init__(src=src, tgt=tgt, src_captioner=src_captioner, tgt_captioner=tgt_captioner)

    def complete(self, rows: Sequence[Row]) -> Sequence[Row]:
        images = [row.image for row in rows]
        first, second = (captioner.caption(images) for captioner in self.captioners)
        return list(map(Row, first[self.src], second[self.tgt], images))


class JointCaptioning(_FromImages):
    """Caption each image with one model that writes both languages, the second given the first."""

    def __init__(self, captioner: Captioner, *, src: str, tgt: str) -> None:
        self.captioner = _writing(captioner, src, tgt)
        super().__init__(src=src, tgt=tgt, captioner=captioner)

    def complete(self, rows: Sequence[Row]) -> Sequence[Row]:
        images = [row.image for row in rows]
        captions = self.captioner.caption(images)
        return list(map(Row, captions[self.src], captions[self.tgt], images))


class PairCaptions(Strategy):
    """The control: pair an image's independently written captions, as if they were translations.

    It takes up to `pairs_per_image` different pairs, spread evenly over the captions.
    """

    def __init__(self, *, src: str, tgt: str, pairs_per_image: int = 1, seed: int = 1) -> None:
        if pairs_per_image < 1:
            raise InputError("Each image must give at least one pair.")
        super().__init__(src=src, tgt=tgt)
        self.pairs_per_image, self.seed = pairs_per_image, seed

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


def _backward(translator: Translator, src: str, tgt: str) -> Translator:
    return _going(translator, tgt, src, f"{src} to {tgt}")


def _going(translator: Translator, reads: str, writes: str, purpose: str) -> Translator:
    if (translator.src, translator.tgt) != (reads, writes):
        raise InputError(
            f"To make pairs for {purpose}, the translator must go from {reads} to {writes}. "
            f"This one goes from {translator.src} to {translator.tgt}."
        )
    return translator


def _any_images(corpus: Corpus) -> Iterable[str]:
    return corpus.column(IMAGES) if corpus.has_images else repeat("")


def _check_input(corpus: Corpus, translator: Translator) -> None:
    if check_lengths := getattr(translator, "check_lengths", None):
        check_lengths(corpus.column(translator.src), f"{corpus.name}.{translator.src}")
    if translator.uses_images:
        image_names(corpus)
        _check_images(corpus, [translator], translator.src)


def _writing(captioner: Captioner, *languages: str) -> Captioner:
    if not set(languages) <= set(captioner.languages):
        raise InputError(
            f"This needs a captioner that writes {' and '.join(languages)}, "
            f"and has one that writes {' and '.join(captioner.languages)}."
        )
    return captioner


def _check_images(corpus: Corpus, models: Iterable[Any], needed_with: str) -> None:
    """A model that shows its store has it searched for each image, before the work starts."""
    for model in models:
        if hasattr(model, "require_store") and model.uses_images:
            corpus.check_images(model.require_store(), [needed_with])


def _back_translated(translator: Translator, rows: Sequence[Row]) -> list[Row]:
    sources = _translated(translator, [row.target for row in rows], rows)
    return [row._replace(source=text) for row, text in zip(rows, sources, strict=True)]


def _translated(translator: Translator, lines: Sequence[str], rows: Sequence[Row]) -> list[str]:
    """An empty line stays empty, whatever the translator would make of it."""
    filled = [n for n, line in enumerate(lines) if not is_blank(line)]
    images = [rows[n].image for n in filled] if translator.uses_images else None
    outputs = translator.translate([lines[n] for n in filled], images) if filled else []
    if len(outputs) != len(filled):
        raise InputError(f"The translator gave {len(outputs)} lines for {len(filled)}.")
    by_row = dict(zip(filled, outputs, strict=True))
    return [by_row.get(n, "") for n in range(len(lines))]
