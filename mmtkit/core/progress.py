"""Progress bars, on standard error, and only where that is a terminal."""

import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import TypeVar

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TextColumn,
    TimeRemainingColumn,
)

from mmtkit.core.team import torchrun_place

T = TypeVar("T")

_terminal = threading.Lock()  # held by the outermost work, whose bar stands for all within it


def shows_bars() -> bool:
    return sys.stderr.isatty() and torchrun_place()[0] == 0


class Bar:
    def __init__(self, progress: Progress, title: str, total: int | None) -> None:
        self._progress = progress
        self._task = progress.add_task(title, total=total, note="")

    def advance(self, amount: int = 1) -> None:
        self._progress.advance(self._task, amount)

    def over(self, items: Iterable[T]) -> Iterator[T]:
        for item in items:
            yield item
            self.advance()

    def show(self, completed: int, total: int, note: str) -> None:
        self._progress.update(self._task, completed=completed, total=total, note=note)


@contextmanager
def progress_bar(title: str, total: int | None = None, *, show: bool = True) -> Iterator[Bar]:
    progress = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.fields[note]}", markup=False),
        console=Console(file=sys.stderr),
        transient=True,
        redirect_stdout=False,
    )
    outermost = _terminal.acquire(blocking=False)
    try:
        with progress if outermost and show and shows_bars() else nullcontext():
            yield Bar(progress, title, total)
    finally:
        if outermost:
            _terminal.release()


def track(
    items: Iterable[T], title: str, total: int | None = None, *, show: bool = True
) -> Iterator[T]:
    with progress_bar(title, total, show=show) as bar:
        yield from bar.over(items)
