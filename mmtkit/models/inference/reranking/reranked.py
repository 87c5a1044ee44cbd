"""A translator whose picture chooses among its translations."""

import inspect
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmtkit.core import Described, InputError, Picture, PictureMatcher, Pictures, Scorer, StrPath
from mmtkit.core.arguments import as_count, check_type
from mmtkit.core.bleu import Bleu
from mmtkit.core.plugins import class_path
from mmtkit.core.progress import track
from mmtkit.core.sequences import as_list, as_strings, check_lists, chunks
from mmtkit.core.stores import find_pictures, open_pictures, picture_matcher
from mmtkit.core.text import is_blank
from mmtkit.models.inference.reranking.comparing import Change, differences, is_copy
from mmtkit.models.inference.reranking.lexicon import Lexicon
from mmtkit.models.inference.reranking.rewriting import Rewriter
from mmtkit.models.inference.reranking.senses import Draft, SenseChooser
from mmtkit.models.inference.translator import Model, Translation, best_texts

if TYPE_CHECKING:
    from PIL.Image import Image

DEFAULT_WEIGHT = 1.0
HEAD_START = 1.5  # added to the fit of the model's own choice: rewordings differ by about so much
CANDIDATES = 5  # or as many as the model's beam holds
CANDIDATES_AFTER_COPIES = 20
BYTES_A_TOKEN = 4
PICTURES_AT_ONCE = 16  # a photograph from a camera takes some 40 MB

Readers = Mapping[int, Callable[[], "Image"]]  # of each row's picture


class Explanation(NamedTuple):
    text: str
    text_only: str  # what the model writes by itself
    changes: list[Change]


class _Ranking(NamedTuple):
    translations: list[Translation]  # best first
    explanation: Explanation


def rerank(
    model: Any,
    matcher: str | PictureMatcher = "siglip2",
    *,
    pictures: Pictures | StrPath | None = None,
    weight: float | None = None,
    lexicon: StrPath | None = None,
    device: str = "auto",
) -> "Reranked":
    """Let each sentence's picture choose among the translations that `model` offers.

    Args:
        model: Any translator that has `nbest`.
        matcher: It says how well a text fits a picture: `siglip2`, or your own.
        pictures: The folder in which image ids are looked up. Paths and PIL images need none.
        weight: How much the fit counts against the model's own score.
        lexicon: A table of word pairs, or the `.index` of a FreeDict dictionary. The picture then
            also chooses among its senses of each source word.
        device: Where the matcher runs.
    """
    if not all(hasattr(model, name) for name in ("src", "tgt", "nbest")):
        raise InputError(
            "model must be a loaded translator that has src, tgt and nbest(sentences, image_ids, "
            f"n), and not this {type(model).__name__}."
        )
    if getattr(getattr(model, "search", None), "sample", False):
        raise InputError("Reranking chooses among a beam's translations. Leave out --sample.")
    if lexicon is not None and not isinstance(model, Model):
        raise InputError(
            f"A lexicon needs a model whose search can be made to write a word, and a "
            f"{type(model).__name__}'s cannot. Leave out --lexicon, or take a trained model or a "
            "pre-trained translator such as hf:google-t5/t5-base."
        )
    weight = DEFAULT_WEIGHT if weight is None else weight
    check_type("weight", weight, Real, "a number")
    if not 0 <= weight < math.inf:
        raise InputError(f"The weight of the picture must be 0 or more, and finite, not {weight}.")
    return Reranked(
        model,
        picture_matcher(matcher, device),
        open_pictures(pictures),
        float(weight),
        None if lexicon is None else Lexicon(lexicon),
    )


