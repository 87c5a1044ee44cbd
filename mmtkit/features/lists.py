"""The image lists that a function is given."""

import os
from collections.abc import Container, Mapping, Sequence

from mmtkit.core.images import ImageList
from mmtkit.core.lines import display_name, read_lines
from mmtkit.core.outputs import StrPath
from mmtkit.core.sequences import as_strings
from mmtkit.core.text import is_blank

Images = StrPath | Sequence[str] | None  # a file of names, or the names


def named_lists(images: Images, files: Sequence[StrPath] = ()) -> dict[str, list[str]]:
    """Each list's lines, by the name that an error should give it."""
    lists, files = {}, as_strings("image_lists", files)
    if isinstance(images, str | os.PathLike):
        files = [os.fspath(images), *files]
    elif images is not None:
        lists["images"] = as_strings("images", images)
    return lists | {display_name(path): list(read_lines(path)) for path in files}


def listed_ids(lists: Mapping[str, Sequence[str]], known: Container[str]) -> list[str]:
    """The ids that the lists give, each once. All must be `known`."""
    ids = []
    for list_name, names in lists.items():
        images = ImageList(names, known, list_name)
        ids += [images.find(name, n) for n, name in enumerate(names, 1) if not is_blank(name)]
    return list(dict.fromkeys(ids))
