"""Digests of what a step reads, so that only a change of content counts as a change."""

import hashlib
from collections.abc import Iterable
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
    """Of a file or folder. A store is large, so a folder is read again only once touched."""
    if not path.is_dir():
        return file_digest(path)
    names = readable_files(path)
    times = ((path / name).stat() for name in names)
    stamp = digest([names, [(t.st_size, t.st_mtime_ns, t.st_ctime_ns) for t in times]])
    entry = cache / f"{digest(str(path))}.json"
    if entry.exists() and (known := read_json(entry))["stamp"] == stamp:
        return known["digest"]
    with progress_bar(f"Reading {path.name}", len(names)) as bar:
        found = digest({name: file_digest(path / name) for name in bar.over(names)})
    if cache.parent.is_dir():  # listing a study that has not begun writes nothing
        write_json(entry, {"stamp": stamp, "digest": found})
    return found
