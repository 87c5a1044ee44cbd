"""Does a model look at the picture? Incongruent decoding (Elliott, 2018)."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from mmtkit.core.arguments import as_count, check_type
from mmtkit.core.bleu import Bleu
from mmtkit.core.corpus import IMAGES, Corpus
from mmtkit.core.errors import InputError
from mmtkit.core.images import image_id
from mmtkit.core.languages import find_language
from mmtkit.core.protocols import Inspector, Metric, Score, Scorer, Translator
from mmtkit.core.score_arguments import as_column, as_numbers, as_text
from mmtkit.core.sequences import as_strings, check_lists
from mmtkit.core.tabular import Record, Tabular
from mmtkit.core.text import is_blank

DEFAULT_SHUFFLES = 5

_ROUNDING = 1e-4  # float32 log-probabilities differ by less than this from batch to batch


@dataclass(frozen=True)
class Awareness(Tabular):
    awareness: float  # the mean score with the right image, less that with wrong ones
    spread: float | None  # its standard deviation over the shuffles
    p_value: float  # one-sided Wilcoxon signed-rank test over sentences
    n: int
    shuffles: int

    def records(self) -> list[Record]:
        return [asdict(self)]


@dataclass(frozen=True)
class SentenceUse:
    """What its picture does for one sentence."""

    line: int  # in the corpus, from 1
    source: str
    reference: str
    image: str
    translation: str
    wrong_image: str  # of the first shuffle
    wrong_translation: str
    change: float  # its score with its own image, less the mean with the wrong ones


@dataclass(frozen=True)
class ImageUse(Awareness):
    measure: str  # the sentence score that the awareness is a difference of
    right_images: Score
    wrong_images: Score  # the mean over the shuffles
    mean_gate: float | None  # near 0, the model shuts the image out
    seed: int
    sentences: list[SentenceUse] = field(default_factory=list, repr=False)  # all but blank lines

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> "ImageUse":
        """The reverse of `dataclasses.asdict`."""
        parts: dict[str, Any] = {n: Score(**saved[n]) for n in ("right_images", "wrong_images")}
        parts["sentences"] = [SentenceUse(**row) for row in saved.get("sentences", ())]
        return cls(**{**saved, **parts})

    def summary(self) -> dict[str, Any]:
        """The figures of the whole test set, for JSON."""
        return {name: value for name, value in asdict(self).items() if name != "sentences"}

    def records(self) -> list[Record]:
        """A row for each sentence."""
        return list(map(asdict, self.sentences))

    def _note(self) -> str:
        return (
            f"Awareness, the mean change in {self.measure}, is {self.awareness:.3f} "
            f"(p = {self.p_value:.2g}). {self.right_images.name} is {self.right_images.score:.4g} "
            f"with the right images, and {self.wrong_images.score:.4g} with wrong ones."
        )


class _Trial(NamedTuple):
    """The test set under one list of images."""

    translations: list[str]
    score: Score
    sentence_scores: list[float]  # higher is better


def wrong_images(names: Sequence[str], rng: np.random.Generator) -> list[str]:
    """Another of the list's images for each line, even where lines share one. Blanks stay."""
    names = as_strings("names", as_column("names", names))
    check_type("rng", rng, np.random.Generator, "a generator from numpy.random.default_rng")
    ids = [image_id(name) for name in names]
    spelling = {id_: name for id_, name in zip(ids, names, strict=True) if id_}
    if len(spelling) < 2:
        raise InputError("Shuffling needs at least two different images.")
    distinct = list(spelling)
    ring = [distinct[index] for index in rng.permutation(len(distinct))]
    successor = dict(zip(ring, ring[1:] + ring[:1], strict=True))
    return [spelling[successor[id_]] if id_ else "" for id_ in ids]


def awareness(right: Sequence[float], *wrong: Sequence[float]) -> Awareness:
    """From each sentence's score with its image, and its scores under one or more shuffles.

    Higher scores are better. The shuffles share their sentences, so they are averaged, not pooled.
    """
    right = as_numbers("right", right)
    wrong = tuple(as_numbers(f"wrong {n}", scores) for n, scores in enumerate(wrong, 1))
    check_lists(right=right, **{f"wrong {n}": scores for n, scores in enumerate(wrong, 1)})
    if not wrong or not right:
        raise InputError("Awareness needs sentences, scored with right and with wrong images.")
    gains = _gains(right, wrong)
    by_sentence = gains.mean(0)
    p_value = (
        scipy.stats.wilcoxon(by_sentence, alternative="greater").pvalue if by_sentence.any() else 1
    )
    spread = float(gains.mean(1).std(ddof=1)) if len(wrong) > 1 else None
    return Awareness(float(gains.mean()), spread, float(p_value), len(right), len(wrong))


