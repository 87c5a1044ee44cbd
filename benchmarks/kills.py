"""Kill training, extraction and augmentation at random moments, rerun, and compare the results.

python benchmarks/kills.py [MOMENTS]
"""

import json
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random

from mmtkit import Corpus, datasets, features, models

TINY = {"dim": 32, "feed_forward_dim": 64, "encoder_layers": 1, "decoder_layers": 1}
TINY |= {"batch_tokens": 400, "max_steps": 100, "valid_every": 20}

Job = Callable[[Path], list[str]]  # from a folder to write in, to a command's arguments


def make_jobs(folder: Path) -> dict[str, Job]:
    """Each is long enough to save its state several times."""
    data = datasets.make_scenes(folder, {"train": 3500, "val": 10})
    store = features.extract(folder / "images", "pixels", out=folder / "store")
    data["train"].subset(range(500)).write(folder / "few")
    few, options = Corpus.read(folder / "few", ["ja", "en"]), {"features": store, "device": "cpu"}
    back = {"src": "ja", "tgt": "en", "arch": "gated", "settings": TINY, "out": folder / "back"}
    models.train(few, data["val"], **back, **options)

    def job(text: str, output: str) -> Job:
        arguments = [part.replace("DATA", str(folder)) for part in text.split()]
        return lambda out: [*arguments, "-o", str(out / output)]

    sizes = " ".join(f"--set {key}={value}" for key, value in TINY.items())
    images = "--features DATA/store --device cpu"
    return {
        "training": job(
            "models train --train DATA/few --valid DATA/val --src ja --tgt en --arch gated "
            f"--resume {images} {sizes}",
            "model",
        ),
        "extraction": job("features extract DATA/images --extractor pixels", "store"),
        "augmentation": job(
            "augment multimodal-back-translate --data DATA/train --src en --tgt ja "
            f"--translator DATA/back --sample {images}",
            "synthetic",
        ),
    }


def start(job: Job, out: Path) -> subprocess.Popen[bytes]:
    """Returns once the process has begun to write: a kill before that shows nothing."""
    out.mkdir()
    command = [sys.executable, "-m", "mmtkit", *job(out)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while not any(out.iterdir()) and process.poll() is None:
        time.sleep(0.002)
    return process


def result(out: Path) -> dict[str, object]:
    """Every file but the locks, without the times that they record."""

    def timeless(pairs: list[tuple[str, object]]) -> dict[str, object]:
        return {key: value for key, value in pairs if "second" not in key}

    found: dict[str, object] = {}
    for path in out.rglob("*"):
        if path.is_file() and path.name != ".lock":
            parts = (
                path.read_bytes().splitlines() if path.suffix == ".jsonl" else [path.read_bytes()]
            )
            if path.suffix.startswith(".json"):
                parts = [json.loads(part, object_pairs_hook=timeless) for part in parts]
            found[str(path.relative_to(out))] = parts
    return found


def rerun(arguments: list[str]) -> object:
    command = [sys.executable, "-m", "mmtkit", *arguments]
    return subprocess.run(command, check=True, capture_output=True)


def trials(
    job: Job, folder: Path, moments: int, run: Callable[[list[str]], object] = rerun
) -> Iterator[list[str]]:
    """For each kill, the files that then differ from an unbroken run's."""
    process, began = start(job, folder / "unbroken"), time.time()
    if process.wait():
        raise RuntimeError(f"This failed: mmtkit {' '.join(job(folder / 'unbroken'))}")
    files = (folder / "unbroken").rglob("*")
    work = max(path.stat().st_mtime for path in files) - began + 0.05
    expected, rng, out = result(folder / "unbroken"), Random(1), folder / "killed"
    while moments:
        process = start(job, out)
        time.sleep(rng.uniform(0, work))
        process.kill()
        if process.wait() == -signal.SIGKILL:  # or else it had ended, which does not count
            run(job(out))
            found, moments = result(out), moments - 1
            yield [name for name in found | expected if found.get(name) != expected.get(name)]
        shutil.rmtree(out)


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 20
    failed = False
    with tempfile.TemporaryDirectory() as scratch:
        for name, job in make_jobs(Path(scratch, "data")).items():
            (place := Path(scratch, name)).mkdir()
            wrong = list(filter(None, trials(job, place, count)))
            print(f"{name}: {count - len(wrong)} of {count} killed runs ended the same", *wrong)
            failed = failed or bool(wrong)
    sys.exit(failed)
