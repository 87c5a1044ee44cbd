"""Helpers that tests of several subpackages share."""

import json
import subprocess
import sys
from pathlib import Path

import click
import pytest
import torch
from click.testing import CliRunner

from mmtkit.cli import COMMANDS, main
from mmtkit.models import SpecialIds

ROOT = Path(__file__).parent.parent

SPECIAL = SpecialIds()
PAD, UNKNOWN, START, END, MASK = SPECIAL
MARKERS = len(SPECIAL)

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

SCRIPTS = [
    "A man's classes at AT&T, 5:30 (and/or later).",
    "बिल्ली सो रही है।",
    "„Ein Hund läuft“, sagt’s – über 1.000 Mal.",
    "一只狗在跑，很快。",
    "赤いTシャツの人が New York にいる。",
    "สุนัขวิ่งเล่น ในสวน",
    "Ọmọ náà ń sáré lọ́wọ́.",
    "ခွေးက ပြေးနေတယ်။",
    "Хлопчик б'є м'яч.",
    "Ankara'da İki köpek koşuyor.",
    "سگ می\u200cدود، «سریع».",
    "개 한 마리가 달린다.",
    "Twee auto's: https://example.org/a?b=1",
    "L’été « chaud » ! 👨\u200d👩\u200d👧 ❤️",
    "הכלב רץ. ውሻው ይሮጣል። ឆ្កែរត់។ நாய் ஓடுகிறது.",
]

TINY = {
    "model.dim": 32,
    "model.feed_forward_dim": 64,
    "model.heads": 2,
    "model.encoder_layers": 1,
    "model.decoder_layers": 1,
    "training.batch_tokens": 400,
    "training.warmup_steps": 10,
    "training.precision": "float32",
}
TINY_GRU = {key: value for key, value in TINY.items() if key.startswith("training")} | {
    "model.dim": 32,
    "model.embedding_dim": 24,
}
TINY_ENCODER = {key: value for key, value in TINY.items() if key != "model.decoder_layers"}
TINY_FLAGS = [part for key, value in TINY.items() for part in ("--set", f"{key}={value}")]


def train_tiny(arch, data, valid, store, out, settings, languages=("en",), **options):
    """A ja-en translator, or a captioner of `languages`."""
    from mmtkit import models
    from mmtkit.models.networks import ARCHITECTURES, Gru

    network = ARCHITECTURES[arch]
    settings = (TINY_GRU if issubclass(network, Gru) else TINY) | settings
    store = store if network.uses_images or network.imagines else None
    options = {"device": "cpu", "arch": arch, "features": store, "settings": settings} | options
    if network.reads_text:
        return models.train(data, valid, out=out, **({"src": "ja", "tgt": "en"} | options))
    return models.train_captioner(data, valid, languages=languages, out=out, **options)


def image_input(store):
    """A store as a model's examples take it."""
    from mmtkit.models.data.images import ImageInput

    info = store.info
    return ImageInput(info.provenance, info.dim, None, reader=None, store=store)


def all_commands():
    context = click.Context(main)
    for name in COMMANDS:
        found = main.get_command(context, name)
        if isinstance(found, click.Group):
            yield from ([name, inner] for inner in found.commands)
        else:
            yield [name]


def invoke(*arguments, stdin=None):
    return CliRunner().invoke(main, list(map(str, arguments)), input=stdin, catch_exceptions=False)


def run(*arguments, stdin=None):
    """The standard output of a command that must succeed."""
    result = invoke(*arguments, stdin=stdin)
    assert result.exit_code == 0, result.stderr
    return result.stdout_bytes.decode()


def run_json(*arguments):
    return json.loads(run(*arguments, "--json"), parse_constant=_refuse_constant)


def _refuse_constant(name):
    raise AssertionError(f"{name} is not JSON")


def refusal(*arguments, stdin=None):
    """The message of a command that must fail as a user's mistake."""
    result = invoke(*arguments, stdin=stdin)
    assert result.exit_code in (1, 2), result.output
    return result.stderr


def command(*arguments):
    """The argument list that runs mmtkit in a process of its own."""
    return [sys.executable, "-m", "mmtkit", *map(str, arguments)]


def torchrun(*arguments):
    """The argument list that runs mmtkit in two processes, which meet on loopback."""
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    launcher += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    return [sys.executable, *launcher, *command(*arguments)[1:]]


def python(code, *arguments, **options):
    done = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)],
        capture_output=True,
        text=True,
        **options,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def write(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def read(path):
    return path.read_text(encoding="utf-8").split("\n")[:-1]
