"""Finding a translator's best setting. The peers run this too, so it imports no package."""

import json
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

# From a number type, workers, each one's threads and a batch size, to a function of the lines.
Opener = Callable[[str, int, int, int], AbstractContextManager[Callable[[list[str]], list[str]]]]


def timed(translate: Callable[[], list[str]], rounds: int) -> tuple[float, list[str]]:
    """Its best rate in sentences a second, and its outputs."""
    seconds = []
    for _ in range(rounds):
        began, outputs = time.perf_counter(), translate()
        seconds.append(time.perf_counter() - began)
    return len(outputs) / min(seconds), outputs


def read_job() -> dict[str, Any]:
    """It has the `model`, the `lines`, the `threads`, the `batches` to try, and the `rounds`."""
    return json.loads(Path(sys.argv[1]).read_text("utf-8"))


def sweep(job: dict[str, Any], number_types: Iterable[str], opened: Opener) -> None:
    """Try each setting once, and each number type's best again. The results replace the job."""
    lines, cores, results = job["lines"], job["threads"], {}

    def rate(number_type: str, workers: int, batch: int, rounds: int) -> tuple[float, list[str]]:
        with opened(number_type, workers, cores // workers, batch) as translate:
            translate(lines[: 4 * workers])
            return timed(lambda: translate(lines), rounds)

    for number_type in number_types:
        tried = {
            (workers, batch): rate(number_type, workers, batch, 1)[0]
            for workers in range(1, cores + 1)
            if cores % workers == 0
            for batch in job["batches"]
        }
        workers, batch = max(tried, key=tried.__getitem__)
        again, outputs = rate(number_type, workers, batch, job["rounds"])
        setting = f"{workers} workers of {cores // workers} threads, batches of {batch}"
        results[number_type] = max(again, tried[workers, batch]), outputs, setting
    Path(sys.argv[1]).write_text(json.dumps(results), "utf-8")
