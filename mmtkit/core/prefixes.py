"""The files that share a corpus's prefix."""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from itertools import zip_longest
from pathlib import Path
from typing import Any

from mmtkit.core.errors import InputError
from mmtkit.core.languages import find_language
from mmtkit.core.lines import encode_line, read_lines
from mmtkit.core.manifests import read_json, to_json
from mmtkit.core.outputs import StrPath, atomic_path, remove_partials

IMAGES = "images"

_LANGUAGE = r"\.([a-zA-Z]{2,3}(?:[-_][a-zA-Z]{2,4})?|source|target)(?:\.gz)?"
_NOT_LANGUAGES = "bak bin csv err gz idx log md npy npz out pkl pth py sh tsv txt zip"


def column_paths(prefix: StrPath, column: str) -> list[Path]:
    return [Path(f"{prefix}.{column}"), Path(f"{prefix}.{column}.gz")]


def corpus_files(prefix: StrPath, columns: Iterable[str]) -> list[Path]:
    """The files that hold these columns, where there are any."""
    files = []
    for name in columns:
        found = list(filter(Path.is_file, column_paths(prefix, name)))
        if len(found) > 1:
            raise InputError(
                f"There are both {found[0]} and {found[1]}, and either could be meant. "
                "Move one of them away."
            )
        files += found
    return files


def taken_paths(prefix: StrPath, languages: Iterable[str]) -> list[Path]:
    """Every path that a corpus in these languages replaces when it is written to `prefix`."""
    return [path for name in [*languages, IMAGES, "json"] for path in column_paths(prefix, name)]


def languages_of(prefix: StrPath) -> list[str]:
    """The endings of its files that look like language codes."""
    stem = Path(f"{prefix}.x")
    pattern = re.compile(re.escape(stem.name[:-2]) + _LANGUAGE)
    matches = (pattern.fullmatch(path.name) for path in stem.parent.glob("*.*"))
    return sorted({match[1] for match in matches if match} - set(_NOT_LANGUAGES.split()))


def is_language_ending(name: str) -> bool:
    """Whether `languages_of` would find a file that ends so."""
    found = re.fullmatch(_LANGUAGE, f".{name}")
    return found is not None and found[1] == name and name not in _NOT_LANGUAGES.split()


def file_ending(prefix: StrPath, lang: str) -> str:
    """The code under which the files at `prefix` have a language: `de` for `deu`."""
    if corpus_files(prefix, [lang]):
        return lang
    return find_language(lang, languages_of(prefix)) or lang


def files_read(prefix: StrPath, columns: Iterable[str]) -> list[Path]:
    """Like `corpus_files`, where a language may go by another of its codes."""
    return corpus_files(prefix, [file_ending(prefix, name) for name in columns])


def noted(prefix: StrPath, key: str) -> list[str]:
    path = Path(f"{prefix}.json")
    notes = read_json(path) if path.is_file() else None
    items = notes.get(key, []) if isinstance(notes, dict) else []
    if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
        raise InputError(f'{path}: "{key}" must be a list of strings.')
    return items


def check_neighbours(prefix: StrPath, languages: Iterable[str], images: Iterable[str]) -> None:
    """Another language at the prefix would be left beside the wrong images."""
    others = sorted(set(languages_of(prefix)) - set(languages))
    for path in corpus_files(prefix, [IMAGES] if others else []):
        if any(old != new for old, new in zip_longest(read_lines(path), images, fillvalue="")):
            raise InputError(
                f"{path} would change, and {prefix}.{others[0]} goes with it. Write elsewhere."
            )


def replace_files(
    prefix: StrPath, columns: Mapping[str, Iterable[str]], notes: Mapping[str, Any]
) -> None:
    """All is written before anything is replaced, so a full disk costs nothing.

    Then the old files go, and the first column comes last: a corpus cut short by a kill lacks a
    language, rather than mixing old lines with new.
    """
    old = taken_paths(prefix, columns)
    for path in old:
        remove_partials(path)
    texts = {**columns, "json": to_json(notes).split("\n")} if any(notes.values()) else columns
    with ExitStack() as renames:
        for name, lines in texts.items():
            temporary = renames.enter_context(atomic_path(f"{prefix}.{name}", through_link=False))
            with temporary.open("wb") as file:
                file.writelines(map(encode_line, lines))
                file.flush()
                os.fsync(file.fileno())  # some file systems report a full disk only now
        for path in old:
            path.unlink(missing_ok=True)
