"""Feature extraction beside a plain timm loop, and segmenting beside the libraries' commands."""

import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numpy as np
import timm
import torch
from PIL import Image

from benchmarks.peers.bench import Bench, show
from mmtkit import features
from mmtkit.core import read_lines
from mmtkit.core.sequences import chunks
from mmtkit.features.encoders import RESNET50

T = TypeVar("T")


def timed(work: Callable[[], T]) -> tuple[T, float]:
    began = time.perf_counter()
    return work(), time.perf_counter() - began


def extraction(bench: Bench) -> None:
    """Each time includes loading the network and decoding the pictures."""
    folder = bench.data / "photos"
    names = sorted(path.name for path in folder.glob("*.jpg"))[:400]

    @torch.inference_mode()
    def plain() -> np.ndarray:
        network = timm.create_model(RESNET50, pretrained=True, num_classes=0).eval()
        transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
        pictures = (transform(Image.open(folder / name).convert("RGB")) for name in names)
        return torch.cat([network(torch.stack(batch)) for batch in chunks(pictures, 32)]).numpy()

    timm.create_model(RESNET50, pretrained=True)  # downloads
    theirs, seconds = timed(plain)
    rates = {"timm, float32": len(names) / seconds}
    for precision in ("float32", "bfloat16"):
        options = {"images": names, "precision": precision, "out": bench.folder / precision}
        store, seconds = timed(partial(features.extract, folder, "resnet50-avgpool", **options))
        ours = torch.tensor(store.batch(names).features[:, 0]).float()
        cosines = torch.cosine_similarity(ours, torch.tensor(theirs))
        print(f"  ({precision}: the least cosine to timm's vector is {cosines.min():.5f})")
        rates[f"mmtkit, {precision}"] = len(names) / seconds
    show("ResNet-50 extraction", "pictures/s", rates)


def segmenting(bench: Bench) -> None:
    """Whole commands, on Multi30k's raw English three times over, with two processes each."""
    text = bench.folder / "raw"
    text.write_bytes(3 * (bench.data / "multi30k/train.en").read_bytes())
    codes, programs = bench.split_text / "codes", bench.programs
    steps = "moses-escaped:en"  # the sacremoses command always escapes
    commands = {
        "sacremoses | subword-nmt": f"'{programs}/sacremoses' -q -l en -j 2 tokenize"
        f" | '{programs}/subword-nmt' apply-bpe -c '{codes}'",
        "mmtkit": f"'{sys.executable}' -m mmtkit tokenize apply -s {steps} -s 'bpe:{codes}'",
    }
    rates, outputs, count = {}, [], len(list(read_lines(text)))
    for name, command in commands.items():
        with text.open("rb") as source:
            output, seconds = timed(
                partial(subprocess.check_output, command, shell=True, stdin=source)
            )
        rates[name] = count / seconds
        outputs.append(output.splitlines())
    print(f"  ({sum(a != b for a, b in zip(*outputs, strict=True))} of {count:,} lines differ)")
    show("Moses, then BPE", "lines/s", rates)
