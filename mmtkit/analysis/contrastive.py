"""Contrastive accuracy, as in CoMMuTE (Futeral et al., 2023)."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mmtkit.core.errors import InputError
from mmtkit.core.lines import read_aligned
from mmtkit.core.outputs import StrPath
from mmtkit.core.protocols import Scorer
from mmtkit.core.sequences import check_lists
from mmtkit.core.text import is_blank

_ROUNDING = 1e-5  # equal candidates in different batches score this close


@dataclass(frozen=True)
class Contrast:
    accuracy: float  # ties fail
    ties: int
    n: int

    @classmethod
    def of(cls, correct: Sequence[float], incorrect: Sequence[float]) -> "Contrast":
        """From each candidate's mean log-probability for a token, or any score that rises."""
        check_lists(correct=correct, incorrect=incorrect)
        if not len(correct):
            raise InputError("There is nothing to score: the input is empty.")
        lead = np.subtract(correct, incorrect)
        tied = np.abs(lead) < _ROUNDING
        return cls(float(np.mean((lead > 0) & ~tied)), int(tied.sum()), len(lead))


def contrastive_accuracy(model: Scorer, folder: StrPath, src: str, tgt: str) -> Contrast:
    """How often the translation that fits the picture is the less perplexing of two.

    `folder` is laid out as in CoMMuTE: `src.SRC`, `correct.TGT`, `incorrect.TGT` and `img.order`.
    """
    names = [f"src.{src}", f"correct.{tgt}", f"incorrect.{tgt}", "img.order"]
    paths = [Path(folder) / name for name in names]
    sources, correct, incorrect, images = read_aligned(paths)
    for number, line in enumerate(sources, 1):
        if is_blank(line):
            raise InputError(f"{paths[0]}:{number}: the line is empty, so it cannot be scored.")
    means = (
        [float(scores.mean()) for scores in model.log_probs(sources, candidates, images)]
        for candidates in (correct, incorrect)
    )
    return Contrast.of(*means)
