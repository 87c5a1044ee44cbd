"""`check_corpus`: what is in a corpus, and what looks wrong."""

from array import array
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmtkit.core.arguments import as_images, as_path
from mmtkit.core.corpus import IMAGES, Corpus, Known
from mmtkit.core.errors import InputError
from mmtkit.core.images import find_id, image_id, no_such_image
from mmtkit.core.lines import read_lines
from mmtkit.core.outputs import StrPath
from mmtkit.core.prefixes import corpus_files, languages_of
from mmtkit.core.progress import track
from mmtkit.core.sequences import as_strings
from mmtkit.core.text import compose
from mmtkit.datasets import alignment

SLIPS_SHOWN = 3


@dataclass
class Checkup:
    columns: dict[str, dict[str, Any]] = field(default_factory=dict)  # figures, by language
    rows: int = 0
    duplicate_rows: int = 0
    missing_images: int | None = None
    length_correlation: dict[str, float | None] = field(default_factory=dict)
    overlap: dict[str, dict[str, int]] = field(default_factory=dict)  # by corpus and column
    faults: list[str] = field(default_factory=list)  # a training would refuse these
    warnings: list[str] = field(default_factory=list)


class _Column:
    """A few numbers for each line, so that millions fit in memory."""

    def __init__(self, path: Path, lines: Iterable[str]) -> None:
        counts, lengths, hashes = array("i"), array("i"), array("q")
        for line in track(lines, path.name):
            text = compose(line)
            counts.append(text.count(" ") + 1)
            lengths.append(len(text))
            hashes.append(hash(text))
        self.path, self.total = path, len(lengths)
        self.words, self.lengths, self.hashes = map(np.asarray, (counts, lengths, hashes))
        self.filled = int(np.flatnonzero(self.lengths).max(initial=-1)) + 1

    def figures(self, rows: int) -> dict[str, Any]:
        text = self.lengths > 0
        return {
            "lines": min(self.total, rows),  # blank ones at the very end do not count
            "empty": int((~text[:rows]).sum()),
            "repeated": int(text.sum()) - len(np.unique(self.hashes[text])),
            **{"words": _spread(self.words[text]), "characters": _spread(self.lengths[text])},
        }


def check_corpus(
    prefix: StrPath,
    languages: Sequence[str] = (),
    *,
    features: Known | None = None,
    against: Sequence[StrPath] = (),
) -> Checkup:
    """Check the `languages`, by default all that the prefix has, and the image list.

    `features` is a store to look for each image in. `against` are other splits, to find overlap.
    """
    as_path("prefix", prefix)
    against = as_strings("against", against)
    languages = as_strings("languages", languages) or languages_of(prefix)
    features = None if features is None else as_images("features", features)
    columns = _read(prefix, languages)
    rows = max(column.filled for column in columns.values())
    found = Checkup({name: column.figures(rows) for name, column in columns.items()}, rows)
    if not languages:
        found.warnings.append("No text was found. Name its files' endings with --lang.")
    if not rows:
        found.faults.append(f"{prefix} is empty.")
    try:
        corpus = Corpus.read(prefix, languages)
    except InputError as error:
        found.faults.append(str(error))
    else:
        hashes = np.array([column.hashes[:rows] for column in columns.values()])
        found.duplicate_rows = rows - np.unique(hashes, axis=1).shape[1]
        if features is not None:
            _find_images(
                found, corpus, features, [columns[lang].lengths[:rows] for lang in languages]
            )
    for column in columns.values():
        if len(empty := np.flatnonzero(column.lengths[:rows] == 0)):
            found.warnings.append(
                f"{column.path}: {len(empty):,} empty, first line {empty[0] + 1}."
            )
    for first, second in combinations(languages, 2):
        found.length_correlation[f"{first}-{second}"] = _align(
            found, columns[first], columns[second]
        )
    for other in against:
        _overlap(found, prefix, columns, other, features)
    return found


def _read(prefix: StrPath, languages: Sequence[str]) -> dict[str, _Column]:
    files = {name: corpus_files(prefix, [name]) for name in [*languages, IMAGES]}
    if not all(files[name] for name in languages or [IMAGES]):
        Corpus.read(prefix, languages)  # names what is missing
    return {
        name: _Column(path, map(image_id, read_lines(path)) if name == IMAGES else read_lines(path))
        for name, paths in files.items()
        for path in paths
    }


def _spread(values: NDArray) -> dict[str, float] | None:
    if not len(values):
        return None
    return {"min": int(values.min()), "mean": float(values.mean()), "max": int(values.max())}


def _find_images(
    found: Checkup, corpus: Corpus, images: Container[str], lengths: list[NDArray]
) -> None:
    """As in training, a row with an empty side needs no image."""
    if not corpus.has_images:
        found.faults.append(f"There is no {corpus.name}.{IMAGES} to look for images by.")
        return
    absent = np.fromiter((not find_id(name, images) for name in corpus.column(IMAGES)), dtype=bool)
    missing = np.flatnonzero(absent & np.all([side > 0 for side in lengths], 0))
    found.missing_images = len(missing)
    if len(missing):
        (name,) = corpus.subset(missing[:1])[IMAGES]
        problem = no_such_image(name, images, "Correct the line, or add the picture.")
        found.faults.append(
            f"{corpus.name}.{IMAGES}:{missing[0] + 1}: {problem}\n"
            f"Lines without their image: {len(missing):,}."
        )


def _align(found: Checkup, first: _Column, second: _Column) -> float | None:
    lengths = first.lengths[: first.filled], second.lengths[: second.filled]
    slips, correlation = alignment.find_slips(*lengths), alignment.length_correlation(*lengths)
    for line, shift in slips[:SLIPS_SHOWN]:
        found.warnings.append(
            f"Misaligned? From about line {line}, line N of {first.path} goes better with line "
            f"N{shift:+d} of {second.path}."
        )
    if not slips and correlation is not None and correlation < alignment.MIN_CORRELATION:
        found.warnings.append(
            f"Misaligned? The lengths in {first.path} and {second.path} hardly agree "
            f"(r = {correlation:.2f}), so their lines may not be translations."
        )
    return correlation


def _overlap(
    found: Checkup,
    prefix: StrPath,
    columns: dict[str, _Column],
    other: StrPath,
    features: Container[str] | None,
) -> None:
    languages = [name for name in columns if name != IMAGES and corpus_files(other, [name])]
    theirs = _read(other, languages)
    shared = {
        name: np.isin(columns[name].hashes, theirs[name].hashes) & (columns[name].lengths > 0)
        for name in languages
    }
    if IMAGES in columns and IMAGES in theirs:
        shared[IMAGES] = Corpus.read(prefix).shares_images(Corpus.read(other), features)
    if not shared:
        raise InputError(f"{prefix} and {other} have no column in common to compare.")
    found.overlap[str(other)] = {name: int(rows.sum()) for name, rows in shared.items()}
    for name, rows in shared.items():
        if rows.any():
            found.warnings.append(
                f"{columns[name].path}: {rows.sum():,} also in {theirs[name].path}, "
                f"first line {rows.argmax() + 1}."
            )
