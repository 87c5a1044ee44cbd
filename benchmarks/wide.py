"""Every command and its Python call, on a small input and on one ten times as large. Linux only.

python benchmarks/wide.py ../shared/data [ROW...] [--scale N]

A ROW is the start of some rows' names, such as `tokenize` or "analysis score". It exits with 1 if
ten times the input costs over twelve times the time, or a streaming command takes more memory.
"""

import argparse
import contextlib
import gc
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import click
import wide_imports
import wide_inputs
from peaks import peak_during, private_bytes
from wide_rows import ROWS, Row

from mmtkit.cli import main as mmtkit
from mmtkit.core.outputs import remove

MOST_TIME_RATIO = 12
SHORTEST_SECONDS = 0.05  # a shorter time is mostly noise, and counts as this
CACHE_BYTES = 25e6  # what a streaming command's bounded caches may gain as they fill
KERNEL_BYTES = 75e6  # and further if it runs a network: oneDNN keeps 0.5 MB for each shape
QUICK_SECONDS = 1  # beside a peer, a command this quick gets the best of three runs

# Each Python call has a process of its own, forked from one that has imported the library.
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload([wide_imports.__name__])


class Cost(NamedTuple):
    seconds: float
    peak: float  # bytes

    def __str__(self) -> str:
        return f"{self.seconds:6.2f} s {self.peak / 1e6:5.0f} MB"


def _inside(folder: Path, work: Callable[..., Any], *arguments: Any) -> Any:
    with contextlib.chdir(folder), Path("log").open("w") as log, contextlib.redirect_stderr(log):
        return work(*arguments)


def in_fork(folder: Path, work: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, _FORKS) as pool:
        return pool.submit(_inside, folder, work, *arguments).result()


def shell_cost(command: str, folder: Path) -> Cost:
    remove(folder / "out")
    (folder / "out").mkdir()
    with (folder / "log").open("w") as log:
        began = time.perf_counter()
        process = subprocess.Popen(
            ["bash", "-o", "pipefail", "-c", command], cwd=folder, stdout=log, stderr=log
        )
        status, peak = peak_during(process.wait, process.pid)
    if status:
        sys.exit(f"{command}\n{(folder / 'log').read_text()[-2000:]}")
    return Cost(time.perf_counter() - began, peak)


def best_cost(command: str, folder: Path) -> Cost:
    first = shell_cost(command, folder)
    repeats = 2 if first.seconds < QUICK_SECONDS else 0
    return min([first, *(shell_cost(command, folder) for _ in range(repeats))])


def _call_cost(name: str) -> Cost:
    """Without the imports, in time or in memory."""
    remove(Path("out"))
    Path("out").mkdir()
    gc.freeze()  # or the collector would walk the imported modules, and so copy their pages
    before, began = private_bytes(os.getpid()), time.perf_counter()
    _, peak = peak_during(ROWS[name].call, os.getpid())
    return Cost(time.perf_counter() - began, max(peak, private_bytes(os.getpid())) - before)


def faults(small: Cost, large: Cost, allowance: float | None) -> list[str]:
    """`allowance` is the memory that a streaming command may gain, beyond 5%."""
    found = []
    if large.seconds > MOST_TIME_RATIO * max(small.seconds, SHORTEST_SECONDS):
        found.append("TOO SLOW")
    if allowance and large.peak > 1.05 * small.peak + allowance:
        found.append("MEMORY GROWS")
    return found


def show(title: str, small: Cost, large: Cost, note: str) -> None:
    print(f"{title:<36} {small}  {large} {large.seconds / small.seconds:5.1f}x  {note}", flush=True)


def checked(
    title: str, cost: Callable[[Path], Cost], folders: list[Path], allowance: float | None
) -> tuple[list[Cost], bool]:
    """The costs at both sizes, and whether they pass. A fault must show twice, to be no noise."""
    small, large = map(cost, folders)
    if faults(small, large, allowance):
        small, large = map(cost, folders)
    found = faults(small, large, allowance)
    show(title, small, large, ", ".join(found) or ("streams" if allowance else ""))
    return [small, large], not found


def run_row(name: str, row: Row, data: Path, folders: list[Path]) -> bool:
    for folder in folders:
        in_fork(folder, wide_inputs.make_for, row.arguments, data, int(folder.name))
    command = f"'{sys.executable}' -m mmtkit {name.partition(',')[0]} {row.arguments}"
    cost = partial(best_cost if row.peers else shell_cost, command)
    allowance = CACHE_BYTES + (KERNEL_BYTES if row.runs_network else 0)
    ours, passed = checked(name, cost, folders, allowance if row.streams else None)
    _, call_passed = checked("  in Python", lambda f: in_fork(f, _call_cost, name), folders, None)
    if row.peers:
        theirs = [min(best_cost(peer, folder) for peer in row.peers) for folder in folders]
        ratios = [f"{a.seconds / b.seconds:.2f}" for a, b in zip(ours, theirs, strict=True)]
        title = "  " + " | ".join(part.split()[0] for part in row.peers[0].split("|"))
        show(title, *theirs, f"we take {' and '.join(ratios)} of its time")
    return passed and call_passed


def command_names() -> Iterator[str]:
    for name, found in mmtkit.commands.items():
        if isinstance(found, click.Group):
            yield from (f"{name} {inner}" for inner in found.commands)
        else:
            yield name


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("rows", nargs="*", default=[""])
    parser.add_argument("--scale", type=int, default=10, help="Of the small input; up to 10.")
    options = parser.parse_args()
    if not (names := [name for name in ROWS if name.startswith(tuple(options.rows))]):
        parser.error(f"No row is so named. Choose from: {'; '.join(ROWS)}")
    # The peers' commands lie beside Python, and the fork server must find this folder's modules.
    for variable, file in (("PATH", sys.executable), ("PYTHONPATH", __file__)):
        places = [str(Path(file).absolute().parent), os.environ.get(variable)]
        os.environ[variable] = os.pathsep.join(filter(None, places))
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package is compiled, like a peer
    print(f"{'':<36} {'small input':>17}  {'ten times that':>17}")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["MMTKIT_CACHE"] = f"{scratch}/cache"
        folders = [Path(scratch, str(scale)) for scale in (options.scale, 10 * options.scale)]
        for folder in folders:
            folder.mkdir()
        failed = [n for n in names if not run_row(n, ROWS[n], options.data.resolve(), folders)]
    measured = {name.partition(",")[0] for name in ROWS}
    print(
        "\nCommands that have no row:", ", ".join(n for n in command_names() if n not in measured)
    )
    print("Failed:", "; ".join(failed) or "none")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
