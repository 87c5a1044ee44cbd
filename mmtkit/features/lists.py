"""The image lists that a function is given."""

import os
from collections.abc import Sequence

from mmtkit.core.lines import display_name, read_lines
from mmtkit.core.outputs import StrPath

Images = StrPath | Sequence[str] | None  # a file of names, or the names


def named_lists(images: Images, files: Sequence[StrPath] = ()) -> dict[str, list[str]]:
    """Each list's lines, by the name that an error should give it."""
    lists = {}
    if isinstance(images, str | os.PathLike):
        files = [images, *files]
    elif images is not None:
        lists["images"] = list(images)
    return lists | {display_name(path): list(read_lines(path)) for path in files}
