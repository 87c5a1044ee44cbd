"""T5-small in mmtkit, beside transformers' generate, CTranslate2 and a plain peft loop.

python -m benchmarks.pretrained ../shared/data [search] [tuning] [--lines N]

The part `search` needs `pip install ctranslate2`.
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import peft
import torch
import transformers

from benchmarks.peers.bench import first_rows
from benchmarks.peers.sweep import timed
from benchmarks.peers.translators import Result, ours, show_results, theirs
from mmtkit import Corpus, models
from mmtkit.core.hardware import use_bfloat16
from mmtkit.core.sequences import chunks

NAME, PREFIX, BEAM = "google-t5/t5-small", "translate English to German: ", 5
TUNING_PAIRS = 1024
LANGUAGES = ["en", "de"]

Tokenizer = transformers.PreTrainedTokenizerBase


def show(name: str, rate: float, our_rate: float) -> None:
    print(f"  {name:<44} {rate:8.1f}   mmtkit is {our_rate / rate:.2f}x", flush=True)


def search(data: Path, folder: Path, lines: int | None) -> None:
    """Without start-up. `generate` is in float32, and gets its sentences sorted by length."""
    val = first_rows(Corpus.read(data / "val", LANGUAGES), lines)
    model = models.load(f"hf:{NAME}", src="en", tgt="de", device="cpu", beam=BEAM)
    pairs = sorted(zip(val["en"], val["de"], strict=True), key=lambda pair: len(pair[0]))
    sources, references = map(list, zip(*pairs, strict=True))
    tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
    results = _ctranslate2(tokenizer, sources, folder)
    results["generate"] = Result(*timed(_generator(tokenizer, sources), 1), "batches of 32")
    results |= ours(model, sources, [model.batch_size], rounds=1)
    bleu = model.bleu()
    show_results(f"Beam {BEAM}", results, lambda found: bleu.corpus(found, references).score)


def _generator(tokenizer: Tokenizer, lines: list[str]) -> Callable[[], list[str]]:
    """It has the same rate at batches of 16, 32 and 64."""
    network = transformers.AutoModelForSeq2SeqLM.from_pretrained(NAME)

    def translate() -> list[str]:
        outputs = []
        for batch in chunks(lines, 32):
            inputs = tokenizer([PREFIX + line for line in batch], padding=True, return_tensors="pt")
            limit = 2 * inputs.input_ids.size(1) + 20
            written = network.generate(**inputs, num_beams=BEAM, max_new_tokens=limit)
            outputs += _decoded(tokenizer, written)
        return outputs

    return translate


def _ctranslate2(tokenizer: Tokenizer, lines: list[str], folder: Path) -> dict[str, Result]:
    from ctranslate2.converters import TransformersConverter

    return theirs(
        "CTranslate2",
        lambda *arguments: subprocess.run([sys.executable, *arguments], check=True),
        folder,
        lambda tokens: _decoded(tokenizer, [tokenizer.convert_tokens_to_ids(tokens)])[0],
        model=TransformersConverter(NAME).convert(str(folder / "ctranslate2")),
        lines=[" ".join([*tokenizer.tokenize(PREFIX + line), "</s>"]) for line in lines],
        batches=[16, 32, 64],
        rounds=1,
        options={"beam_size": BEAM},
    )


def _decoded(tokenizer: Tokenizer, rows: object) -> list[str]:
    lines = tokenizer.batch_decode(rows, True, clean_up_tokenization_spaces=False)
    return [" ".join(line.split()) for line in lines]


def tuning(data: Path, folder: Path, lines: int | None) -> None:
    """One pass over the same pairs, with LoRA of rank 16, and without validation."""
    corpus = Corpus.read(data / "train", LANGUAGES).subset(range(lines or TUNING_PAIRS))
    valid = Corpus.read(data / "val", LANGUAGES).subset(range(4))
    options = {"src": "en", "tgt": "de", "init": f"hf:{NAME}", "device": "cpu"}
    whole = len(Corpus.read(data / "train", LANGUAGES))
    settings = {"max_epochs": 1}
    models.train(
        corpus, valid, out=folder / "lora", preset_pairs=whole, settings=settings, **options
    )
    rate = models.read_summary(folder / "lora")["target_tokens_per_second"]
    print("LoRA, target tokens a second")
    show("mmtkit", rate, rate)
    bfloat16 = use_bfloat16("auto", "cpu")
    for batch_size, by_length in [(32, False), (32, True)]:
        name = f"peft, batches of {batch_size}, {'sorted by length' if by_length else 'shuffled'}"
        show(name, _peft_loop(corpus, batch_size, by_length, bfloat16), rate)


def _peft_loop(corpus: Corpus, batch_size: int, by_length: bool, bfloat16: bool) -> float:
    tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
    config = peft.LoraConfig(r=16, lora_alpha=32, target_modules="all-linear")
    network = peft.get_peft_model(transformers.AutoModelForSeq2SeqLM.from_pretrained(NAME), config)
    optimizer = torch.optim.AdamW([p for p in network.train().parameters() if p.requires_grad])
    pairs = list(zip(corpus["en"], corpus["de"], strict=True))
    random.Random(1).shuffle(pairs)
    if by_length:
        pairs.sort(key=lambda pair: len(tokenizer.tokenize(pair[1])))
    tokens, began = 0, time.perf_counter()
    for batch in chunks(pairs, batch_size):
        sources, targets = [PREFIX + s for s, _ in batch], [t for _, t in batch]
        inputs = tokenizer(sources, text_target=targets, padding=True, return_tensors="pt")
        inputs["labels"][inputs["labels"] == tokenizer.pad_token_id] = -100
        with torch.autocast("cpu", torch.bfloat16, bfloat16):
            loss = network(**inputs).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        tokens += int((inputs["labels"] != -100).sum())
    return tokens / (time.perf_counter() - began)


PARTS = {"search": search, "tuning": tuning}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="has multi30k-photos")
    parser.add_argument("parts", nargs="*", help=f"by default all: {', '.join(PARTS)}")
    parser.add_argument("--lines", type=int, help="so few, only to try the benchmark")
    given = parser.parse_args()
    models.keep_freed_memory()  # as the commands do; the peers gain by it too
    with tempfile.TemporaryDirectory() as scratch:
        for part in given.parts or PARTS:
            PARTS[part](given.data / "multi30k-photos", Path(scratch), given.lines)
