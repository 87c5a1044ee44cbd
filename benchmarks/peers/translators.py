"""Translators side by side: ours at each precision, and a peer's best of each number type."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch

from benchmarks.peers.sweep import timed
from mmtkit import models
from mmtkit.core.hardware import use_bfloat16


class Result(NamedTuple):
    rate: float  # sentences a second, without start-up
    outputs: list[str]
    setting: str = ""


def ours(
    model: models.Model, sources: Sequence[str], batches: Sequence[int], rounds: int
) -> dict[str, Result]:
    """Our times include splitting and joining the text, which the peers get done for them."""

    def result(model: models.Model) -> Result:
        rate, outputs = timed(lambda: model.translate(sources), rounds + 1)  # one loads kernels
        return Result(rate, outputs, f"batch size {model.batch_size}")

    results = {
        "mmtkit, the defaults": result(model),
        "mmtkit, exact": result(model.with_search(exact=True)),
    }
    if use_bfloat16("auto", "cpu"):
        tried = (replace(model, precision="bfloat16", batch_size=size) for size in batches)
        results["mmtkit, bfloat16"] = max(map(result, tried))
    return results


def theirs(
    name: str,
    python: Callable[..., object],
    folder: Path,
    join: Callable[[list[str]], str],
    **job: Any,
) -> dict[str, Result]:
    """Have `python` run the peer's script on a `job` for `sweep`."""
    path = folder / "job.json"
    path.write_text(json.dumps(job | {"threads": torch.get_num_threads()}, default=str), "utf-8")
    python(Path(__file__).with_name(f"run_{name.lower()}.py"), path)
    return {
        f"{name}, {number_type}": Result(rate, [join(line.split()) for line in outputs], setting)
        for number_type, (rate, outputs, setting) in json.loads(path.read_text("utf-8")).items()
    }


def show_results(
    title: str, results: Mapping[str, Result], bleu: Callable[[list[str]], float]
) -> None:
    """The ratios are to the first one. "Same" counts the lines that our exact search writes too."""
    first, exact = next(iter(results.values())), results["mmtkit, exact"]
    print(f"\n{title}: {len(exact.outputs):,} lines, {torch.get_num_threads()} threads")
    print(f"  {'':<24} {'lines/s':>8} {'ratio':>6} {'BLEU':>6} {'same':>5}  setting")
    for name, (rate, outputs, setting) in results.items():
        same = sum(a == b for a, b in zip(outputs, exact.outputs, strict=True))
        figures = f"{rate:8,.1f} {rate / first.rate:5.2f}x {bleu(outputs):6.2f} {same:5}"
        print(f"  {name:<24} {figures}  {setting}", flush=True)
