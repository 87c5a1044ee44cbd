"""T5-small in mmtkit, beside transformers' generate, CTranslate2 and a plain peft loop.

python -m benchmarks.pretrained ../shared/data [search] [tuning]

The part `search` needs `pip install ctranslate2`.
"""

import argparse
import random
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path

import peft
import torch
import transformers

from mmtkit import Corpus, models
from mmtkit.core.hardware import use_bfloat16
from mmtkit.core.sequences import chunks

NAME, PREFIX, BEAM = "google-t5/t5-small", "translate English to German: ", 5
TUNING_PAIRS = 1024
LANGUAGES = ["en", "de"]


def show(name: str, rate: float, ours: float, note: str = "") -> None:
    print(f"  {name:<44} {rate:8.1f}   mmtkit is {ours / rate:.2f}x   {note}", flush=True)


def search(data: Path, folder: Path) -> None:
    """All in float32, without start-up. Each peer gets its sentences sorted by length."""
    sources = Corpus.read(data / "val", LANGUAGES)["en"]
    model = models.load(f"hf:{NAME}", src="en", tgt="de", device="cpu", beam=BEAM)
    sources.sort(key=lambda line: len(model.source.encode(line)))

    def timed(translate: Callable[[list[str]], list[str]]) -> tuple[float, list[str]]:
        translate(sources[:4])
        began, outputs = time.perf_counter(), translate(sources)
        return len(sources) / (time.perf_counter() - began), outputs

    ours, wanted = timed(model.translate)
    print(f"Beam {BEAM}, sentences a second")
    show("mmtkit", ours, ours)
    # CTranslate2 is loaded last, since it changes the number of threads for torch too.
    for name, translate in chain(_generators(), _ctranslate2(folder)):
        rate, outputs = timed(translate)
        same = sum(a == b for a, b in zip(outputs, wanted, strict=True))
        show(name, rate, ours, f"{same} of {len(sources)} lines are the same")


def _generators() -> Iterator[tuple[str, Callable[[list[str]], list[str]]]]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
    network = transformers.AutoModelForSeq2SeqLM.from_pretrained(NAME)

    def translate(batch_size: int, lines: list[str]) -> list[str]:
        outputs = []
        for batch in chunks(lines, batch_size):
            inputs = tokenizer([PREFIX + line for line in batch], padding=True, return_tensors="pt")
            limit = 2 * inputs.input_ids.size(1) + 20
            written = network.generate(**inputs, num_beams=BEAM, max_new_tokens=limit)
            outputs += _decoded(tokenizer, written)
        return outputs

    for batch_size in (16, 32, 64):
        yield f"generate, batches of {batch_size}", partial(translate, batch_size)


def _ctranslate2(folder: Path) -> Iterator[tuple[str, Callable[[list[str]], list[str]]]]:
    import ctranslate2

    tokenizer, threads = transformers.AutoTokenizer.from_pretrained(NAME), torch.get_num_threads()
    converted = ctranslate2.converters.TransformersConverter(NAME).convert(str(folder / "ct2"))

    def translate(translator: ctranslate2.Translator, size: int, lines: list[str]) -> list[str]:
        tokens = [[*tokenizer.tokenize(PREFIX + line), "</s>"] for line in lines]
        found = translator.translate_batch(tokens, beam_size=BEAM, max_batch_size=size)
        return _decoded(
            tokenizer, [tokenizer.convert_tokens_to_ids(f.hypotheses[0]) for f in found]
        )

    for kind, workers in [("float32", 1), ("float32", threads), ("int8", threads)]:
        translator = ctranslate2.Translator(
            converted, compute_type=kind, inter_threads=workers, intra_threads=threads // workers
        )
        name = f"CTranslate2, {kind}, {workers} workers, batches of 32"
        yield name, partial(translate, translator, 32)


def _decoded(tokenizer: transformers.PreTrainedTokenizerBase, rows: object) -> list[str]:
    lines = tokenizer.batch_decode(rows, True, clean_up_tokenization_spaces=False)
    return [" ".join(line.split()) for line in lines]


def tuning(data: Path, folder: Path) -> None:
    """One pass over the same pairs, with LoRA of rank 16, and without validation."""
    corpus = Corpus.read(data / "train", LANGUAGES).subset(range(TUNING_PAIRS))
    valid = Corpus.read(data / "val", LANGUAGES).subset(range(4))
    options = {"src": "en", "tgt": "de", "init": f"hf:{NAME}", "device": "cpu"}
    whole = len(Corpus.read(data / "train", LANGUAGES))
    settings = {"max_epochs": 1}
    models.train(
        corpus, valid, out=folder / "lora", preset_pairs=whole, settings=settings, **options
    )
    ours = models.read_summary(folder / "lora")["target_tokens_per_second"]
    print("LoRA, target tokens a second")
    show("mmtkit", ours, ours)
    bfloat16 = use_bfloat16("auto", "cpu")
    for batch_size, by_length in [(32, False), (32, True)]:
        name = f"peft, batches of {batch_size}, {'sorted by length' if by_length else 'shuffled'}"
        show(name, _peft_loop(corpus, batch_size, by_length, bfloat16), ours)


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
    given = parser.parse_args()
    models.keep_freed_memory()  # as the commands do; the peers gain by it too
    with tempfile.TemporaryDirectory() as scratch:
        for part in given.parts or PARTS:
            PARTS[part](given.data / "multi30k-photos", Path(scratch))
