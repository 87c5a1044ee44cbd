"""The interval and the tests of an accuracy whose lines are not independent."""

from collections.abc import Sequence
from math import sqrt

import numpy as np
from numpy.typing import ArrayLike

from mmtkit.core.measurement import Measurement, mean_total
from mmtkit.core.protocols import Score

Interval = tuple[float, float]

_Z = 1.959964  # 95% of a normal distribution lies within so many standard deviations


def clustered_interval(credit: ArrayLike, clusters: Sequence[int]) -> Interval:
    """The 95% interval of the mean of `credit`, which is from 0 to 1 for each line.

    It is Wilson's interval, for the number of independent lines that would vary as much as the
    `clusters` do. Unlike a bootstrap's, it is no single point where every line is right.
    """
    values = np.asarray(credit, dtype=np.float64)
    _, members = np.unique(clusters, return_inverse=True)
    mean, count = float(values.mean()), int(members.max()) + 1
    if mean in (0, 1) or count == 1:  # nothing shows how lines vary, so a cluster counts as one
        inverse_size = 1 / count
    else:
        residuals = np.bincount(members, values - mean)  # (clusters,)
        variance = count / (count - 1) * float(residuals @ residuals) / len(values) ** 2
        inverse_size = variance / (mean * (1 - mean))
    shrinkage = _Z**2 * inverse_size
    centre = (mean + shrinkage / 2) / (1 + shrinkage)
    radius = sqrt(shrinkage * mean * (1 - mean) + shrinkage**2 / 4) / (1 + shrinkage)
    low, high = np.clip([centre - radius, centre + radius], [0, mean], [mean, 1])  # for rounding
    return float(low), float(high)


def clustered_measurement(
    credit: ArrayLike, clusters: Sequence[int], name: str, signature: str
) -> Measurement:
    """The mean of `credit` in per cent, with a row for each cluster, which tests keep whole."""
    _, members = np.unique(clusters, return_inverse=True)
    sums, sizes = 100 * np.bincount(members, np.asarray(credit, float)), np.bincount(members)
    score = Score(name, float(sums.sum() / sizes.sum()), signature)
    return Measurement(score, (sums / sizes).tolist(), np.stack([sums, sizes], 1), mean_total)
