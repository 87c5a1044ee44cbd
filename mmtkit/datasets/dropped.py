"""Counting what a conversion leaves out."""

import logging
from collections import Counter

logger = logging.getLogger(__name__)


class Dropped:
    """By reason: how many rows, and where the first of them is."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._first: dict[str, str] = {}

    def add(self, reason: str, place: str) -> None:
        self._counts[reason] += 1
        self._first.setdefault(reason, place)

    def report(self, name: object) -> None:
        for reason, count in self._counts.items():
            logger.warning(
                f"{name}: dropped {count:,} {reason}; the first is {self._first[reason]}."
            )
