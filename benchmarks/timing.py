"""Timing rivals in turns, so that a busy moment hits them alike."""

import time
from collections.abc import Callable, Mapping


def race(
    rivals: Mapping[str, Callable[[], object]],
    rounds: int = 5,
    clock: Callable[[], float] = time.perf_counter,
) -> None:
    """Print each one's best time, and its ratio to the first one's."""
    best = dict.fromkeys(rivals, float("inf"))
    for _ in range(rounds):
        for name, run in rivals.items():
            began = clock()
            run()
            best[name] = min(best[name], clock() - began)
    first = next(iter(best.values()))
    for name, seconds in best.items():
        print(f"{name:<28} {1000 * seconds:8.1f} ms  {seconds / first:5.2f}x the time")
