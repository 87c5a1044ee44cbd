"""Digests of what a step reads, so that only a change of content counts as a change."""

import hashlib
import os
from pathlib import Path

from mmtkit.core.manifests import digest, read_json, write_json
from mmtkit.core.progress import progress_bar


def visible_files(folder: Path) -> list[str]:
    """The paths under a folder, without hidden ones such as locks."""
    names, seen = [], set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        here = Path(parent)
        seen.add(here.resolve())  # a link may lead back up
        folders[:] = sorted(f for f in folders if f[0] != "." and (here / f).resolve() not in seen)
        names += [(here / name).relative_to(folder).as_posix() for name in files if name[0] != "."]
    return sorted(name for name in names if (folder / name).is_file())


def path_digest(path: Path, cache: Path) -> str:
    """Of a file or folder. A store is large, so a folder is read again only once touched."""
    if not path.is_dir():
        return _file_digest(path)
    names = visible_files(path)
    times = ((path / name).stat() for name in names)
    stamp = digest([names, [(t.st_size, t.st_mtime_ns, t.st_ctime_ns) for t in times]])
    entry = cache / f"{digest(str(path))}.json"
    if entry.exists() and (known := read_json(entry))["stamp"] == stamp:
        return known["digest"]
    with progress_bar(f"Reading {path.name}", len(names)) as bar:
        found = digest({name: _file_digest(path / name) for name in bar.over(names)})
    if cache.parent.is_dir():  # listing a study that has not begun writes nothing
        write_json(entry, {"stamp": stamp, "digest": found})
    return found


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
