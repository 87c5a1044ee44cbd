"""Work on a stream of lines in several processes, in order and in bounded memory."""

import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from functools import partial
from itertools import islice

# Unlike multiprocessing, loky neither forks torch's threads nor runs the user's script again.
import loky

from mmtkit.core.protocols import Segmenter
from mmtkit.core.sequences import chunks, stream_strings

LINES_BEFORE_WORKERS = 10_000  # a shorter input is done before workers could start
LINES_PER_TASK = 1_000
MAX_DEFAULT_WORKERS = 8

_worker_function: Callable[[str], str]  # set once in each worker, so that its caches last


def _start_worker(function: Callable[[str], str]) -> None:
    global _worker_function
    _worker_function = function
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle


def _work(lines: list[str]) -> list[str]:
    return [_worker_function(line) for line in lines]


def map_lines(
    function: Callable[[str], str], lines: Iterable[str], workers: int | None = None
) -> Iterator[str]:
    """Like `map`, over `workers` processes once the input proves to be long."""
    workers = workers or min(loky.cpu_count(), MAX_DEFAULT_WORKERS)
    lines = stream_strings("lines", lines)
    yield from map(function, islice(lines, LINES_BEFORE_WORKERS if workers > 1 else None))
    tasks = chunks(lines, LINES_PER_TASK)
    if not (first_tasks := list(islice(tasks, 2 * workers))):
        return
    # The timeout ends idle workers, should the parent be killed.
    with loky.ProcessPoolExecutor(
        workers, timeout=30, initializer=_start_worker, initargs=(function,)
    ) as pool:
        pending: deque[Future[list[str]]] = deque(pool.submit(_work, t) for t in first_tasks)
        for task in tasks:
            pending.append(pool.submit(_work, task))
            yield from pending.popleft().result()
        for future in pending:
            yield from future.result()


def _segment(segmenter: Segmenter, line: str) -> str:
    return " ".join(segmenter.segment(line))


def segment_lines(
    segmenter: Segmenter, lines: Iterable[str], workers: int | None = None
) -> Iterator[str]:
    """Stream each line as its tokens, with one space between them."""
    return map_lines(partial(_segment, segmenter), lines, workers)
