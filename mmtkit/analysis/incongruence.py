"""Does a model look at the picture? Incongruent decoding (Elliott, 2018)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from mmtkit.core.arguments import as_count, check_type
from mmtkit.core.bleu import Bleu
from mmtkit.core.corpus import IMAGES, Corpus
from mmtkit.core.errors import InputError
from mmtkit.core.images import image_id
from mmtkit.core.languages import find_language
from mmtkit.core.progress import track
from mmtkit.core.protocols import Inspector, Metric, Score, Scorer, Translator
from mmtkit.core.score_arguments import as_column, as_numbers, as_text
from mmtkit.core.sequences import as_strings, check_lists
from mmtkit.core.text import is_blank

DEFAULT_SHUFFLES = 5

_ROUNDING = 1e-4  # float32 log-probabilities differ by less than this from batch to batch


@dataclass(frozen=True)
class Awareness:
    awareness: float  # the mean score with the right image, less that with wrong ones
    spread: float | None  # its standard deviation over the shuffles
    p_value: float  # one-sided Wilcoxon signed-rank test over sentences
    n: int
    shuffles: int


@dataclass(frozen=True)
class ImageUse(Awareness):
    measure: str  # the sentence score that the awareness is a difference of
    right_images: Score
    wrong_images: Score  # the mean over the shuffles
    mean_gate: float | None  # near 0, the model shuts the image out
    seed: int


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
    gains = np.subtract(right, wrong, dtype=np.float64)  # (shuffles, sentences)
    gains[np.abs(gains) < _ROUNDING] = 0
    by_sentence = gains.mean(0)
    p_value = (
        scipy.stats.wilcoxon(by_sentence, alternative="greater").pvalue if by_sentence.any() else 1
    )
    spread = float(gains.mean(1).std(ddof=1)) if len(wrong) > 1 else None
    return Awareness(float(gains.mean()), spread, float(p_value), len(right), len(wrong))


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
    if not (filled := [row for row in rows if not is_blank(row[0])]):
        raise InputError(f"{corpus.name} has no sentence.")
    sources, references, names = map(list, zip(*filled, strict=True))
    rng = np.random.default_rng(seed)
    lists = [names, *(wrong_images(names, rng) for _ in range(shuffles))]

    def trial(images: list[str] | None) -> tuple[Score, list[float]]:
        outputs = as_text("translations", model.translate(sources, images))
        score = metric.corpus(outputs, references)
        if isinstance(model, Scorer):
            return score, [float(p.sum()) for p in model.log_probs(sources, references, images)]
        sign = 1 if score.higher_is_better else -1
        return score, [sign * value for value in metric.sentences(outputs, references)]

    if model.uses_images:
        trials = [trial(images) for images in track(lists, "Translating", len(lists))]
    else:
        trials = [trial(None)] * len(lists)
    (right, *wrong), sentence_scores = zip(*trials, strict=True)
    return ImageUse(
        **vars(awareness(*sentence_scores)),
        measure="log-probability" if isinstance(model, Scorer) else right.name,
        right_images=right,
        wrong_images=Score(right.name, float(np.mean([s.score for s in wrong])), right.signature),
        mean_gate=_mean_gate(model, sources, names),
        seed=seed,
    )


def _mean_gate(model: Translator, sources: list[str], names: list[str]) -> float | None:
    inspections = model.inspect(sources, names) if isinstance(model, Inspector) else []
    gates = [found.gate for found in inspections if found.gate is not None]
    return float(np.concatenate(gates).mean()) if gates else None
