"""Listing a user's folder."""

import os
from pathlib import Path


def visible_files(folder: Path) -> list[str]:
    """The sorted paths under a folder, through links, without hidden ones such as locks."""
    names = []
    for parent, folders, files in os.walk(folder, followlinks=True):
        here = Path(parent)
        above = {path.resolve() for path in [here, *here.parents]}  # a link may lead back up
        folders[:] = [f for f in folders if f[0] != "." and (here / f).resolve() not in above]
        prefix = "" if here == folder else f"{here.relative_to(folder).as_posix()}/"
        names += [prefix + name for name in files if name[0] != "."]
    return sorted(names)
