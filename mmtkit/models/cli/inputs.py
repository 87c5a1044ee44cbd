"""A command's input files, checked whole before any line is worked on. Each may be a pipe."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain, islice, repeat
from typing import Any, NamedTuple

from mmtkit.core.images import ImageList
from mmtkit.core.lines import aligned_length, count_lines, display_name, read_lines, spooled
from mmtkit.core.protocols import StoreReader
from mmtkit.core.sequences import chunks
from mmtkit.core.text import is_blank
from mmtkit.models.cli.opening import LoadedTranslator

BLOCK = 1000  # lines: enough to sort into batches of like length


class Rows(NamedTuple):
    total: int
    rows: Iterable[tuple[str, str, Any]]  # source, target and image; blank where there is none
    has_images: bool

    def blocks(self) -> Iterator[tuple[Any, ...]]:
        """Each is some sources, their targets, and their images or else None."""
        for block in chunks(self.rows, BLOCK):
            sources, targets, images = zip(*block, strict=True)
            yield sources, targets, images if self.has_images else None


@contextmanager
def checked_files(
    model: StoreReader, source: str | None, targets: str | None, images: str | None
) -> Iterator[Rows]:
    """As many rows as the source has lines or, for a captioner, the image list."""
    from mmtkit.models.data.images import needs_images

    if model.uses_images and images is None:
        raise needs_images()
    with ExitStack() as stack:
        paths = dict.fromkeys(filter(None, [source, targets, images]))
        files = {path: stack.enter_context(spooled(read_lines(path))) for path in paths}
        aligned_length({display_name(path): lines for path, lines in files.items()})
        for path, is_target in ((source, False), (targets, True)):
            if path and isinstance(model, LoadedTranslator):
                model.check_lengths(files[path], display_name(path), target=is_target, warn=True)
        first = next(iter(files))
        total = count_lines(files[first]).total

        def column(path: str | None) -> Iterator[str]:
            return islice(chain(files[path] if path else (), repeat("")), total)

        image_ids: Iterable[str] = column(None)
        if model.uses_images and images:
            names = ImageList(files[images], model.require_store(), display_name(images))
            rows = enumerate(zip(column(first), column(images), strict=True), 1)
            found = ("" if is_blank(text) else names.find(name, n) for n, (text, name) in rows)
            image_ids = stack.enter_context(spooled(found))
        columns = column(source), column(targets), image_ids
        yield Rows(total, zip(*columns, strict=True), model.uses_images)
