"""Progress bars, on standard error, and only where that is a terminal."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from mmtkit.core.team import torchrun_place

if TYPE_CHECKING:
    from rich.progress import Progress

T = TypeVar("T")

_terminal = threading.Lock()  # held by the outermost work, whose bar stands for all within it


def shows_bars() -> bool:
    return sys.stderr.isatty() and torchrun_place()[0] == 0


class Bar:
    """Without a `progress` to show it, it does nothing."""

    def __init__(self, progress: "Progress | None", title: str, total: int | None) -> None:
        self._update: Callable[..., None] = lambda **_: None
        if progress is not None:
            self._update = partial(progress.update, progress.add_task(title, total=total, note=""))

    def advance(self, amount: int = 1) -> None:
        self._update(advance=amount)

    def over(self, items: Iterable[T]) -> Iterator[T]:
        for item in items:
            yield item
            self.advance()

    def show(self, completed: int, total: int, note: str) -> None:
        self._update(completed=completed, total=total, note=note)


def _rich_progress() -> "Progress":
    from rich import console, progress  # slow to import, and only a terminal needs them

    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("{task.fields[note]}", markup=False),
        console=console.Console(file=sys.stderr),
        transient=True,
        redirect_stdout=False,
    )


@contextmanager
def progress_bar(title: str, total: int | None = None, *, show: bool = True) -> Iterator[Bar]:
    outermost = _terminal.acquire(blocking=False)
    try:
        with _rich_progress() if outermost and show and shows_bars() else nullcontext() as progress:
            yield Bar(progress, title, total)
    finally:
        if outermost:
            _terminal.release()


def track(
    items: Iterable[T], title: str, total: int | None = None, *, show: bool = True
) -> Iterator[T]:
    with progress_bar(title, total, show=show) as bar:
        yield from bar.over(items) if show and shows_bars() else items
