"""Work on a stream of lines in several processes, in order and in bounded memory."""

import signal
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from functools import partial
from itertools import chain, islice

from mmtkit.core.protocols import Segmenter
from mmtkit.core.sequences import chunks, stream_strings

# Workers start once both of these have passed. A shorter input is done before they could help.
LINES_BEFORE_WORKERS = 10_000
SECONDS_BEFORE_WORKERS = 0.25  # of processor time
LINES_PER_TASK = 500
TASKS_PER_WORKER = 4  # that wait for it, so that it is never idle
MAX_DEFAULT_WORKERS = 8

_worker_function: Callable[[str], str]  # set once in each worker, so that its caches last


def _start_worker(function: Callable[[str], str]) -> None:
    global _worker_function
    _worker_function = function
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle


def _work(lines: list[str]) -> list[str]:
    return list(map(_worker_function, lines))


def map_lines(
    function: Callable[[str], str], lines: Iterable[str], workers: int | None = None
) -> Iterator[str]:
    """Like `map`. Once the input proves to be long, it takes `workers` processes, with this one."""
    lines, deadline = stream_strings("lines", lines), time.process_time() + SECONDS_BEFORE_WORKERS
    yield from map(function, islice(lines, LINES_BEFORE_WORKERS if workers != 1 else None))
    tasks = chunks(lines, LINES_PER_TASK)
    for task in tasks:
        if time.process_time() < deadline:
            yield from map(function, task)
        else:
            for done in _share_tasks(function, chain([task], tasks), workers):
                yield from done


def _share_tasks(
    function: Callable[[str], str], tasks: Iterator[list[str]], workers: int | None
) -> Iterator[list[str]]:
    """This process does each task for which no other is free, so none waits for them to start."""
    # Unlike multiprocessing, loky neither forks torch's threads nor runs the user's script again.
    import loky

    others = (workers or min(loky.cpu_count(), MAX_DEFAULT_WORKERS)) - 1
    if not others:
        yield from (list(map(function, task)) for task in tasks)
        return
    # The timeout ends idle workers, should the parent be killed.
    pool = loky.ProcessPoolExecutor(
        others, timeout=30, initializer=_start_worker, initargs=(function,)
    )
    room = others * TASKS_PER_WORKER
    results: deque[Future[list[str]]] = deque()  # in the order of the tasks
    try:
        started = pool.submit(_work, [])
        for task in tasks:
            if started.done() and sum(not result.done() for result in results) < room:
                results.append(pool.submit(_work, task))
            else:
                results.append(Future())
                results[-1].set_result(list(map(function, task)))
            while results and (results[0].done() or len(results) > 4 * room):
                yield results.popleft().result()
        yield from (result.result() for result in results)
    finally:
        pool.shutdown(kill_workers=True)  # also those that are still starting


def _segment(segmenter: Segmenter, line: str) -> str:
    return " ".join(segmenter.segment(line))


def segment_lines(
    segmenter: Segmenter, lines: Iterable[str], workers: int | None = None
) -> Iterator[str]:
    """Stream each line as its tokens, with one space between them."""
    return map_lines(partial(_segment, segmenter), lines, workers)
