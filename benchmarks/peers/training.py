"""Target tokens a second, as each toolkit counts them: with each end, and without padding."""

import re
from pathlib import Path
from statistics import harmonic_mean
from typing import Any

from benchmarks.peers.bench import LANGUAGES, Bench, show
from mmtkit import Corpus, models
from mmtkit.core.hardware import use_bfloat16

STEPS, REPORTS = 40, 4  # a peer's first report, which has its start-up, is left out
EOLE_NETWORK = {"norm": "pre", "activation": "relu", "feed_forward_dim": 256}


def ours(bench: Bench, own: dict[str, Any], **options: Any) -> dict[str, float]:
    train, val = (Corpus.read(bench.split_text / name, LANGUAGES) for name in ("train", "val"))
    options |= {"src": "en", "tgt": "de", "tokenized": True, "device": "cpu", "force": True}
    rates = {}
    for precision in ("float32", "bfloat16"):
        settings = {"merges": 0, "joint_vocabulary": True, "max_steps": STEPS, "beam": 1}
        settings |= own | {"precision": precision}
        models.train(
            train, val.subset([0]), settings=settings, out=bench.folder / "ours", **options
        )
        summary = models.read_summary(bench.folder / "ours")
        rates[f"mmtkit, {precision}"] = summary["target_tokens_per_second"]
        print(f"  ({summary['parameters']:,} parameters)")
    return rates


def eole_number_types() -> list[str]:
    """Its int8 is left out: eole 0.6.4 fails on its own check of that setting."""
    return ["fp32", "bf16"] if use_bfloat16("auto", "cpu") else ["fp32"]


def eole_config(bench: Bench, out: Path, vocabulary: Path) -> dict[str, Any]:
    """Transformer-Tiny."""
    text = bench.split_text
    return {
        "src_vocab": vocabulary,
        "share_vocab": True,
        "data": {"train": {"path_src": text / "train.en", "path_tgt": text / "train.de"}},
        "report_every": STEPS // REPORTS,
        "model": {
            **{"architecture": "transformer", "layers": 4, "hidden_size": 128, "heads": 4},
            **{"transformer_ff": 256, "share_embeddings": True, "share_decoder_embeddings": True},
            "generator_bias": False,
            "embeddings": {"word_vec_size": 128, "position_encoding_type": "SinusoidalConcat"},
        },
        "training": {
            **{"model_path": out, "train_steps": STEPS, "num_workers": 0, "bucket_size": 29_000},
            **{"batch_type": "tokens", "batch_size": 4096, "normalization": "tokens"},
            **{"optim": "adam", "learning_rate": 0.001, "label_smoothing": 0.1, "max_grad_norm": 0},
            **{"dropout": [0.2], "attention_dropout": [0], "self_attn_backend": "pytorch"},
            **{"param_init_method": "xavier_uniform", "log_attention_entropy": False},
        },
    }


def transformer(bench: Bench) -> None:
    """The batches are the recipe's, so eole's number type is all that there is to choose."""
    theirs = {}
    for number_type in eole_number_types():
        folder = bench.folder / f"eole-{number_type}"
        config = eole_config(bench, folder, bench.split_text / "vocabulary")
        config["training"]["compute_dtype"] = number_type
        log = bench.peer("eole", "train", "-config", bench.config("eole", config))
        reports = re.findall(r"/\s*(\d+) tok/s", log)[1:]
        theirs[f"eole, {number_type}"] = harmonic_mean(map(float, reports))
    print("  (eole has", re.findall(r"number of parameters: (\d+)", log)[0], "parameters)")
    rates = ours(bench, EOLE_NETWORK | {"token_dropout": 0})  # which eole lacks
    show("Training Transformer-Tiny", "tokens/s", theirs | rates)


def gru(bench: Bench) -> None:
    """The sizes of Nakamura & Yoshinaga, in batches of 40 sentences."""
    text, embeddings = bench.split_text, {"embedding_dim": 500, "dropout": 0.3}
    (vocabulary := text / "tokens").write_text(
        re.sub(r"\t.*", "", (text / "vocabulary").read_text())
    )
    side = {"level": "word", "voc_file": vocabulary, "tokenizer_cfg": {"pretokenizer": "none"}}
    common = {"type": "recurrent", "rnn_type": "gru", "embeddings": embeddings, "dropout": 0.3}
    config = {
        **{"name": "gru", "model_dir": bench.folder / "joeynmt", "use_cuda": False},
        "data": {
            **{"train": text / "train", "dev": text / "val", "dataset_type": "plain"},
            **{"src": side | {"lang": "en"}, "trg": side | {"lang": "de"}},
        },
        "testing": {},
        "training": {
            **{"batch_size": 40, "updates": STEPS, "logging_freq": STEPS // REPORTS},
            **{"learning_rate": 0.002, "clip_grad_norm": 5, "overwrite": True},
            "scheduling": "exponential",  # it needs one, and this changes nothing within an epoch
        },
        "model": {
            "tied_embeddings": False,
            "encoder": common | {"hidden_size": 250, "bidirectional": True, "num_layers": 2},
            "decoder": common | {"hidden_size": 500, "num_layers": 2, "attention": "bahdanau"},
        },
    }
    log = bench.peer(
        "python", "-m", "joeynmt", "train", bench.config("joeynmt", config), "--skip-test"
    )
    theirs = harmonic_mean(map(float, re.findall(r"Tokens per Sec:\s*(\d+)", log)[1:]))
    print("  (JoeyNMT has", re.findall(r"Total params: (\d+)", log)[0], "parameters)")
    rates = {"JoeyNMT, float32": theirs, **ours(bench, {}, arch="gru", preset="nakamura")}
    show("Training the paper's GRU", "tokens/s", rates)
