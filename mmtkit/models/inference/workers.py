"""A worker for each core. A step's operations are too small to be shared among threads."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import TypeVar

import torch

T = TypeVar("T")
R = TypeVar("R")

MOST_WORKERS = 8  # they take turns at the interpreter, so further cores go to each one's products

_worker = threading.local()


def run_by_workers(work: Callable[[T], R], items: Iterable[T], count: int) -> Iterator[R]:
    """The result of each of the `count` items, in any order, on torch's number of threads in all.

    The items are drawn in the caller's thread, and only as the workers need them.
    """
    threads = torch.get_num_threads()
    workers = min(threads, count, MOST_WORKERS)
    if workers < 2:
        yield from map(work, items)
        return
    stop = threading.Event()
    pool = ThreadPoolExecutor(workers, "mmtkit", _begin, (threads // workers, stop))
    running: set[Future[R]] = set()
    try:
        for item in items:
            running.add(pool.submit(work, item))
            if len(running) > workers:
                done, running = wait(running, return_when=FIRST_COMPLETED)
                yield from (future.result() for future in done)
        yield from (future.result() for future in running)
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)  # the workers also set the number that new threads get


@contextmanager
def one_thread() -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def end_if_abandoned() -> None:
    """Long work calls this now and then, so that Ctrl-C or an error need not wait for it."""
    if hasattr(_worker, "stop") and _worker.stop.is_set():
        raise CancelledError


def _begin(threads: int, stop: threading.Event) -> None:
    torch.get_num_threads()  # torch sets a thread up at its first call, which would undo the next
    torch.set_num_threads(threads)
    _worker.stop = stop
