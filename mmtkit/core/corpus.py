"""Aligned columns of text and image names, streamed from their files."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from itertools import islice, repeat
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmtkit.core.arguments import as_images, as_path
from mmtkit.core.errors import InputError
from mmtkit.core.images import ImageList, find_id, image_id, picture_id, shared_folder
from mmtkit.core.lines import aligned_length, read_lines
from mmtkit.core.outputs import StrPath, check_output, claim_name
from mmtkit.core.prefixes import (
    IMAGES,
    check_neighbours,
    column_paths,
    corpus_files,
    file_ending,
    noted,
    replace_files,
)
from mmtkit.core.sequences import as_list, as_strings, check_lists
from mmtkit.core.tabular import Record, Tabular, html_table
from mmtkit.core.text import is_blank

Known = Container[str] | StrPath  # a store or its path, a PictureFolder, or image names

_ROWS_SHOWN = 10


@dataclass(frozen=True)
class _File:
    path: Path

    def __iter__(self) -> Iterator[str]:
        return read_lines(self.path)


@dataclass(frozen=True)
class _Derived:
    origin: Iterable[str]
    change: Callable[[str], str]

    def __iter__(self) -> Iterator[str]:
        return map(self.change, self.origin)


@dataclass(frozen=True, eq=False)
class _Part:
    """The rows that a corpus takes from one set of aligned files."""

    name: str
    columns: Mapping[str, Iterable[str]]
    keep: NDArray[np.bool_]  # (lines,)
    files: Sequence[Path] = ()
    folders: Sequence[str] = ()  # that its image names share, if it was joined from several lists

    def image_list(self, known: Container[str]) -> ImageList:
        return ImageList(self.columns.get(IMAGES, ()), known, f"{self.name}.{IMAGES}", self.folders)

    def numbered(self, column: str) -> Iterator[tuple[int, str]]:
        lines = islice(self.columns.get(column, repeat("")), len(self.keep))
        return ((row + 1, line) for row, line in enumerate(lines) if self.keep[row])


class Corpus(Tabular):
    """Any languages, with or without images, or images alone.

    Make one with `read` or `from_columns`. What makes one corpus from another copies no text.
    """

    def __init__(
        self, parts: Sequence[_Part], languages: Sequence[str], protected: Iterable[str] = ()
    ) -> None:
        self._parts = tuple(parts)
        self.languages = tuple(languages)
        self.protected = tuple(dict.fromkeys(protected))

    @classmethod
    def read(cls, prefix: StrPath, languages: Sequence[str] = ()) -> Corpus:
        """Open `PREFIX.LANG` for each language, and `PREFIX.images` where it exists.

        A file may have another code of its language: `train.de` serves for `deu`.
        """
        as_path("prefix", prefix)
        languages = as_strings("languages", languages)
        files = {}
        endings = {lang: file_ending(prefix, lang) for lang in languages}
        if len(set(endings.values())) < len(endings):  # one file cannot serve for two
            endings = {}
        for column in [*languages, IMAGES]:
            if found := corpus_files(prefix, [endings.get(column, column)]):
                files[column] = _File(found[0].absolute())
            elif column != IMAGES or not languages:
                raise InputError(
                    f"There is no file {prefix}.{column} (or .gz). A corpus is named by the "
                    "prefix that its files share: data/train for data/train.en and data/train.de."
                )
        length = aligned_length({str(file.path): file for file in files.values()})
        paths = [file.path for file in files.values()]
        part = _Part(
            str(prefix), files, np.ones(length, dtype=bool), paths, noted(prefix, "image_folders")
        )
        return cls([part], languages, noted(prefix, "protected_tokens"))

    @classmethod
    def read_all(cls, prefixes: Iterable[StrPath], languages: Sequence[str] = ()) -> Corpus:
        """Several corpora as one."""
        if not (prefixes := as_strings("prefixes", prefixes)):
            raise InputError("prefixes must name at least one corpus.")
        first, *others = (cls.read(prefix, languages) for prefix in prefixes)
        return sum(others, first)

    @classmethod
    def from_columns(
        cls,
        texts: Mapping[str, Sequence[str]],
        images: Sequence[str] | None = None,
        protected: Iterable[str] = (),
        files: Iterable[StrPath] = (),
    ) -> Corpus:
        """Hold lists that are in memory, by language. `write` spares the `files` they are from."""
        if not hasattr(texts, "keys"):  # a pandas table has them too
            kind = type(texts).__name__
            raise InputError(f"texts must map each language to its lines, and not be a {kind}.")
        columns = {**texts} if images is None else {**texts, IMAGES: images}
        lists = {name: as_strings(name, lines) for name, lines in columns.items()}
        check_lists(**lists)
        length = max(map(len, lists.values()), default=0)
        paths = list(map(Path, as_strings("files", files)))
        part = _Part("corpus", lists, np.ones(length, dtype=bool), paths)
        return cls([part], list(texts), as_strings("protected", protected))

    def write(
        self, prefix: StrPath, *, made_by: Mapping[str, Any] | None = None, force: bool = False
    ) -> None:
        """Write `PREFIX.LANG`, `PREFIX.images`, and `PREFIX.json` where there is more to say."""
        as_path("prefix", prefix)
        folders = {
            folder
            for part in self._parts
            if IMAGES in part.columns
            for folder in part.folders or [shared_folder(part.columns[IMAGES])]
        }
        notes: dict[str, Any] = {"protected_tokens": self.protected, "made_by": made_by}
        notes |= {"image_folders": sorted(folders)} if len(folders) > 1 else {}
        with claim_name(prefix):
            self.check_output(prefix, force=force)
            replace_files(prefix, {name: self.column(name) for name in self.columns}, notes)

    def check_output(self, prefix: StrPath, *, force: bool = False) -> None:
        """Refuse a `prefix` that `write` may not write."""
        paths = [
            p for name in [*self.languages, IMAGES, "json"] for p in column_paths(prefix, name)
        ]
        for path in paths:  # what --force would not mend comes first
            check_output(path, force=True, inputs=self.files)
        check_neighbours(prefix, self.languages, self.column(IMAGES) if self.has_images else ())
        for path in paths:
            check_output(path, force=force)

    @property
    def files(self) -> list[Path]:
        return list(dict.fromkeys(path for part in self._parts for path in part.files))

    def __len__(self) -> int:
        return sum(int(part.keep.sum()) for part in self._parts)

    def __repr__(self) -> str:
        return f"<Corpus {self.name}: {len(self)} rows of {', '.join(self.columns)}>"

    def records(self) -> list[Record]:
        """A dictionary of the `columns` for each row, as `pandas.DataFrame` takes them."""
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows()]

    def _repr_html_(self) -> str:
        """Reads only the rows that it shows."""
        first = list(islice(self.rows(), _ROWS_SHOWN))
        return html_table(self.columns, first, f"{self.name}: {len(first)} of {len(self):,} rows.")

    def rows(self) -> Iterator[tuple[str, ...]]:
        """Stream each row's line of all the `columns`."""
        return zip(*map(self.column, self.columns), strict=True)

    @property
    def name(self) -> str:
        return " + ".join(dict.fromkeys(part.name for part in self._parts))

    @property
    def has_images(self) -> bool:
        return any(IMAGES in part.columns for part in self._parts)

    @property
    def columns(self) -> list[str]:
        return [*self.languages, IMAGES] if self.has_images else list(self.languages)

    def filled_rows(self, languages: Sequence[str]) -> NDArray[np.bool_]:
        """Which rows have text in each of the languages."""
        rows = zip(*map(self.column, as_strings("languages", languages)), strict=True)
        return np.fromiter((not any(map(is_blank, row)) for row in rows), dtype=bool)

    def column(self, name: str) -> Iterator[str]:
        """Stream one language, or `images`."""
        if not isinstance(name, str) or name not in self.columns:
            raise InputError(f"{self!r} has no {name!r} column.")
        return (line for part in self._parts for _, line in part.numbered(name))

    def __getitem__(self, language: str) -> list[str]:
        return list(self.column(language))

    @property
    def images(self) -> list[str] | None:
        """Each row's image as the list names it; blank for rows from a corpus without images."""
        return self[IMAGES] if self.has_images else None

    def image_ids(
        self, known: Known, needed: Iterable[bool] | None = None, *, optional: bool = False
    ) -> Iterator[str]:
        """Stream each row's id in a store. Rows that are not `needed` give a blank, unchecked.

        If images are `optional`, so do rows that name none.
        """
        known = as_images("known", known)
        wanted = repeat(True) if needed is None else iter(needed)
        for part in self._parts:
            list_name = f"{part.name}.{IMAGES}"
            if IMAGES not in part.columns and not optional:
                raise InputError(
                    f"Images are needed, but there is no {list_name}. "
                    "It names each line's picture, one a line."
                )
            names = part.image_list(known)
            for line, name in part.numbered(IMAGES):
                skipped = not next(wanted) or (optional and is_blank(name))
                yield "" if skipped else names.find(name, line)

    def check_images(
        self, known: Known, languages: Sequence[str], *, optional: bool = False
    ) -> None:
        """Refuse a row that has text in each of the `languages`, and no image that is `known`."""
        for _ in self.image_ids(known, self.filled_rows(languages), optional=optional):
            pass

    def ids_among(self, known: Known) -> Iterator[str]:
        """Like `image_ids`, with a blank and no error for an image that is not `known`.

        A plain set of ids says nothing of its folder, so there a list may have one that it lacks.
        """
        known = as_images("known", known)
        for part in self._parts:
            names = (name for _, name in part.numbered(IMAGES))
            if isinstance(known, Set | Mapping):
                listed = part.image_list(known)
                ids = (listed.possible_id(name) for name in names)
            else:
                ids = (find_id(name, known) for name in names)
            yield from (id_ or "" for id_ in ids)

    def shares_images(self, other: Corpus, known: Known | None = None) -> NDArray[np.bool_]:
        """Which rows show an image of `other`. `test/0.png` is never `train/0.png`.

        Whether `photos/12.jpg` is `12.jpg` only the store `known` can tell. Without it, a whole
        list may have a folder that the other lacks, so that no overlap is missed.
        """
        _check_corpus(other)
        if known is not None:
            known = as_images("known", known)
            theirs = set(other._ids_or_names(known)) - {""}
            return np.fromiter((id_ in theirs for id_ in self._ids_or_names(known)), dtype=bool)
        own = list(map(image_id, self.column(IMAGES)))
        shared = set(other.ids_among(set(own) - {""})) - {""}
        among = self.ids_among(set(map(image_id, other.column(IMAGES))) - {""})
        rows = zip(among, own, strict=True)
        return np.fromiter((bool(id_) or mine in shared for id_, mine in rows), dtype=bool)

    def _ids_or_names(self, known: Container[str]) -> Iterator[str]:
        return (find_id(name, known) or image_id(name) for name in self.column(IMAGES))

    def showing(self, ids: Known, known: Known | None = None) -> Corpus:
        """The rows whose image is among `ids`, which may be those of the store `known`."""
        ids = as_images("ids", ids)
        found = self.ids_among(ids if known is None else known)
        return self.subset(row for row, id_ in enumerate(found) if id_ and id_ in ids)

    def select(self, languages: Sequence[str]) -> Corpus:
        """The same rows with only these languages."""
        for language in (languages := as_strings("languages", languages)):
            self.column(language)
        return Corpus(self._parts, languages, self.protected)

    def __add__(self, other: Corpus) -> Corpus:
        _check_corpus(other)
        if set(self.languages) != set(other.languages):
            raise InputError(f"Cannot join {self!r} and {other!r}: their languages differ.")
        return Corpus(self._parts + other._parts, self.languages, self.protected + other.protected)

    def derive(
        self, name: str, origin: str, change: Callable[[str], str], protected: Iterable[str] = ()
    ) -> Corpus:
        """Add or replace the column `name`: each line of `origin` after `change`.

        `protected` declares the tags or masks that `change` writes.
        """
        self.column(origin)
        parts = [
            replace(part, columns={**part.columns, name: _Derived(part.columns[origin], change)})
            for part in self._parts
        ]
        languages = list(dict.fromkeys([*self.languages, name]))
        return Corpus(parts, languages, [*self.protected, *as_strings("protected", protected)])

    def subset(self, rows: Iterable[int]) -> Corpus:
        """The given rows, counted from 0, each once and in corpus order."""
        numbers = np.array(as_list("rows", rows))
        if numbers.size and (numbers.dtype.kind not in "iu" or numbers.ndim != 1):
            raise InputError("rows must be whole numbers. Of a mask, take numpy.flatnonzero(mask).")
        if ((numbers >= len(self)) | (numbers < -len(self))).any():
            raise InputError(f"rows must be from 0 to {len(self) - 1}, since {self!r} has no more.")
        chosen = np.zeros(len(self), dtype=bool)
        chosen[numbers.astype(np.int64)] = True
        parts = []
        for part in self._parts:
            keep, size = part.keep.copy(), int(part.keep.sum())
            keep[part.keep], chosen = chosen[:size], chosen[size:]
            parts.append(replace(part, keep=keep))
        return Corpus(parts, self.languages, self.protected)

    def split_by_image(self, share: float, *, seed: int = 1) -> tuple[Corpus, Corpus]:
        """The rows of a random `share` of the pictures, and the rest. No picture is in both."""
        if not (isinstance(share, Real) and 0 <= float(share) <= 1):
            raise InputError(f"The share must be between 0 and 1, not {share!r}.")
        numbers: dict[str, int] = {}
        ids = map(picture_id, self.column(IMAGES))
        rows = np.fromiter((numbers.setdefault(id_, len(numbers)) for id_ in ids), dtype=np.int64)
        if "" in numbers:
            raise InputError(f"Cannot split {self!r} by image: some of its rows have none.")
        ranks = np.random.default_rng(seed).permutation(len(numbers))
        first = ranks[rows] < round(share * len(numbers))
        return self.subset(np.flatnonzero(first)), self.subset(np.flatnonzero(~first))


def _check_corpus(other: object) -> None:
    if not isinstance(other, Corpus):
        raise InputError(f"other must be a Corpus, and not this {type(other).__name__}.")
