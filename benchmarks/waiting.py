"""How OpenMP's idle threads wait: the time of training and search, alone and beside a busy process.

python benchmarks/waiting.py ../shared/data [--demo]

Run it on a quiet machine, with OMP_NUM_THREADS unset. `--demo` times the demo instead.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from timing import race

SETTINGS = {
    "torch's own: spin long": {"GOMP_SPINCOUNT": "300000"},
    "sleep": {"OMP_WAIT_POLICY": "PASSIVE"},
    "the commands' choice": {},
}


def run(command: list[str], variables: dict[str, str]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        arguments = [part.replace("SCRATCH", scratch) for part in command]
        subprocess.run(arguments, env=os.environ | variables, check=True, capture_output=True)


def compare(title: str, command: list[str]) -> None:
    rivals = {name: partial(run, command, variables) for name, variables in SETTINGS.items()}
    print(f"\n{title}, alone")
    race(rivals, rounds=1)
    print(f"{title}, beside one busy process")
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            race(rivals, rounds=1)
        finally:
            busy.kill()


def main(data: Path, folder: str) -> None:
    mmtkit, corpora = [sys.executable, "-m", "mmtkit"], data / "multi30k-photos"
    if "--demo" in sys.argv:
        compare("The demo", [*mmtkit, "demo", "-o", "SCRATCH"])
        return
    train = [*mmtkit, "models", "train", "--train", f"{corpora}/train", "--valid", f"{corpora}/val"]
    train += ["--src", "en", "--tgt", "de", "--set", "valid_every=1000", "--max-steps"]
    run([*train, "200", "-o", folder], {})
    compare("Training", [*train, "100", "-o", "SCRATCH"])
    compare("Search", [*mmtkit, "models", "translate", folder, "-i", f"{corpora}/train.en"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as model:
        main(Path(sys.argv[1]), model)
