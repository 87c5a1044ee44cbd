"""Files of any size through a model, a block of lines at a time."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain, islice, repeat

from mmtkit.core.images import ImageList
from mmtkit.core.lines import aligned_length, count_lines, display_name, read_lines, spooled
from mmtkit.core.sequences import chunks
from mmtkit.core.text import is_blank
from mmtkit.models.inference.captioner import CaptionModel
from mmtkit.models.inference.translator import Model

BLOCK = 1000  # lines: enough to sort into batches of like length


@dataclass(frozen=True)
class CheckedInput:
    """Aligned lines that the model is known to accept, as many as the sources have."""

    lines: int
    rows: Iterable[tuple[str, str, str]]

    def blocks(self) -> Iterator[tuple[list[str], list[str], list[str]]]:
        """Sources, targets and image ids; blank where there are none."""
        for block in chunks(self.rows, BLOCK):
            sources, targets, image_ids = map(list, zip(*block, strict=True))
            yield sources, targets, image_ids


@contextmanager
def checked_input(
    model: Model, source: str, *, targets: str | None = None, images: str | None = None
) -> Iterator[CheckedInput]:
    """Check whole files before the first line is worked on. Any of them may be a pipe."""
    store = model.require_store(images is not None) if model.uses_images else None
    with ExitStack() as stack:
        paths = dict.fromkeys(filter(None, [source, targets, images]))
        files = {path: stack.enter_context(spooled(read_lines(path))) for path in paths}
        aligned_length({display_name(path): lines for path, lines in files.items()})
        model.check_lengths(files[source], display_name(source), warn=True)
        if targets:
            model.check_lengths(files[targets], display_name(targets), target=True, warn=True)
        total = count_lines(files[source]).total

        def column(path: str | None) -> Iterator[str]:
            return islice(chain(files[path] if path else (), repeat("")), total)

        image_ids: Iterable[str] = column(None)
        if store is not None and images:
            names = ImageList(files[images], store, display_name(images))
            rows = enumerate(zip(column(source), column(images), strict=True), 1)
            found = ("" if is_blank(text) else names.find(name, n) for n, (text, name) in rows)
            image_ids = stack.enter_context(spooled(found))
        yield CheckedInput(total, zip(column(source), column(targets), image_ids, strict=True))


@contextmanager
def checked_images(model: CaptionModel, images: str) -> Iterator[CheckedInput]:
    """Likewise for a captioner, which reads only an image list."""
    store = model.require_store()
    with spooled(read_lines(images)) as lines:
        names = ImageList(lines, store, display_name(images))
        found = ("" if is_blank(name) else names.find(name, n) for n, name in enumerate(lines, 1))
        with spooled(found) as ids:
            yield CheckedInput(count_lines(ids).total, (("", "", id_) for id_ in ids))
