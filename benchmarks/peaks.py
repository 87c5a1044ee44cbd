"""The peak private memory of a process and its descendants. Linux only."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

SECONDS_BETWEEN_LOOKS = 0.02


def private_bytes(pid: int) -> int:
    """Of a process and its descendants: what no file backs, so that the system cannot drop it."""
    try:
        fields = dict(
            line.split(":") for line in Path(f"/proc/{pid}/status").read_text().splitlines()
        )
        tasks = Path(f"/proc/{pid}/task").glob("*/children")
        children = [int(child) for task in tasks for child in task.read_text().split()]
        own = sum(int(fields[name].split()[0]) for name in ("RssAnon", "RssShmem"))
    except (OSError, KeyError):  # it has just ended
        return 0
    return 1024 * own + sum(map(private_bytes, children))


def peak_during(wait: Callable[[], T], pid: int) -> tuple[T, int]:
    """What `wait` gives, and the most bytes that the process held until then."""
    sizes, done = [private_bytes(pid)], threading.Event()

    def look() -> None:
        while not done.wait(SECONDS_BETWEEN_LOOKS):
            sizes.append(private_bytes(pid))

    threading.Thread(target=look).start()
    try:
        return wait(), max(sizes)
    finally:
        done.set()
