"""The peak private memory of commands on large generated inputs. Linux only; needs 10 GB of disk.

python benchmarks/memory.py [features] [segmenting] [pairs]
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from peaks import peak_during

from mmtkit import features
from mmtkit.core import ImageBatch, Provenance, write_lines
from mmtkit.core.sequences import chunks
from mmtkit.features.shards import write_array
from mmtkit.tokenize import Bpe

MILLIONS = 3_000_000

failures: list[str] = []


def measure(title: str, arguments: str, folder: Path, limit: float) -> float:
    """The command's peak, in GB."""
    command, began = [sys.executable, "-m", "mmtkit", *arguments.split()], time.monotonic()
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        status, peak = peak_during(process.wait, process.pid)
    if status:
        sys.exit((folder / "log").read_text())
    report(f"{title} ({time.monotonic() - began:.0f} s)", peak / 1e9, limit, "GB")
    return peak / 1e9


def report(title: str, value: float, limit: float, unit: str) -> None:
    if not 0 < value <= limit:
        failures.append(title)
    print(f"{title:<60} {value:5.2f} {unit}, of at most {limit:.2f}", flush=True)


def sentences(count: int, seed: int) -> Iterator[str]:
    """Of 5 to 22 made-up words, by Zipf's law, so that new words never stop coming."""
    rng = np.random.default_rng(seed)
    letters = str.maketrans("0123456789", "etaoinshrd" if seed % 2 else "enisratdhu")
    for rows in chunks(range(count), 10_000):
        numbers = (rng.zipf(1.35, (len(rows), 22)) % 10**9).tolist()
        for row, length in zip(numbers, rng.integers(5, 23, len(rows)), strict=True):
            yield " ".join(map(str, row[:length])).translate(letters)


def write_corpus(prefix: Path, count: int) -> None:
    write_lines(f"{prefix}.en", sentences(count, 1))
    write_lines(f"{prefix}.de", sentences(count, 2))
    write_lines(f"{prefix}.images", (f"{1_000_000_000 + n}.jpg" for n in range(count)))


def write_small_features(folder: Path) -> None:
    with features.write_store(folder, Provenance("generated")) as writer:
        for rows in chunks(range(MILLIONS), 1024):
            values = np.random.default_rng(rows[0]).random((len(rows), 1, 4))
            ids = [str(1_000_000_000 + n) for n in rows]
            writer.add(ids, ImageBatch(values, np.zeros((len(rows), 1), dtype=bool)))


TRAIN = "models train --train train --valid val --src en --tgt de --tokenized --device cpu --force"


def large_features(folder: Path) -> None:
    """In the form of Multi30k's res4f file."""
    count, grid = 10_000, np.random.default_rng(0).random((1, 1024, 14, 14)).astype(np.float16)
    rows = (np.roll(grid, n) for n in range(count))
    with (folder / "res4f.npy").open("wb") as file:
        write_array(file, (count, *grid.shape[1:]), grid.dtype, rows)
    write_corpus(folder / "train", count)
    write_corpus(folder / "val", 100)
    importing = "features import res4f.npy --format npy --images train.images -o res4f"
    measure("Importing a 4 GB array", importing, folder, 1.5)
    for arch in ("gated", "selective", "doubly-attentive"):
        training = f"{TRAIN} --arch {arch} --features res4f --max-steps 100 -o model"
        measure(f"Training {arch} from it, 100 steps", training, folder, 1.5)


def segmenting(folder: Path) -> None:
    Bpe.learn(sentences(20_000, 1), 2000).save(folder / "codes")
    limit = 1.5
    for count in (MILLIONS // 10, MILLIONS):
        write_lines(folder / "text", sentences(count, 1))
        applying = "tokenize apply -s lower -s bpe:codes -i text -o /dev/null"
        limit = 1.05 * measure(f"Segmenting {count:,} lines", applying, folder, limit)


def many_pairs(folder: Path) -> None:
    write_corpus(folder / "train", MILLIONS)
    write_corpus(folder / "val", 100)
    write_small_features(folder / "store")
    training = f"{TRAIN} --arch gated --features store --max-steps 5 -o model"
    measure(f"Starting to train on {MILLIONS:,} pairs with images", training, folder, 4)
    began = time.perf_counter()
    store = features.Store(folder / "store")
    store.batch([str(1_000_000_000 + MILLIONS - 1)])
    report(f"Opening a store of {len(store):,} ids", time.perf_counter() - began, 5, "s")


CASES = {"features": large_features, "segmenting": segmenting, "pairs": many_pairs}

if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        with tempfile.TemporaryDirectory() as scratch:
            CASES[name](Path(scratch))
    sys.exit(bool(failures))
