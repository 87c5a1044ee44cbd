"""The Python arguments of metrics and analyses, as plain lists. A wrong type is named."""

import math
from collections.abc import Iterable, Sequence, Set
from numbers import Real
from typing import Any, TypeVar
from unicodedata import normalize

from mmtkit.core.errors import InputError
from mmtkit.core.sequences import as_list, as_strings, check_lists

T = TypeVar("T")

References = Sequence[Sequence[str | None]]  # by set; None where a set has none for a sentence


def as_column(name: str, items: Iterable[T]) -> list[T]:
    """One item for each sentence, in order."""
    if isinstance(items, Set):
        raise InputError(f"{name} must be a list, since a set has no order.")
    return as_list(name, items)


def as_text(name: str, lines: Iterable[Any]) -> list[str]:
    """Sentences with their accents composed, so that equal text is equal."""
    return [normalize("NFC", line) for line in as_strings(name, as_column(name, lines))]


def as_numbers(name: str, items: Iterable[Any]) -> list[float]:
    if isinstance(items, str):
        raise InputError(f"{name} must be a list of numbers, not a string.")
    numbers = as_column(name, items)
    for index, item in enumerate(numbers):
        # A tensor's items are no `Real`, and NumPy's strings have a `__float__`.
        is_number = isinstance(item, Real) or getattr(item, "ndim", None) == 0
        if isinstance(item, str | bytes) or not is_number or not math.isfinite(item):
            raise InputError(f"{name}[{index}] must be a finite number, and is {item!r:.60}.")
    return list(map(float, numbers))


def as_test_set(
    hypotheses: Iterable[Any], references: Sequence[Iterable[Any]]
) -> tuple[list[str], References]:
    """The arguments of a metric, composed and known to line up."""
    if not references:
        raise InputError("A score needs at least one set of references.")
    outputs = as_text("hypotheses", hypotheses)
    names = ["references"]
    if len(references) > 1:
        names = [f"references {number}" for number in range(1, len(references) + 1)]
    sets = list(map(_as_references, names, references))
    check_lists(hypotheses=outputs, **dict(zip(names, sets, strict=True)))
    if not outputs:
        raise InputError("There is nothing to score: the input is empty.")
    for index, own in enumerate(by_sentence(sets)):
        if not own:
            raise InputError(f"references[{index}] is None, so that sentence has no reference.")
    return outputs, sets


def by_sentence(references: References) -> list[list[str]]:
    """The references that each sentence has."""
    return [[line for line in row if line is not None] for row in zip(*references, strict=True)]


def _as_references(name: str, items: Iterable[Any]) -> list[str | None]:
    given = as_column(name, items)
    if given and all(isinstance(item, Iterable) and not isinstance(item, str) for item in given):
        raise InputError(
            "Pass each set of references as an argument of its own: corpus(h, r1, r2)."
        )
    lines = as_text(name, ["" if item is None else item for item in given])
    return [None if item is None else line for item, line in zip(given, lines, strict=True)]
