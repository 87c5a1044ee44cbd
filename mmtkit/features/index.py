"""Finding an image by name, among the ids of a store or a folder."""

import os
import posixpath
import re
from collections.abc import Collection, Iterable
from functools import cached_property
from pathlib import Path

from mmtkit.core.images import folder_cuts, normal_path, shortenings

_PARENTS = re.compile(r"(?:\.\./)*")


def as_name(name: object) -> str:
    """What `in` was given. Anything but a string or a path names no image."""
    return str(os.fspath(name)) if isinstance(name, str | os.PathLike) else ""


def folder_name(path: str) -> str:
    """A folder as it stands in front of an id, such as `data/train/`."""
    return posixpath.join(normal_path(path), "")


def folder_names(folder: Path) -> list[str]:
    """The full path of a folder on this machine: as it was given, and with its links followed."""
    paths = (folder.absolute(), folder.resolve())
    return list(dict.fromkeys(folder_name(os.fspath(path)) for path in paths))


class ImageIndex:
    """The `ids` are paths under one folder, which goes by any of the names in `folders`.

    An image's name may have such a name in front, or the end of one. So under `/data/train/`,
    `train/0.png` is the image `0`, while `test/0.png` and `other/train/0.png` are not.
    """

    def __init__(self, ids: Collection[str], folders: Iterable[str]) -> None:
        self._ids = ids
        ends = {folder[cut:] for folder in folders for cut in folder_cuts(folder)} - {""}
        self.prefixes = sorted(ends, key=lambda end: (len(end), end))

    def id_of(self, name: str) -> str | None:
        if name in self._ids:
            return name
        # Each form is tried, as a saved id may end in an extension that was not known as one.
        for form in shortenings(name):
            if form in self._ids:
                return form
            if id_ := self._without_folder(form):
                return id_
        return None

    def _without_folder(self, name: str) -> str | None:
        folder = posixpath.dirname(name)
        if not folder or folder in self._subfolders:  # its picture is missing from that subfolder
            return None
        for path in (name, _PARENTS.sub("", name, count=1)):
            for prefix in reversed(self.prefixes):
                if path.startswith(prefix) and path[len(prefix) :] in self._ids:
                    return path[len(prefix) :]
        return None

    @cached_property
    def _subfolders(self) -> set[str]:
        return {id_.rpartition("/")[0] for id_ in self._ids}
