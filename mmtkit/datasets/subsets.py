"""Parts of a corpus: seeded splits, and chosen rows."""

import os
from collections.abc import Hashable, Iterable, Iterator, Sequence
from numbers import Integral, Real

import numpy as np
from numpy.typing import NDArray

from mmtkit.core.arguments import as_count, as_images, check_type
from mmtkit.core.corpus import IMAGES, Corpus, Known
from mmtkit.core.errors import InputError
from mmtkit.core.images import image_id, picture_id
from mmtkit.core.lines import display_name, read_lines
from mmtkit.core.outputs import StrPath
from mmtkit.core.sequences import as_list, as_strings
from mmtkit.core.text import compose, is_blank
from mmtkit.datasets.dropped import Dropped


def split_corpus(
    corpus: Corpus, *, val: float | None = None, test: float | None = None, seed: int = 1
) -> dict[str, Corpus]:
    """Divide at random into `val` and `test`, where their sizes are given, and `train`.

    A size is a number of rows, or a share below 1. A picture's rows stay together, with all its
    boxes, and so do equal rows that have no picture. A part may pass its size for that reason.
    """
    check_type("corpus", corpus, Corpus, "a Corpus")
    given = {"test": test, "val": val}  # in this order, so that another val leaves test as it is
    sizes = {name: _size(name, size, corpus) for name, size in given.items() if size is not None}
    if not sizes:
        raise InputError("Give the size of val, of test, or of both.")
    groups = _groups(corpus)  # (rows,)
    ranks = _generator(seed).permutation(groups.max(initial=-1) + 1)[groups]  # (rows,)
    ordered, taken, parts = np.sort(ranks), 0, {}
    left = np.ones(len(corpus), dtype=bool)
    for name, size in sizes.items():
        if taken + size >= len(corpus) or ordered[taken + size - 1] == ordered[-1]:
            raise InputError(
                f"{corpus.name} has {len(corpus):,} rows, in {len(set(groups)):,} groups that stay "
                f"together. That leaves none to train on: make {' or '.join(sizes)} smaller."
            )
        chosen = left & (ranks <= ordered[taken + size - 1])
        parts[name] = corpus.subset(np.flatnonzero(chosen))
        left, taken = left & ~chosen, taken + int(chosen.sum())
    return {"train": corpus.subset(np.flatnonzero(left)), **dict(reversed(parts.items()))}


def _size(name: str, size: float, corpus: Corpus) -> int:
    check_type(name, size, Real, "a number of rows or a share")
    if isinstance(size, Integral) and size > 0:
        return int(size)
    if not 0 < size < 1:
        raise InputError(
            f"{name} must be a whole number of rows or a share between 0 and 1, and is {size}."
        )
    return max(1, round(size * len(corpus)))


def _groups(corpus: Corpus) -> NDArray[np.int64]:
    """For each row, a number that it shares with the rows that must stay with it."""
    numbers: dict[Hashable, int] = {}

    def number(row: tuple[str, ...]) -> int:
        picture = picture_id(row[-1]) if corpus.has_images else ""
        return numbers.setdefault(picture or hash(tuple(map(compose, row))), len(numbers))

    return np.fromiter(map(number, corpus.rows()), dtype=np.int64)


def _generator(seed: int) -> np.random.Generator:
    return np.random.default_rng(as_count("seed", seed))


def select_rows(
    corpus: Corpus,
    *,
    lines: StrPath | Sequence[int] | None = None,
    images: StrPath | Sequence[str] | None = None,
    features: Known | None = None,
    first: int | None = None,
    sample: int | None = None,
    seed: int = 1,
) -> Corpus:
    """The rows that meet all that is given, in their order.

    `lines` are their numbers from 1, and `images` the names of their pictures: each a list, or a
    file of one. `features` is a store or a folder of pictures that must have a row's image. Of the
    rows that remain, it keeps the `first` so many, or a random `sample`.
    """
    check_type("corpus", corpus, Corpus, "a Corpus")
    if all(choice is None for choice in (lines, images, features, first, sample)):
        raise InputError(
            "Say which lines to keep: by a list of lines or images, by the pictures at hand, or "
            "by the size of a first part or a sample."
        )
    if first is not None and sample is not None:
        raise InputError("Keep either the first lines or a sample, and not both.")
    if (images is not None or features is not None) and not corpus.has_images:
        raise InputError(f"There is no {corpus.name}.{IMAGES} to choose lines by.")
    keep = np.ones(len(corpus), dtype=bool)
    if lines is not None:
        keep &= np.isin(np.arange(1, len(corpus) + 1), list(_line_numbers(lines, corpus)))
    if images is not None:
        keep &= _listed(corpus, images)
    if features is not None:
        keep &= np.fromiter(map(bool, corpus.ids_among(as_images("features", features))), bool)
    if not len(rows := np.flatnonzero(keep)):
        example = f" Its first image is {next(corpus.column(IMAGES), '')!r}."
        raise InputError(f"No line of {corpus.name} is left.{example if corpus.has_images else ''}")
    if first is not None:
        rows = rows[: _count("first", first, len(rows))]
    if sample is not None:  # a smaller sample lies inside a larger one
        rows = _generator(seed).permutation(rows)[: _count("sample", sample, len(rows))]
    return corpus.subset(rows)


def _count(name: str, count: int, available: int) -> int:
    if as_count(name, count, least=1) > available:
        raise InputError(f"Cannot keep {count:,} lines: there are {available:,} to choose from.")
    return int(count)


def _line_numbers(lines: StrPath | Sequence[int], corpus: Corpus) -> Iterator[int]:
    entries: Iterable[str]
    if isinstance(lines, str | os.PathLike):
        name, entries = display_name(lines), read_lines(lines)
    else:
        name, entries = "lines", map(str, as_list("lines", lines))
    last = len(corpus)
    for place, entry in enumerate(map(str.strip, entries), 1):
        if not entry:
            continue
        if not (entry.isdecimal() and len(entry) < 20 and 1 <= int(entry) <= last):
            raise InputError(
                f"{name}:{place}: {entry[:40]!r} is not a line of {corpus.name}, from 1 to {last}."
            )
        yield int(entry)


def _listed(corpus: Corpus, images: StrPath | Sequence[str]) -> NDArray[np.bool_]:
    """Which rows show a listed image. A picture that is listed without a box has all its boxes."""
    if isinstance(images, str | os.PathLike):
        list_name, names = display_name(images), list(read_lines(images))
    else:
        list_name, names = "images", as_strings("images", images)
    wanted, found = set(map(image_id, names)) - {""}, set()
    keep = np.zeros(len(corpus), dtype=bool)
    for row, name in enumerate(corpus.column(IMAGES)):
        if matches := wanted & {image_id(name), picture_id(name)}:
            keep[row] = True
            found |= matches
    unused = Dropped()
    for line, name in enumerate(names, 1):
        if not is_blank(name) and image_id(name) not in found:
            unused.add(f"that no line of {corpus.name} shows", f"line {line}, {name.strip()!r}")
    unused.report(list_name)
    return keep