@dataclass(frozen=True, repr=False)
class Reranked:
    """A Translator and Scorer. `models.rerank` makes one.

    Each of `image_ids` is an id among its `pictures`, the path of a picture, or a PIL image.
    """

    model: Any
    matcher: PictureMatcher
    pictures: Pictures | None
    weight: float
    lexicon: Lexicon | None

    uses_images = True

    def __repr__(self) -> str:
        return f"<Reranked {self.model!r}>"

    @property
    def src(self) -> str:
        return self.model.src

    @property
    def tgt(self) -> str:
        return self.model.tgt

    def translate(
        self, sentences: Sequence[str], image_ids: Sequence[Picture] | None = None
    ) -> list[str]:
        """One translation for each sentence, in order. An empty sentence gives an empty one."""
        sentences = as_strings("sentences", sentences)
        return best_texts(sentences, self.nbest(sentences, image_ids))

    def nbest(
        self,
        sentences: Sequence[str],
        image_ids: Sequence[Picture] | None = None,
        n: int = 1,
        *,
        warn: bool = True,
    ) -> list[list[Translation]]:
        """Up to `n` translations of each sentence, best first. The scores include the fit."""
        n = as_count("n", n, least=1)
        return [found.translations[:n] for found in self._rank(sentences, image_ids, n, warn)]

    def explain(self, sentences: Sequence[str], image_ids: Sequence[Picture]) -> list[Explanation]:
        """Each sentence's translation, the model's own, and the words that the picture changed."""
        return [found.explanation for found in self._rank(sentences, image_ids, 1, True)]

    def log_probs(
        self,
        sources: Sequence[str],
        targets: Sequence[str],
        image_ids: Sequence[Picture] | None = None,
    ) -> list[NDArray[np.float32]]:
        """The model's own, each shifted by the target's fit. So they are no probabilities.

        Their mean is the score that `nbest` gives, but for the head start of the model's own
        choice. The lexicon has no part in them.
        """
        check_type("To score, the model", self.model, Scorer, "one that has log_probs")
        sources, targets = as_strings("sentences", sources), as_strings("targets", targets)
        check_lists(sentences=sources, targets=targets)
        images, readers = self._find_pictures(sources, image_ids)
        scores = list(self.model.log_probs(sources, targets, images))
        for row, fit in self._fits(readers, {row: [targets[row]] for row in readers}).items():
            shift = self._shift(sources[row], fit[targets[row]])
            scores[row] = np.asarray(scores[row], np.float32) + shift
        return scores

    def check_lengths(self, lines: Iterable[str], name: str, **options: bool) -> None:
        if hasattr(self.model, "check_lengths"):
            self.model.check_lengths(lines, name, **options)

    def require_store(self) -> Pictures:
        if self.pictures is None:
            raise _needs_pictures()
        return self.pictures

    def bleu(self, lang: str | None = None) -> Bleu:
        return self.model.bleu(lang) if hasattr(self.model, "bleu") else Bleu(lang or self.tgt)

    def describe(self) -> dict[str, Any]:
        """All that decides its outputs, for the record of what is made with it."""
        reranking = {
            "matcher": _described(self.matcher),
            "weight": self.weight,
            "lexicon": None if self.lexicon is None else self.lexicon.digest(),
        }
        return _described(self.model) | {"reranking": reranking}

    def _rank(
        self, sentences: Sequence[str], image_ids: Sequence[Picture] | None, n: int, warn: bool
    ) -> list[_Ranking]:
        sentences = as_strings("sentences", sentences)
        images, readers = self._find_pictures(sentences, image_ids)
        offered = self._offered(sentences, images, n, warn)
        candidates = self._without_copies(sentences, images, {row: offered[row] for row in readers})
        fits = self._fits(readers, {row: [t.text for t in candidates[row]] for row in readers})
        ranked = {row: self._ordered(sentences[row], candidates[row], fits[row]) for row in readers}

        drafts = {row: Draft(sentences[row], ranked[row][0].text) for row in ranked}
        if self.lexicon is not None:
            chooser = SenseChooser(
                self.lexicon, Rewriter(self.model, images), partial(self._fits, readers)
            )
            drafts = chooser.improve(drafts)

        results = [_Ranking([Translation("", 0.0)], Explanation("", "", [])) for _ in sentences]
        for row, draft in drafts.items():
            translations = ranked[row]
            if draft.changes:
                score = translations[0].score + self._shift(draft.source, draft.gain)
                others = (other for other in translations if other.text != draft.text)
                translations = [Translation(draft.text, score), *others]
            changes = list(draft.changes) or differences(candidates[row][0].text, draft.text)
            results[row] = _Ranking(
                translations, Explanation(draft.text, offered[row][0].text, changes)
            )
        return results

    def _ordered(
        self, source: str, candidates: list[Translation], fit: Mapping[str, float]
    ) -> list[Translation]:
        shifted = (
            t._replace(score=t.score + self._shift(source, fit[t.text] + HEAD_START * (rank == 0)))
            for rank, t in enumerate(candidates)
        )
        return sorted(shifted, key=lambda translation: -translation.score)

    def _find_pictures(
        self, sentences: list[str], image_ids: Sequence[Picture] | None
    ) -> tuple[list[Picture] | None, Readers]:
        """The images that the model itself is to get, and the picture of each row that has text."""
        if image_ids is None:
            raise _needs_pictures()
        images = as_list("image_ids", image_ids)
        check_lists(sentences=sentences, image_ids=images)
        readers = find_pictures(images, self.pictures, [not is_blank(s) for s in sentences])
        return images if getattr(self.model, "uses_images", False) else None, readers

    def _offered(
        self, sentences: list[str], images: list[Picture] | None, n: int, warn: bool
    ) -> list[list[Translation]]:
        n = max(n, CANDIDATES, getattr(getattr(self.model, "search", None), "beam", 1))
        options = {"warn": warn} if "warn" in inspect.signature(self.model.nbest).parameters else {}
        # A model that reads no pictures offers the same, whichever picture a sentence comes with.
        distinct = list(dict.fromkeys(sentences)) if images is None else sentences
        lists = self.model.nbest(distinct, images, n, **options)
        if images is None:
            by_sentence = dict(zip(distinct, lists, strict=True))
            lists = [by_sentence[sentence] for sentence in sentences]
        return [[Translation(*found) for found in each] or [Translation("", 0.0)] for each in lists]

    def _without_copies(
        self,
        sentences: list[str],
        images: list[Picture] | None,
        offered: Mapping[int, list[Translation]],
    ) -> dict[int, list[Translation]]:
        """A matcher prefers English, so it would choose a line that was left untranslated.

        Where a wider search too finds only copies, there is no choice, and the model's own stands.
        """

        def translated(row: int, found: list[Translation]) -> list[Translation]:
            return [each for each in found if not is_copy(sentences[row], each.text)]

        kept = {row: translated(row, found) for row, found in offered.items()}
        if rows := [row for row, found in kept.items() if not found]:
            own_images = None if images is None else [images[row] for row in rows]
            again = [sentences[row] for row in rows]
            wider = self._offered(again, own_images, CANDIDATES_AFTER_COPIES, False)
            for row, found in zip(rows, wider, strict=True):
                kept[row] = translated(row, found) or offered[row][:1]
        return kept

    def _fits(
        self, readers: Readers, texts: Mapping[int, Sequence[str]]
    ) -> dict[int, dict[str, float]]:
        """How well each of a row's `texts` fits its picture."""
        fits: dict[int, dict[str, float]] = {row: {} for row in texts}
        groups = list(chunks((row for row in texts if texts[row]), PICTURES_AT_ONCE))
        for rows in track(groups, "Matching pictures", len(groups), show=len(groups) > 1):
            pictures = {row: readers[row]() for row in rows}
            pairs = [(row, text) for row in rows for text in dict.fromkeys(texts[row])]
            found = self.matcher.fit([text for _, text in pairs], [pictures[r] for r, _ in pairs])
            if np.shape(found) != (len(pairs),) or not np.isfinite(found).all():
                raise InputError(
                    f"{type(self.matcher).__name__}.fit must give one finite number for each pair "
                    f"of a text and a picture. For {len(pairs)} pairs it gave {found!r:.60}."
                )
            for (row, text), fit in zip(pairs, found, strict=True):
                fits[row][text] = float(fit)
        return fits

    def _shift(self, source: str, fit: float) -> float:
        """A fit as a change of the mean token score, by one length for all of a line's targets."""
        return self.weight * fit / (len(source.encode()) / BYTES_A_TOKEN + 1)


def _described(part: object) -> dict[str, Any]:
    return part.describe() if isinstance(part, Described) else {"class": class_path(type(part))}


def _needs_pictures() -> InputError:
    return InputError(
        "Reranking needs each sentence's picture. Give --image FILE, or --images LIST with "
        "--image-dir DIR (in Python: image_ids, and pictures= for ids)."
    )
