"""Pearson's and Spearman's correlation through scipy, with intervals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy


@dataclass(frozen=True)
class Correlation:
    """All None where it is undefined: with a constant, or fewer than three sentences."""

    r: float | None = None
    p_value: float | None = None
    interval: tuple[float, float] | None = None  # 95%

    def __str__(self) -> str:
        if self.interval is None:
            return "undefined"
        low, high = self.interval
        return f"r = {self.r:.3f} [{low:.3f}, {high:.3f}], p = {self.p_value:.3g}"


def pearson(x: Sequence[float], y: Sequence[float]) -> Correlation:
    if _undefined(x, y):
        return Correlation()
    result = scipy.stats.pearsonr(x, y)
    low, high = map(float, result.confidence_interval())
    return Correlation(float(result.statistic), float(result.pvalue), (low, high))


def spearman(x: Sequence[float], y: Sequence[float]) -> Correlation:
    if _undefined(x, y):
        return Correlation()
    r, p_value = map(float, scipy.stats.spearmanr(x, y))
    interval = (-1.0, 1.0) if len(x) == 3 else (r, r)
    if len(x) > 3 and abs(r) < 1:
        # scipy gives none: Fisher's z, with the standard error of Bonett and Wright (2000).
        margin = scipy.stats.norm.ppf(0.975) * math.sqrt((1 + r**2 / 2) / (len(x) - 3))
        interval = (math.tanh(math.atanh(r) - margin), math.tanh(math.atanh(r) + margin))
    return Correlation(r, p_value, interval)


def _undefined(x: Sequence[float], y: Sequence[float]) -> bool:
    # Subtracting scores leaves rounding noise on what is a constant.
    return len(x) < 3 or any(np.ptp(v) <= 1e-10 * np.abs(v).max() for v in (x, y))
