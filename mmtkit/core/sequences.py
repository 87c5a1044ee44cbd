"""Checking and cutting lists that hold one item for each sentence."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sized
from itertools import islice
from typing import Any, TypeVar

from mmtkit.core.errors import InputError

T = TypeVar("T")


def as_list(name: str, items: Iterable[T]) -> list[T]:
    """The argument `name` as a list. It may be a tuple, a NumPy array or a pandas column."""
    _check_flat(name, items)
    return list(items)


def _check_flat(name: str, items: object) -> None:
    if isinstance(items, str):
        raise InputError(f"{name} must be a list of strings, not one string.")
    nested = isinstance(items, Mapping) or getattr(items, "ndim", 1) != 1
    if nested or not isinstance(items, Iterable):
        raise InputError(f"{name} must be a flat list, and not this {type(items).__name__}.")


def as_strings(name: str, items: Iterable[Any]) -> list[str]:
    """Like `as_list`, for text or names. A path among them stands for its string."""
    return list(stream_strings(name, items))


def stream_strings(name: str, items: Iterable[Any]) -> Iterator[str]:
    """Like `as_strings`, for more lines than memory holds."""
    _check_flat(name, items)
    for index, item in enumerate(items):
        if type(item) is str:
            yield item
        elif isinstance(item, str | os.PathLike):
            yield str(os.fspath(item))
        else:
            raise InputError(f"{name}[{index}] must be a string, and is {item!r:.60}.")


def check_lists(**lists: Sized | None) -> None:
    """Refuse Python arguments that should hold one item for each sentence, and do not."""
    given = {name: items for name, items in lists.items() if items is not None}
    for name, items in given.items():
        if isinstance(items, str):
            raise InputError(f"{name} must be a list of strings, not one string.")
    if len({len(items) for items in given.values()}) > 1:
        sizes = ", ".join(f"{name} has {len(items)}" for name, items in given.items())
        raise InputError(f"These must have the same length, but {sizes}.")


def chunks(items: Iterable[T], size: int) -> Iterator[list[T]]:
    iterator = iter(items)
    while chunk := list(islice(iterator, size)):
        yield chunk


def shard_range(total: int, shard: tuple[int, int]) -> tuple[int, int]:
    """Where the I-th of N parts starts and stops."""
    number, count = shard
    if not (0 <= number <= count and 1 <= count <= total):
        raise InputError(f"{total} rows have no shard {number}/{count}. Use 1/N to N/N.")
    number = number or count  # so that job arrays may count from 0 as well
    return (number - 1) * total // count, number * total // count
