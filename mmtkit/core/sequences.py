"""Checking and cutting lists that hold one item for each sentence."""

from collections.abc import Iterable, Iterator, Sized
from itertools import islice
from typing import TypeVar

from mmtkit.core.errors import InputError

T = TypeVar("T")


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
