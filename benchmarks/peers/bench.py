"""What the parts share: the data, the peers' environment, and the way that results are shown."""

import json
import os
import subprocess
import sys
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path

import torch

from mmtkit import Corpus
from mmtkit.core import write_lines
from mmtkit.tokenize import Bpe

LANGUAGES = ["en", "de"]
EOLE, JOEYNMT = "eole==0.6.4", "joeynmt==2.3.0"
# JoeyNMT pins a protobuf that eole cannot use, so it gets its imports by name. eole lacks aiohttp.
OTHERS = ["aiohttp", "ctranslate2", "importlib_metadata", "matplotlib", "plotly", "sacremoses"]


@dataclass
class Bench:
    data: Path
    folder: Path
    environment: Path
    model: Path | None
    lines: int | None = None  # to translate, if not all

    @property
    def rounds(self) -> int:
        """A time is the best of so many."""
        return 1 if self.lines else 3

    def corpus(self, split: str) -> Corpus:
        return Corpus.read(self.data / "multi30k-tok" / split, LANGUAGES)

    @cached_property
    def split_text(self) -> Path:
        """A folder with train and val after a joint BPE of 10,000 merges, and their vocabulary."""
        train, folder = self.corpus("train"), self.folder / "bpe"
        bpe, counts = Bpe.learn(train["en"] + train["de"], 10_000), Counter[str]()
        bpe.save(folder / "codes")
        for split in ("train", "val"):
            for lang in LANGUAGES:
                lines = [bpe.segment(line) for line in self.corpus(split)[lang]]
                write_lines(folder / f"{split}.{lang}", map(" ".join, lines))
                counts.update(token for line in lines for token in line if split == "train")
        write_lines(folder / "vocabulary", (f"{token}\t{n}" for token, n in counts.most_common()))
        return folder

    @cached_property
    def programs(self) -> Path:
        """The peers' `bin`, with the torch that we have."""
        pip = [self.environment / "bin/pip", "install", "--quiet"]
        if not (done := self.environment / ".installed").exists():
            subprocess.run([sys.executable, "-m", "venv", self.environment], check=True)
            subprocess.run([*pip, f"torch=={version('torch')}", EOLE, *OTHERS], check=True)
            subprocess.run([*pip, "--no-deps", JOEYNMT], check=True)
            done.touch()
        return self.environment / "bin"

    def peer(self, program: str, *arguments: object) -> str:
        """All that it prints."""
        done = subprocess.run(
            [self.programs / program, *map(str, arguments)],
            env=os.environ | {"OMP_NUM_THREADS": str(torch.get_num_threads())},
            cwd=self.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        if done.returncode:
            sys.exit(done.stdout)
        return done.stdout

    def config(self, name: str, content: Mapping[str, object]) -> Path:
        """JSON is YAML too."""
        (path := self.folder / f"{name}.yaml").write_text(json.dumps(content, default=str))
        return path


def first_rows(corpus: Corpus, count: int | None) -> Corpus:
    return corpus.subset(range(len(corpus))[:count])


def show(title: str, unit: str, rates: Mapping[str, float]) -> None:
    """Each one's rate, and its ratio to the first one's."""
    print(f"\n{title}")
    first = next(iter(rates.values()))
    for name, rate in rates.items():
        print(f"  {name:<28} {rate:9,.0f} {unit} {rate / first:6.2f}x", flush=True)
