"""Contrastive accuracy, as in CoMMuTE (Futeral et al., 2023)."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from mmtkit.analysis.files import read_score_files
from mmtkit.analysis.given_scores import measure_files
from mmtkit.core.arguments import as_path, check_language, check_type
from mmtkit.core.errors import InputError, unknown_name
from mmtkit.core.lines import display_name, read_aligned
from mmtkit.core.outputs import StrPath
from mmtkit.core.prefixes import corpus_files, file_ending
from mmtkit.core.protocols import Scorer
from mmtkit.core.score_arguments import as_numbers
from mmtkit.core.score_files import ScoreFile
from mmtkit.core.sequences import check_lists
from mmtkit.core.text import is_blank

logger = logging.getLogger(__name__)

Better = Literal["higher", "lower"]

_ROUNDING = 1e-5  # equal candidates in different batches score this close


@dataclass(frozen=True)
class Contrast:
    accuracy: float  # ties fail
    ties: int
    n: int

    @classmethod
    def of(cls, correct: Sequence[float], incorrect: Sequence[float]) -> "Contrast":
        """From each candidate's mean log-probability for a token, or any score that rises."""
        correct, incorrect = as_numbers("correct", correct), as_numbers("incorrect", incorrect)
        check_lists(correct=correct, incorrect=incorrect)
        if not correct:
            raise InputError("There is nothing to score: the input is empty.")
        lead = np.subtract(correct, incorrect)
        tied = np.abs(lead) < _ROUNDING
        return cls(float(np.mean((lead > 0) & ~tied)), int(tied.sum()), len(lead))

    @classmethod
    def read(cls, correct: StrPath, incorrect: StrPath, better: Better | None = None) -> "Contrast":
        """From files of `models score`, or of perplexities as CoMMuTE's own script takes them.

        Other scores must allow for the sentence's length, and need to say which are `better`.
        """
        as_path("correct", correct)
        as_path("incorrect", incorrect)
        if better not in (None, "higher", "lower"):
            raise unknown_name("direction", str(better), ["higher", "lower"])
        files = read_score_files(correct, incorrect)
        scores = np.array([_per_token(file) for file in files])
        if _direction(files, better) == "lower":
            # Perplexities become mean log-probabilities, so that the same ties are found.
            scores = -np.log(scores) if (scores >= 1).all() else -scores
        return cls.of(*scores)


def _per_token(file: ScoreFile) -> Sequence[float]:
    return np.divide(file.scores, file.tokens).tolist() if file.tokens else file.scores


def _direction(files: Sequence[ScoreFile], better: Better | None) -> Better:
    score, name = measure_files(files)[0].score, display_name(files[0].path)
    if files[0].name:
        known: Better = "higher" if score.higher_is_better else "lower"
        if better not in (None, known):
            raise InputError(f"{name} holds {score.name} scores, of which {known} are better.")
        return known
    if better:
        return better
    if all(min(file.scores) >= 1 for file in files):
        logger.info("The scores are read as perplexities, so the lower one is preferred.")
        return "lower"
    raise InputError(
        f"{name} holds no perplexities and has no signature. Total log-probabilities would favour "
        "the shorter sentence: write them with mmtkit models score -o FILE, or --perplexity. "
        "If the scores are means per token, say which are better: --better higher or lower."
    )


def contrastive_accuracy(model: Scorer, folder: StrPath, src: str, tgt: str) -> Contrast:
    """How often the translation that fits the picture is the less perplexing of two.

    `folder` is laid out as in CoMMuTE: `src.SRC`, `correct.TGT`, `incorrect.TGT` and `img.order`.
    """
    check_type("model", model, Scorer, "a loaded model that has log_probs")
    as_path("folder", folder)
    check_language("src", src)
    check_language("tgt", tgt)
    texts = {"src": src, "correct": tgt, "incorrect": tgt}
    paths = [_text_path(Path(folder, name), lang) for name, lang in texts.items()]
    sources, correct, incorrect, images = read_aligned([*paths, Path(folder, "img.order")])
    for number, line in enumerate(sources, 1):
        if is_blank(line):
            raise InputError(f"{paths[0]}:{number}: the line is empty, so it cannot be scored.")
    means = (
        [float(scores.mean()) for scores in model.log_probs(sources, candidates, images)]
        for candidates in (correct, incorrect)
    )
    return Contrast.of(*means)


def _text_path(prefix: Path, lang: str) -> Path:
    found = corpus_files(prefix, [file_ending(prefix, lang)])
    return found[0] if found else Path(f"{prefix}.{lang}")