def _gains(right: Sequence[float], wrong: Sequence[Sequence[float]]) -> NDArray[np.float64]:
    gains = np.subtract(right, wrong, dtype=np.float64)  # (shuffles, sentences)
    gains[np.abs(gains) < _ROUNDING] = 0
    return gains


def image_use(
    model: Translator,
    corpus: Corpus,
    *,
    metric: Metric | None = None,
    shuffles: int = DEFAULT_SHUFFLES,
    seed: int = 1,
) -> ImageUse:
    """Translate and score `corpus` with its own images, and with shuffled ones.

    `metric` (BLEU by default) scores the translations. Awareness is in the reference's
    log-probability if the model is a Scorer, and otherwise in sentence scores of `metric`.
    """
    check_type("model", model, Translator, "a loaded model or another Translator")
    check_type("corpus", corpus, Corpus, "a Corpus")
    check_type("metric", metric, Metric | None, "a metric, such as Bleu(lang)")
    shuffles, seed = as_count("shuffles", shuffles, least=1), as_count("seed", seed)
    metric = metric or Bleu(model.tgt)
    src, tgt = (find_language(lang, corpus.languages) or lang for lang in (model.src, model.tgt))
    rows = zip(corpus[src], as_text(tgt, corpus[tgt]), corpus[IMAGES], strict=True)
    if not (filled := [(n, *row) for n, row in enumerate(rows, 1) if not is_blank(row[0])]):
        raise InputError(f"{corpus.name} has no sentence.")
    lines, sources, references, names = map(list, zip(*filled, strict=True))
    rng = np.random.default_rng(seed)
    lists = [names, *(wrong_images(names, rng) for _ in range(shuffles))]
    if model.uses_images:
        trials = _trials(model, sources, references, list(chain(*lists)), metric)
    else:
        trials = _trials(model, sources, references, None, metric) * len(lists)
    translations, (right, *wrong), sentence_scores = zip(*trials, strict=True)
    changes = _gains(sentence_scores[0], sentence_scores[1:]).mean(0).tolist()
    columns = lines, sources, references, names, translations[0], lists[1], translations[1], changes
    return ImageUse(
        **vars(awareness(*sentence_scores)),
        measure="log-probability" if isinstance(model, Scorer) else right.name,
        right_images=right,
        wrong_images=replace(right, score=float(np.mean([s.score for s in wrong]))),
        mean_gate=_mean_gate(model, sources, names),
        seed=seed,
        sentences=list(map(SentenceUse, *columns)),
    )


def _trials(
    model: Translator,
    sources: list[str],
    references: list[str],
    images: list[str] | None,
    metric: Metric,
) -> list[_Trial]:
    """One for each pass of `images` over the sources.

    All go in one call, so that a reranker need not search again for each picture of a sentence.
    """
    size = len(sources)
    passes = 1 if images is None else len(images) // size
    outputs = as_text("translations", model.translate(sources * passes, images))
    check_lists(sentences=sources * passes, translations=outputs)
    totals = None
    if isinstance(model, Scorer):
        log_probs = model.log_probs(sources * passes, references * passes, images)
        totals = [float(p.sum()) for p in log_probs]
    trials = []
    for start in range(0, passes * size, size):
        own = outputs[start : start + size]
        score = metric.corpus(own, references)
        if totals is None:
            sign = 1 if score.higher_is_better else -1
            sentences = [sign * s for s in metric.sentences(own, references)]
        else:
            sentences = totals[start : start + size]
        trials.append(_Trial(own, score, sentences))
    return trials


def _mean_gate(model: Translator, sources: list[str], names: list[str]) -> float | None:
    inspections = model.inspect(sources, names) if isinstance(model, Inspector) else []
    gates = [found.gate for found in inspections if found.gate is not None]
    return float(np.concatenate(gates).mean()) if gates else None
