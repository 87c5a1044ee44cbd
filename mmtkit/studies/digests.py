"""Digests of what a step reads, so that only a change of content counts as a change."""

import hashlib
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

from mmtkit.core.corpus import Corpus
from mmtkit.core.folders import visible_files
from mmtkit.core.lines import encode_line
from mmtkit.core.manifests import digest, file_digest, read_json, write_json
from mmtkit.core.progress import progress_bar


def readable_files(folder: Path) -> list[str]:
    """Without broken links."""
    return [name for name in visible_files(folder) if (folder / name).is_file()]


def rows_digest(corpus: Corpus, columns: Iterable[str]) -> str:
    rows = hashlib.sha256()
    for line in chain.from_iterable(map(corpus.column, columns)):
        rows.update(encode_line(line))
    return rows.hexdigest()


def path_digest(path: Path, cache: Path) -> str:
    """Of a file or folder."""
    return files_digest(path, readable_files(path), cache) if path.is_dir() else file_digest(path)


def files_digest(path: Path, names: Sequence[str], cache: Path) -> str:
    """Of some files in a folder. They may be large, so they are read again only once touched."""
    times = ((path / name).stat() for name in names)
    stamp = digest([names, [(t.st_size, t.st_mtime_ns, t.st_ctime_ns) for t in times]])
    entry = cache / f"{digest([str(path), names])}.json"
    if entry.exists() and (known := read_json(entry))["stamp"] == stamp:
        return known["digest"]
    with progress_bar(f"Reading {path.name}", len(names)) as bar:
        found = digest({name: file_digest(path / name) for name in bar.over(names)})
    if cache.parent.is_dir():  # listing a study that has not begun writes nothing
        write_json(entry, {"stamp": stamp, "digest": found})
    return found
