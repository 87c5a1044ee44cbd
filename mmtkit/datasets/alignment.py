"""Signs that two sides of a corpus have slipped apart, from the lengths of their lines alone."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

WINDOW = 50  # lines
MAX_SHIFT = 10
CLEARLY_BETTER = 0.6  # a shift must bring the lengths' disagreement down to this share
MIN_CORRELATION = 0.5  # translations lie well above, and unrelated lines near 0


class Slip(NamedTuple):
    line: int  # about where it starts
    shift: int  # the second side's line is so much further down


def length_correlation(first: NDArray, second: NDArray) -> float | None:
    """None where there are too few lines, or their lengths do not vary."""
    a, b = _log_lengths(first, second)
    if len(a) < WINDOW or not (np.ptp(a) and np.ptp(b)):
        return None
    return float(np.corrcoef(a, b)[0, 1])


def find_slips(first: NDArray, second: NDArray) -> list[Slip]:
    """Each place from which the lengths agree clearly better with one side shifted."""
    a, b = _log_lengths(first, second)
    if not (windows := len(a) // WINDOW):
        return []
    shifts = sorted(range(-MAX_SHIFT, MAX_SHIFT + 1), key=abs)
    b = np.pad(b, MAX_SHIFT, constant_values=np.nan)
    spreads = []
    for shift in shifts:
        ratios = (a - b[MAX_SHIFT + shift :][: len(a)])[: windows * WINDOW].reshape(windows, -1)
        spreads.append(np.nanmean(np.abs(ratios - np.nanmedian(ratios, 1, keepdims=True)), 1))
    slips, current = [], 0
    for window, spread in enumerate(np.transpose(spreads)):
        if spread.min() < CLEARLY_BETTER * spread[current]:
            current = int(spread.argmin())
            if shifts[current]:
                slips.append(Slip(window * WINDOW + 1, shifts[current]))
    return slips


def _log_lengths(first: NDArray, second: NDArray) -> tuple[NDArray, NDArray]:
    shared = min(len(first), len(second))
    return np.log(first[:shared] + 5.0), np.log(second[:shared] + 5.0)  # 5 calms very short lines
